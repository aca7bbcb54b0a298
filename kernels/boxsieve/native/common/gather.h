// Gather: writes one image's results from the keys of its kept candidates.
#pragma once
#include "contradictions.h"

template <class T>
__device__ inline void put(const Job& job, i64 output, i64 position, T value) {
  if (output != kAbsent) reinterpret_cast<T*>(job.results.address + output)[position] = value;
}

__device__ inline float4 to_photo(const Job& job, int image, float4 sides) {
  if (!job.photos.address) return sides;
  const PhotoAxis x = photo_axis(job, image, 0), y = photo_axis(job, image, 1);
  if (job.box_format == BoxFormat::CXCYWHR)
    return make_float4(x.moved(sides.x), y.moved(sides.y), sides.z * x.gain, sides.w * y.gain);
  return make_float4(x.clipped(sides.x), y.clipped(sides.y), x.clipped(sides.z), y.clipped(sides.w));
}

__device__ inline void gather_box(const Job& job, int image, u64 key, i64 slot) {
  Box box = {};
  if (key != kNoKey) {
    box = decode_box(job, image, row_of(job, key), column_of(job, key));
    box.sides = to_photo(job, image, box.sides);
  }
  if (job.box_format != BoxFormat::CXCYWHR) return put(job, job.results.boxes, slot, box.sides);
  const float values[] = {box.sides.x, box.sides.y, box.sides.z, box.sides.w, box.angle};
  for (int k = 0; k < 5; ++k) put(job, job.results.boxes, slot * 5 + k, values[k]);
}

__device__ inline float reported_score(const Job& job, u64 key) {
  if (!job.score_bounds.address) return score_of(key);
  return lesser(score_of(key), read<float>(job.score_bounds.at(0, row_of(job, key))) + 0.0f);
}

// kNoKey writes padding.
__device__ inline void gather_detection(const Job& job, int image, u64 key, i64 slot) {
  const Results& results = job.results;
  const bool real = key != kNoKey;
  const int label = real ? int(label_of(job, image, row_of(job, key), column_of(job, key))) : -1;
  const i64 index = real ? row_number(job, image, row_of(job, key)) : -1;
  if (results.boxes != kAbsent) gather_box(job, image, key, slot);
  put(job, results.scores, slot, real ? reported_score(job, key) : 0.0f);
  put(job, results.classes, slot, label);
  put(job, results.float_classes, slot, real ? float(label) : 0.0f);
  put(job, results.indices, slot, int(index));
  put(job, results.wide_indices, slot, index);
}

// A GPU's arithmetic and a CPU's disagree on which NaN they return.
__device__ inline float one_nan(float value) { return isnan(value) ? __int_as_float(0x7fc00000) : value; }

__device__ inline float keypoint_part(const Job& job, int image, int row, int part, float value) {
  if (has_grids(job)) value = grid_keypoint(job, image, row, part, value);
  if (part == 2) return value;
  value *= part == 0 ? job.keypoint_x_scale : job.keypoint_y_scale;
  return job.photos.address ? photo_axis(job, image, part).clipped(value) : value;
}

__device__ inline void gather_extra(const Job& job, int image, u64 key, i64 slot, int channel) {
  const bool real = key != kNoKey;
  const int row = real ? row_of(job, key) : 0;
  const float value = real ? stored_extra(job, image, row, channel) : 0.0f;
  put(job, job.results.extras, slot * job.extras.column_count + channel, one_nan(value));
  if (channel >= job.keypoint_count * job.keypoint_dims) return;
  const int keypoint = job.keypoint_dims == 3 ? channel / 3 : channel / 2;
  const int place = channel - keypoint * job.keypoint_dims;
  const int part = has_grids(job) && place < 2 ? place ^ job.y_first : place;
  const i64 first = (slot * job.keypoint_count + keypoint) * 3;
  put(job, job.results.keypoints, first + part,
      real ? one_nan(keypoint_part(job, image, row, part, value)) : 0.0f);
  if (job.keypoint_dims == 2 && part == 0) put(job, job.results.keypoints, first + 2, real ? 1.0f : 0.0f);
}

// `any_left`: suppression ended before it had seen every candidate.
template <class Keys>
__device__ inline void gather_counts(const Job& job, int image, const Keys& kept, int kept_count,
                                     const Tally& tally, bool any_left) {
  const bool cut_short = kept_count == job.max_detections && any_left;
  put(job, job.results.counts, image, reported_count(job, image, kept, kept_count, tally));
  put(job, job.results.valid_counts, image, tally.valid_count);
  put(job, job.results.invalid_counts, image, tally.invalid_count);
  put<bool>(job, job.results.truncated, image, cut_short || tally.valid_count > job.max_candidates);
}
