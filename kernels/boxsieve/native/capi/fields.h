// The element types that programs read and write, and the fields of a result. Twin: results/fields.py.
#pragma once
#include <string>
#include <vector>

#include "../common/job.h"
#include "boxsieve.h"

struct ElementType {
  const char* name;
  int code, bits;

  bool is_of(const boxsieve_tensor& tensor) const {
    return tensor.dtype.code == code && tensor.dtype.bits == bits && tensor.dtype.lanes == 1;
  }
};

// In the order of Storage.
constexpr ElementType kStoredTypes[] = {
    {"float32", BOXSIEVE_FLOAT, 32}, {"float16", BOXSIEVE_FLOAT, 16}, {"bfloat16", BOXSIEVE_BFLOAT, 16},
    {"float64", BOXSIEVE_FLOAT, 64}, {"int8", BOXSIEVE_INT, 8},       {"uint8", BOXSIEVE_UINT, 8},
    {"int16", BOXSIEVE_INT, 16},     {"int32", BOXSIEVE_INT, 32},     {"int64", BOXSIEVE_INT, 64}};
constexpr ElementType kFloat32 = kStoredTypes[int(Storage::FLOAT32)],
                      kInt32 = kStoredTypes[int(Storage::INT32)], kBool = {"bool", BOXSIEVE_BOOL, 8};

using Shape = std::vector<int64_t>;

inline std::string shown(const Shape& shape, const char* if_negative = nullptr) {
  std::string text;
  for (const int64_t size : shape)
    text += (text.empty() ? "" : ", ") + (size < 0 && if_negative ? if_negative : std::to_string(size));
  return "[" + text + "]";
}

inline int box_size(const Job& job) { return job.box_format == BoxFormat::CXCYWHR ? 5 : 4; }

struct Field {
  const char* name;
  ElementType type;
  i64 Results::* offset;

  Shape shape(const Job& job, int64_t width) const {
    const int64_t images = job.image_count;
    if (offset == &Results::boxes) return {images, width, box_size(job)};
    if (offset == &Results::extras) return {images, width, job.extras.column_count};
    if (offset == &Results::keypoints) return {images, width, job.keypoint_count, 3};
    if (offset == &Results::scores || offset == &Results::classes || offset == &Results::indices)
      return {images, width};
    return {images};
  }
};

// The operator's outputs are in this order, which saved models rely on. A new field goes last.
constexpr Field kFields[] = {{"counts", kInt32, &Results::counts},
                             {"valid_counts", kInt32, &Results::valid_counts},
                             {"invalid_counts", kInt32, &Results::invalid_counts},
                             {"truncated", kBool, &Results::truncated},
                             {"boxes", kFloat32, &Results::boxes},
                             {"scores", kFloat32, &Results::scores},
                             {"classes", kInt32, &Results::classes},
                             {"indices", kInt32, &Results::indices},
                             {"extras", kFloat32, &Results::extras},
                             {"keypoints", kFloat32, &Results::keypoints}};
constexpr std::size_t kFieldCount = std::size(kFields);
