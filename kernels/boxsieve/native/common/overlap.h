// How much two candidates overlap, and whether one suppresses the other.
#pragma once
#include "rotated.h"

// DIoU's penalty: the squared distance of the centres over the squared diagonal of the enclosing box.
__device__ inline float centre_penalty(float4 a, float4 b) {
  const float dx = ((a.x + a.z) - (b.x + b.z)) * 0.5f, dy = ((a.y + a.w) - (b.y + b.w)) * 0.5f;
  const float width = greater(a.z, b.z) - lesser(a.x, b.x), height = greater(a.w, b.w) - lesser(a.y, b.y);
  return (dx * dx + dy * dy) / (width * width + height * height);
}

__device__ inline float shared_area(const UprightShape&, const UprightShape&, float of_hulls) {
  return of_hulls;
}

__device__ inline float shared_area(const RotatedShape& kept, const RotatedShape& candidate, float) {
  return rotated_intersection(kept, candidate);
}

// NaN where it is undefined, which exceeds no threshold.
template <class Shape>
__device__ inline float overlap_of(const Job& job, const Shape& kept, const Shape& candidate) {
  if constexpr (sizeof(Shape) == sizeof(RotatedShape))
    if (job.overlap == Overlap::PROBIOU) return gaussian_overlap(kept, candidate);
  const float4 a = kept.hull, b = candidate.hull;
  const float width = lesser(a.z, b.z) - greater(a.x, b.x), height = lesser(a.w, b.w) - greater(a.y, b.y);
  const bool touching = width > 0.0f && height > 0.0f;
  if (!touching && job.least_iou >= 0.0f) return 0.0f;
  const float shared = shared_area(kept, candidate, touching ? width * height : 0.0f);
  if (job.overlap == Overlap::IOS) return shared / lesser(kept.area, candidate.area);
  const float iou = shared / ((kept.area + candidate.area) - shared);
  return job.overlap == Overlap::DIOU ? iou - centre_penalty(a, b) : iou;
}

__device__ inline bool are_rivals(const Job& job, const UprightShape& a, const UprightShape& b) {
  return job.class_agnostic || a.label == b.label;
}

template <class Shape>
__device__ inline bool suppresses(const Job& job, const Shape& kept, const Shape& candidate) {
  return are_rivals(job, kept, candidate) && job.method != Method::NONE &&
         overlap_of(job, kept, candidate) > candidate.iou_threshold;
}

__device__ inline bool has_class_limit(const Job& job) { return job.max_per_class != kNoLimit; }
