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

// Where a channel of the extras goes among a detection's keypoints. Part 0, 1 or 2 is x, y or visibility.
struct KeypointPart {
  int keypoint, part;

  __device__ KeypointPart(const Job& job, int channel)
      : keypoint(job.keypoint_dims == 3 ? channel / 3 : channel / 2),
        part(channel - keypoint * job.keypoint_dims) {
    if (has_grids(job) && part < 2) part ^= job.y_first;
  }
  __device__ i64 position(const Job& job, i64 slot) const {
    return (slot * job.keypoint_count + keypoint) * 3 + part;
  }
};

__device__ inline float keypoint_in_input(const Job& job, int image, int row, int part, float stored) {
  const float value = has_grids(job) ? grid_keypoint(job, image, row, part, stored) : stored;
  return part == 2 ? value : value * (part == 0 ? job.keypoint_x_scale : job.keypoint_y_scale);
}

// A coordinate along axis 0 or 1 moves to the photo. Anything else stays.
__device__ inline float in_photo(const Job& job, int image, int axis, float value) {
  return one_nan(axis < 2 && job.photos.address ? photo_axis(job, image, axis).clipped(value) : value);
}

__device__ inline void gather_extra(const Job& job, int image, u64 key, i64 slot, int channel) {
  const bool real = key != kNoKey;
  const int row = real ? row_of(job, key) : 0;
  const float value = real ? stored_extra(job, image, row, channel) : 0.0f;
  put(job, job.results.extras, slot * job.extras.column_count + channel, one_nan(value));
  if (channel >= job.keypoint_count * job.keypoint_dims) return;
  const KeypointPart own(job, channel);
  const i64 position = own.position(job, slot);
  put(job, job.results.keypoints, position,
      real ? in_photo(job, image, own.part, keypoint_in_input(job, image, row, own.part, value)) : 0.0f);
  if (job.keypoint_dims == 2 && own.part == 0)
    put(job, job.results.keypoints, position + 2, real ? 1.0f : 0.0f);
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
