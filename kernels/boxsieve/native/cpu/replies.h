// A result's arrays as the fields of postprocess.proto's `Detections`, which have no padding, and back.
#pragma once
#include <algorithm>

#include "interpreter.h"
#include "wire.h"

// The arrays are numbered in the order of results/fields.py.
enum Field {
  COUNTS = 1,
  TRUNCATED = 4,
  BOXES,
  SCORES,
  CLASSES,
  INDICES,
  EXTRAS,
  KEYPOINTS,
  ROTATED,
  EXTRA_COUNT,
  KEYPOINT_COUNT,
  PADDED_COUNT,
  IMAGE_SIZES = 18
};

// A message's own short bytes, and between them runs of memory that are copied only at the end.
class MessageWriter {
 public:
  void add_number(int field, i64 value) {
    if (value) append_varint(own_, field << 3 | VARINT), append_varint(own_, value);
  }

  template <class NumberAt>
  void add_numbers(int field, i64 count, NumberAt number_at) {
    std::string packed;
    for (i64 i = 0; i < count; ++i) append_varint(packed, number_at(i));
    if (count) append_prefix(own_, field, packed.size());
    own_ += packed;
  }

  template <class RunAt>
  void add_bytes(int field, i64 run_count, RunAt run_at) {
    u64 size = 0;
    for (i64 i = 0; i < run_count; ++i) size += run_at(i).size();
    if (!size) return;
    append_prefix(own_, field, size);
    for (i64 i = 0; i < run_count; ++i) runs_.emplace_back(own_.size(), run_at(i));
    run_bytes_ += size;
  }

  nb::bytes finish() const {
    const nb::bytes message(static_cast<const void*>(nullptr), own_.size() + run_bytes_);
    const auto copy = [this, start = const_cast<char*>(message.c_str())](auto&&...) {
      char* to = start;
      std::size_t copied = 0;
      for (const auto& [place, run] : runs_) {
        to = std::copy(own_.data() + copied, own_.data() + place, to), copied = place;
        to = std::ranges::copy(run, to).out;
      }
      std::copy(own_.begin() + copied, own_.end(), to);
    };
    // A server may wait milliseconds to get the GIL back, so it is worth giving up only for a long copy.
    run_bytes_ < 1 << 20 ? copy() : Call(nb::none()).for_each(1, 1, copy);
    return message;
  }

 private:
  std::string own_;
  std::vector<std::pair<std::size_t, std::string_view>> runs_;  // Each with its place in `own_`.
  u64 run_bytes_ = 0;
};

inline nb::bytes pack_arrays(const nb::tuple& arrays, nb::handle limit, nb::handle image_sizes) {
  const auto number_in = [](const NumPyArray& array, i64 i) {
    return array.type->item_size == 1 ? array.data[i] : read<int>(array.data + 4 * i);
  };
  const NumPyArray& counts = NumPy::open_dense(arrays[0]);
  const i64 image_count = counts.byte_count() / counts.type->item_size;
  MessageWriter message;
  i64 entry_sizes[KEYPOINTS + 1] = {}, most = 0;
  for (int field = COUNTS; field <= KEYPOINTS; ++field) {
    const NumPyArray& array = NumPy::open_dense(arrays[field - COUNTS]);
    if (array.rank < (field < BOXES ? 1 : 2) || array.shape[0] != image_count ||
        (array.type->item_size != 4 && array.type->item_size != 1))
      throw nb::value_error("these are not the arrays of one Detections");
    if (field < BOXES) {
      message.add_numbers(field, image_count, [&](i64 image) { return number_in(array, image); });
      continue;
    }
    entry_sizes[field] = array.rank > 2 ? array.shape[2] : 1;
    if (!array.byte_count()) continue;
    const i64 width = array.shape[1], entry_bytes = array.byte_count() / image_count / width;
    message.add_bytes(field, image_count, [&](i64 image) {
      const i64 count = std::clamp<i64>(number_in(counts, image), 0, width);
      most = std::max(most, count);
      return std::string_view(array.data + image * width * entry_bytes, count * entry_bytes);
    });
  }
  message.add_number(ROTATED, entry_sizes[BOXES] == 5);
  message.add_number(EXTRA_COUNT, entry_sizes[EXTRAS]);
  message.add_number(KEYPOINT_COUNT, entry_sizes[KEYPOINTS]);
  message.add_number(PADDED_COUNT, limit.is_none() ? most : nb::cast<i64>(limit));
  if (!image_sizes.is_none())
    message.add_numbers(IMAGE_SIZES, 2 * nb::len(image_sizes),
                        [&](i64 side) { return nb::cast<i64>(image_sizes[side / 2][side % 2]); });
  return message.finish();
}

// `message` is as protobuf writes it, with each field once. `declared` is FIELDS.
inline nb::tuple unpack_arrays(const nb::bytes& message, const nb::tuple& declared) {
  std::string_view contents[IMAGE_SIZES + 1], left(message.c_str(), message.size());
  bool has_more = false;
  while (const std::optional<WireField> field = take_field(left)) {
    if (field->number > PADDED_COUNT && field->number != IMAGE_SIZES)
      has_more = true;
    else if (contents[field->number].empty())
      contents[field->number] = field->contents;
  }
  const auto take_number = [&](int field) { return int(take_varint(contents[field]).value_or(0)); };
  const int box_size = 4 + take_number(ROTATED), extra_count = take_number(EXTRA_COUNT),
            keypoint_count = take_number(KEYPOINT_COUNT), width = take_number(PADDED_COUNT);
  std::vector<int> counts;
  while (!contents[COUNTS].empty()) counts.push_back(take_number(COUNTS));

  nb::dict arrays;
  for (int field = COUNTS; field <= KEYPOINTS; ++field) {
    const auto declaration = nb::borrow<nb::tuple>(declared[field - COUNTS]);
    const int entry_size = field == BOXES ? box_size : field == EXTRAS ? extra_count : keypoint_count;
    const Py_ssize_t shape[] = {std::ssize(counts), width, entry_size, 3};
    const int rank = field < BOXES ? 1 : 2 + int(nb::len(nb::handle(declaration[3])));
    const nb::object made = NumPy::make(std::span(shape, rank), declaration[1]);
    arrays[declaration[0]] = made;
    const NumPyArray& array = NumPy::open(made);
    const std::size_t room = counts.empty() ? 0 : array.byte_count() / counts.size();
    for (std::size_t image = 0; room && image < counts.size(); ++image) {
      char* const to = array.data + image * room;
      if (field < BOXES) {  // Little-endian, so that a bool is the first byte.
        const int number = field == COUNTS ? counts[image] : take_number(field);
        std::memcpy(to, &number, room);
        continue;
      }
      const std::size_t size = room / width * u32(counts[image]);
      if (u32(counts[image]) > u32(width) || size > contents[field].size())
        throw nb::value_error("the reply's arrays do not match its counts");
      std::copy_n(contents[field].data(), size, to), contents[field].remove_prefix(size);
      std::memset(to + size, nb::cast<int>(declaration[4]), room - size);
    }
  }
  nb::list sizes;
  while (!contents[IMAGE_SIZES].empty()) {
    const int height = take_number(IMAGE_SIZES);
    sizes.append(nb::make_tuple(height, take_number(IMAGE_SIZES)));
  }
  if (sizes.size()) arrays["image_sizes"] = sizes;
  return nb::make_tuple(arrays, has_more);
}
