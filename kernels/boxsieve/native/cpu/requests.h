// Takes the bytes that change from frame to frame out of a serialized request, without copying them.
#pragma once
#include "interpreter.h"
#include "wire.h"

class RequestSplitter {
 public:
  explicit RequestSplitter(const nb::bytes& body) : body_(body.c_str(), body.size()), view_(view_of(body)) {}

  // The arguments are the server's `PayloadField`. None if the body is broken, or has many fields.
  nb::object split(int tensors, int data, int subset, int rows, u64 varying) {
    static const nb::handle kForm = nb::str("form").release(), kRows = nb::str("rows").release();
    std::string form, others;
    form.reserve(256);
    int position = 0;
    for (std::string_view left = body_; !left.empty();) {
      const std::optional<WireField> field = next_field(left);
      if (!field) return nb::none();
      if (field->holds_bytes(tensors)) {
        if (!append_emptied(form, *field, data, nb::int_(position++))) return nb::none();
      } else if (field->holds_bytes(subset)) {
        if (!append_emptied(form, *field, rows, kRows)) return nb::none();
      } else if (!append(field->number < 64 && varying >> field->number & 1 ? others : form, field->whole)) {
        return nb::none();
      }
    }
    const nb::bytes repeated(form.data(), form.size());
    payloads_[kForm] = repeated;
    form += others;
    return nb::make_tuple(others.empty() ? repeated : nb::bytes(form.data(), form.size()), payloads_);
  }

 private:
  static constexpr int kMostFields = 4096;
  static constexpr std::size_t kMostCopiedBytes = 1 << 20;

  static nb::object view_of(nb::handle bytes) {
    PyObject* view = PyMemoryView_FromObject(bytes.ptr());
    if (!view) throw nb::python_error();
    return nb::steal(view);
  }

  std::optional<WireField> next_field(std::string_view& left) {
    return ++field_count_ > kMostFields ? std::nullopt : take_field(left);
  }

  bool append(std::string& to, std::string_view part) {
    if ((copied_bytes_ += part.size()) > kMostCopiedBytes) return false;
    to += part;
    return true;
  }

  // The payload is the field itself, or else the last `inner` field of its message, as protobuf would have
  // it.
  bool append_emptied(std::string& to, const WireField& field, int inner, nb::handle key) {
    std::string kept;
    if (!inner) add_payload(key, field.contents);
    for (std::string_view left = field.contents; inner && !left.empty();) {
      const std::optional<WireField> part = next_field(left);
      if (part && part->holds_bytes(inner))
        add_payload(key, part->contents), append_prefix(kept, inner, 0);
      else if (!part || !append(kept, part->whole))
        return false;
    }
    append_prefix(to, int(field.number), kept.size());
    to += kept;
    return true;
  }

  void add_payload(nb::handle key, std::string_view bytes) {
    const i64 start = bytes.data() - body_.data();
    payloads_[key] = view_[nb::slice(start, start + i64(bytes.size()))];
  }

  const std::string_view body_;
  const nb::object view_;
  nb::dict payloads_;
  int field_count_ = 0;
  std::size_t copied_bytes_ = 0;
};
