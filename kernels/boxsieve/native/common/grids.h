// Boxes that are told relative to their cell, in input pixels.
#pragma once
#include "maths.h"
#include "rows.h"

// The mean of a softmax over one side's bins. A lone bin is the distance itself.
__device__ inline float side_distance(const Columns& bins, int side) {
  const int count = bins.view.column_count / 4, first = side * count;
  return with_storage(bins.view, [&](auto stored) {
    const auto bin = [&](int k) { return load_as<decltype(stored)::value>(bins.view, bins.at(first + k)); };
    float peak = bin(0), total = 0.0f, moment = 0.0f;
    if (count == 1) return peak;
    BOXSIEVE_ROLLED
    for (int k = 1; k < count; ++k) peak = greater(peak, bin(k));
    BOXSIEVE_ROLLED
    for (int k = 0; k < count; ++k) {
      const float weight = exact_exp(bin(k) - peak);
      total += weight, moment += weight * float(k);
    }
    return moment / total;
  });
}

// Corners under GridRule::BINS, and otherwise centre and size. Out of line, to keep the usual decode short.
BOXSIEVE_OUT_OF_LINE float4 grid_box(const Job& job, int image, int row) {
  const Cell cell = cell_of(job, int(row_number(job, image, row)));
  const Columns stored = box_columns_of(job, image, row);
  const float stride = float(job.grid_strides[cell.grid]), x = float(cell.x), y = float(cell.y);
  float v[4] = {};
  BOXSIEVE_ROLLED
  for (int k = 0; k < 4; ++k) {
    float value = job.grid_rule == GridRule::BINS ? side_distance(stored, k) : stored[k];
    if (job.grid_rule == GridRule::ANCHORS)
      value = 2.0f * (job.activation == Activation::NONE ? value : sigmoid(value));
    v[0] = v[1], v[1] = v[2], v[2] = v[3], v[3] = value;  // An index that varies would put `v` in memory.
  }
  if (job.grid_rule == GridRule::OFFSETS)
    return make_float4((v[0] + x) * stride, (v[1] + y) * stride, exact_exp(v[2]) * stride,
                       exact_exp(v[3]) * stride);
  if (job.grid_rule == GridRule::BINS)
    return make_float4((x + 0.5f - v[0]) * stride, (y + 0.5f - v[1]) * stride, (x + 0.5f + v[2]) * stride,
                       (y + 0.5f + v[3]) * stride);
  const auto anchor = [&](int side) {
    return read<float>(job.anchor_sizes.at(cell.grid, cell.anchor, side));
  };
  return make_float4((v[0] + (x - 0.5f)) * stride, (v[1] + (y - 0.5f)) * stride, v[2] * v[2] * anchor(0),
                     v[3] * v[3] * anchor(1));
}

// Part 0, 1 or 2 (x, y or visibility) of a keypoint, under GridRule::BINS.
__device__ inline float grid_keypoint(const Job& job, int image, int row, int part, float stored) {
  if (part == 2) return sigmoid(stored);
  const Cell cell = cell_of(job, int(row_number(job, image, row)));
  const float offset = job.boxes.column_count == 4 ? stored + 0.5f : stored * 2.0f;  // YOLO26 has no bins.
  return (offset + float(part ? cell.y : cell.x)) * float(job.grid_strides[cell.grid]);
}
