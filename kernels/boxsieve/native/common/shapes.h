// A candidate as suppression sees it.
#pragma once
#include "decode.h"
#include "keys.h"

struct alignas(16) UprightShape {
  float4 hull;  // x1, y1, x2, y2
  float area, iou_threshold;
  i64 label;
};

struct RotatedShape : UprightShape {
  float x, y, half_width, half_height;
  Turn turn;
};

__device__ inline void set_geometry(const Job& job, const Box& box, UprightShape& shape) {
  const float4 s = box.sides;
  shape.hull = job.corner_rule == CornerRule::REORDERED
                   ? make_float4(lesser(s.x, s.z), lesser(s.y, s.w), greater(s.x, s.z), greater(s.y, s.w))
                   : s;
  shape.area = job.corner_rule == CornerRule::ZERO_AREA
                   ? greater(box.width, 0.0f) * greater(box.height, 0.0f)
                   : (shape.hull.z - shape.hull.x) * (shape.hull.w - shape.hull.y);
}

__device__ inline void set_geometry(const Job&, const Box& box, RotatedShape& shape) {
  shape.x = box.sides.x;
  shape.y = box.sides.y;
  shape.half_width = box.sides.z * 0.5f;
  shape.half_height = box.sides.w * 0.5f;
  shape.turn = exact_sincos(box.angle);
  shape.area = box.sides.z * box.sides.w;
  const float sine = fabsf(shape.turn.sine), cosine = fabsf(shape.turn.cosine), most = 3e38f;
  const bool solid = box.sides.z > 0.0f && box.sides.w > 0.0f;
  const float x_reach = solid ? shape.half_width * cosine + shape.half_height * sine : 0.0f;
  const float y_reach = solid ? shape.half_width * sine + shape.half_height * cosine : 0.0f;
  shape.hull = make_float4(greater(shape.x - x_reach, -most), greater(shape.y - y_reach, -most),
                           lesser(shape.x + x_reach, most), lesser(shape.y + y_reach, most));
}

template <class Shape>
__device__ inline Shape shape_of(const Job& job, int image, u64 key, const Box& box) {
  Shape shape;
  shape.label = label_of(job, image, row_of(job, key), column_of(job, key));
  shape.iou_threshold = for_class(job.iou_thresholds, job.iou_threshold, shape.label);
  set_geometry(job, box, shape);
  return shape;
}

template <class Shape>
__device__ inline Shape decode_shape(const Job& job, int image, u64 key) {
  return shape_of<Shape>(job, image, key, decode_box(job, image, row_of(job, key), column_of(job, key)));
}
