// A candidate as suppression sees it, and how much two of them overlap.
// Compiled once for upright boxes and once for rotated ones. CPU twin: cpu/overlap.py.
#pragma once
#include "decode.h"
#include "keys.h"

struct alignas(16) Shape {
  float4 hull;  // x1, y1, x2, y2
  float area, iou_threshold;
  i64 label;
#if BOXSIEVE_ROTATED
  float x, y, half_width, half_height;
  Turn turn;
#endif
};
static_assert(sizeof(Shape) == BOXSIEVE_SHAPE_BYTES, "the host sizes workspaces by this");

#if BOXSIEVE_ROTATED
#include "rotated.h"
#else
__device__ inline void set_geometry(const Job& job, const Box& box, Shape& shape) {
  const float4 s = box.sides;
  shape.hull = job.corner_rule == CornerRule::REORDERED
                   ? make_float4(fminf(s.x, s.z), fminf(s.y, s.w), fmaxf(s.x, s.z), fmaxf(s.y, s.w))
                   : s;
  shape.area = job.corner_rule == CornerRule::ZERO_AREA
                   ? fmaxf(box.width, 0.0f) * fmaxf(box.height, 0.0f)
                   : (shape.hull.z - shape.hull.x) * (shape.hull.w - shape.hull.y);
}
#endif

__device__ inline Shape shape_of(const Job& job, int image, u64 key) {
  const int row = row_of(job, key), column = column_of(job, key);
  Shape shape;
  shape.label = label_of(job, image, row, column);
  shape.iou_threshold = for_class(job.iou_thresholds, job.iou_threshold, shape.label);
  set_geometry(job, decode_box(job, image, row, column), shape);
  return shape;
}

// DIoU's penalty: the squared distance of the centres over the squared diagonal of the enclosing box.
__device__ inline float centre_penalty(float4 a, float4 b) {
  const float dx = ((a.x + a.z) - (b.x + b.z)) * 0.5f, dy = ((a.y + a.w) - (b.y + b.w)) * 0.5f;
  const float width = fmaxf(a.z, b.z) - fminf(a.x, b.x), height = fmaxf(a.w, b.w) - fminf(a.y, b.y);
  return (dx * dx + dy * dy) / (width * width + height * height);
}

// NaN where it is undefined, which exceeds no threshold.
__device__ inline float overlap_of(const Job& job, const Shape& kept, const Shape& candidate) {
  const float4 a = kept.hull, b = candidate.hull;
  const float width = fminf(a.z, b.z) - fmaxf(a.x, b.x), height = fminf(a.w, b.w) - fmaxf(a.y, b.y);
  const bool touching = width > 0.0f && height > 0.0f;
  if (!touching && job.least_iou >= 0.0f) return 0.0f;
#if BOXSIEVE_ROTATED
  const float shared = rotated_intersection(kept, candidate);
#else
  const float shared = touching ? width * height : 0.0f;
#endif
  if (job.overlap == Overlap::IOS) return shared / fminf(kept.area, candidate.area);
  const float iou = shared / ((kept.area + candidate.area) - shared);
  return job.overlap == Overlap::DIOU ? iou - centre_penalty(a, b) : iou;
}

__device__ inline bool are_rivals(const Job& job, const Shape& a, const Shape& b) {
  return job.class_agnostic || a.label == b.label;
}

__device__ inline bool suppresses(const Job& job, const Shape& kept, const Shape& candidate) {
  return are_rivals(job, kept, candidate) && job.method != Method::NONE &&
         overlap_of(job, kept, candidate) > candidate.iou_threshold;
}

__device__ inline bool has_class_limit(const Job& job) { return job.max_per_class != kNoLimit; }
