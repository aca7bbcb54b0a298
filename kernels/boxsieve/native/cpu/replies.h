// Writes a result's arrays, without their padding, as the fields of postprocess.proto's `Detections`.
#pragma once
#include <algorithm>

#include "interpreter.h"
#include "wire.h"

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
  enum Field {
    COUNTS = 1,
    BOXES = 5,
    EXTRAS = 9,
    KEYPOINTS,
    ROTATED,
    EXTRA_COUNT,
    KEYPOINT_COUNT,
    PADDED_COUNT
  };
  constexpr int kImageSizes = 18;
  const auto number_in = [](const Borrowed& array, i64 i) {
    return array.itemsize == 1 ? array.address()[i] : read<int>(array.address() + 4 * i);
  };
  const Borrowed counts(arrays[0], PyBUF_C_CONTIGUOUS);
  const i64 image_count = counts.len / counts.itemsize;
  MessageWriter message;
  i64 entry_sizes[KEYPOINTS + 1] = {}, most = 0;
  for (int field = COUNTS; field <= KEYPOINTS; ++field) {
    const Borrowed array(arrays[field - COUNTS], PyBUF_C_CONTIGUOUS);
    if (array.ndim < (field < BOXES ? 1 : 2) || array.shape[0] != image_count ||
        (array.itemsize != 4 && array.itemsize != 1))
      throw nb::value_error("these are not the arrays of one Detections");
    if (field < BOXES) {
      message.add_numbers(field, image_count, [&](i64 image) { return number_in(array, image); });
      continue;
    }
    entry_sizes[field] = array.ndim > 2 ? array.shape[2] : 1;
    if (!array.len) continue;
    const i64 width = array.shape[1], entry_bytes = array.len / image_count / width;
    message.add_bytes(field, image_count, [&](i64 image) {
      const i64 count = std::clamp<i64>(number_in(counts, image), 0, width);
      most = std::max(most, count);
      return std::string_view(array.address() + image * width * entry_bytes, count * entry_bytes);
    });
  }
  message.add_number(ROTATED, entry_sizes[BOXES] == 5);
  message.add_number(EXTRA_COUNT, entry_sizes[EXTRAS]);
  message.add_number(KEYPOINT_COUNT, entry_sizes[KEYPOINTS]);
  message.add_number(PADDED_COUNT, limit.is_none() ? most : nb::cast<i64>(limit));
  if (!image_sizes.is_none())
    message.add_numbers(kImageSizes, 2 * nb::len(image_sizes),
                        [&](i64 side) { return nb::cast<i64>(image_sizes[side / 2][side % 2]); });
  return message.finish();
}
