// From a candidate's row and column to its class and box.
#pragma once
#include "grids.h"

// `sides` is x1, y1, x2, y2, or cx, cy, w, h when rotated. The stored size is for CornerRule::ZERO_AREA.
struct Box {
  float4 sides;
  float angle, width, height;
};

__device__ inline i64 label_of(const Job& job, int image, int row, int column) {
  if (job.label_rule == LabelRule::COLUMN) return column;
  const char* at = job.ids.at(image, row);
  if (job.label_rule != LabelRule::EXACT) return i64(clamp(load(job.ids, at), -9e18f, 9e18f));
  if (job.ids.storage >= Storage::INT8) return load_integer(job.ids, at);
  const float id = load(job.ids, at);
  return id == 0.0f ? 0 : __float_as_int(id);
}

// Select checked the label, but another process may have overwritten the input since.
__device__ inline float for_class(const View& table, float otherwise, i64 label) {
  if (!table.address) return otherwise;
  const int last = table.column_count - 1;  // It stands for every later class.
  return read<float>(table.at(0, 0, u64(label) < u64(last) ? int(label) : last));
}

__device__ inline float4 load_x_first(const Job& job, const View& view, const char* at) {
  const float4 v = load_four(view, at);
  return job.y_first ? make_float4(v.y, v.x, v.w, v.z) : v;
}

__device__ inline float4 apply_anchor(const Job& job, int row, float4 delta) {
  float4 anchor = load_x_first(job, job.anchors, job.anchors.at(0, row));
  if (job.box_format == BoxFormat::XYXY) {
    anchor.z -= anchor.x;
    anchor.w -= anchor.y;
  }
  if (job.box_format != BoxFormat::CXCYWH) {
    anchor.x += anchor.z * 0.5f;
    anchor.y += anchor.w * 0.5f;
  }
  return make_float4(
      delta.x * job.variances[0] * anchor.z + anchor.x, delta.y * job.variances[1] * anchor.w + anchor.y,
      exact_exp(delta.z * job.variances[2]) * anchor.z, exact_exp(delta.w * job.variances[3]) * anchor.w);
}

// `Four` is a float4, or on the CPU four vectors with a box in each lane.
template <class Four>
__device__ inline Four scaled(const Job& job, Four v) {
  return {v.x * job.x_scale, v.y * job.y_scale, v.z * job.x_scale, v.w * job.y_scale};
}

template <class Four>
__device__ inline Four to_corners(BoxFormat format, Four v) {
  if (format == BoxFormat::XYXY) return v;
  if (format == BoxFormat::XYWH) return {v.x, v.y, v.x + v.z, v.y + v.w};
  return {v.x - v.z * 0.5f, v.y - v.w * 0.5f, v.x + v.z * 0.5f, v.y + v.w * 0.5f};
}

__device__ inline Box decode_box(const Job& job, int image, int row, int column) {
  const int box_set = job.images_per_box_set == 1 ? image : image / job.images_per_box_set;
  const char* at = job.boxes.at(box_set, row) + column * job.box_class_stride;
  float4 v = has_grids(job) ? grid_box(job, image, row) : load_x_first(job, job.boxes, at);
  BoxFormat format = job.box_format;
  if (job.anchors.address) {
    v = apply_anchor(job, row, v);
    format = BoxFormat::CXCYWH;
  }
  v = scaled(job, v);
  if (format == BoxFormat::XYXY) return {v, 0.0f, v.z - v.x, v.w - v.y};
  if (format == BoxFormat::CXCYWHR) return {v, load(job.boxes, at + job.angle_offset), v.z, v.w};
  return {to_corners(format, v), 0.0f, v.z, v.w};
}

__device__ inline bool is_finite(const Box& box) {
  return isfinite(box.sides.x) && isfinite(box.sides.y) && isfinite(box.sides.z) && isfinite(box.sides.w) &&
         isfinite(box.angle);
}

// From the network's input to the photo, along one axis.
struct PhotoAxis {
  float padding, gain, side;

  template <class Number>
  __device__ Number moved(Number value) const {
    return (value - padding) * gain;
  }
  __device__ float clipped(float value) const { return clamp(moved(value), 0.0f, side); }
};

__device__ inline PhotoAxis photo_axis(const Job& job, int image, int axis) {
  const auto column = [&](int k) { return read<float>(job.photos.at(image, axis, k)); };
  return {column(0), column(1), column(2)};
}

__device__ inline bool lies_outside_photo(const Job& job, int image, const Box& box) {
  const auto misses = [&](int axis, float first, float second) {
    const PhotoAxis photo = photo_axis(job, image, axis);
    return photo.moved(greater(first, second)) <= 0.0f || photo.moved(lesser(first, second)) >= photo.side;
  };
  return misses(0, box.sides.x, box.sides.z) || misses(1, box.sides.y, box.sides.w);
}
