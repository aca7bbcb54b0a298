// The arithmetic of Method::BLEND: a kept box and its keypoints become the score-weighted mean of its
// members. Those are itself and each candidate that it is the best kept box to suppress. They are added in
// rank order, so both back ends round alike.
#pragma once
#include "gather.h"

// What is blended: the four sides, and then the channels of the extras that hold keypoints.
constexpr int kSides = 4;

__device__ inline int blended_count(const Job& job) {
  return kSides + job.keypoint_count * job.keypoint_dims;
}

// In the network's input, since clipping to the photo would move the mean.
__device__ inline float value_to_blend(const Job& job, int image, u64 key, int number) {
  const int row = row_of(job, key), channel = number - kSides;
  if (channel >= 0)
    return keypoint_in_input(job, image, row, KeypointPart(job, channel).part,
                             stored_extra(job, image, row, channel));
  const float4 sides = decode_box(job, image, row, column_of(job, key)).sides;
  return number == 0 ? sides.x : number == 1 ? sides.y : number == 2 ? sides.z : sides.w;
}

// Doubles hold each product exactly, so a lone member keeps its value.
struct WeightedMean {
  double sum = -0.0, weight = 0.0;  // Only -0.0 adds nothing to -0.0.

  __device__ void add(float score, float value) {
    if (!(score > 0.0f)) return;
    const double own_weight = lesser(score, 3e38f);
    sum += own_weight * value, weight += own_weight;
  }
};

// Overwrites what gather wrote, unless no member had any weight.
__device__ inline void put_blended(const Job& job, int image, i64 slot, int number,
                                   const WeightedMean& mean) {
  if (mean.weight == 0.0) return;
  const float value = float(mean.sum / mean.weight);
  if (number < kSides)
    return put(job, job.results.boxes, slot * kSides + number, in_photo(job, image, number % 2, value));
  const KeypointPart own(job, number - kSides);
  put(job, job.results.keypoints, own.position(job, slot), in_photo(job, image, own.part, value));
}
