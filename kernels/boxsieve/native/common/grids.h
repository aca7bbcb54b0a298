// The dense decode: boxes and keypoints that are told relative to their cell, in input pixels.
#pragma once
#include "maths.h"
#include "rows.h"

// One of a box's four numbers: the mean of a softmax over its bins. A lone bin is the number itself.
__device__ inline float box_number(const Job& job, int image, int row, int number) {
  const int count = job.boxes.column_count / 4;
  int first = number * count;
  const Columns bins = box_columns_of(job, image, row, first);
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

// A row's cell along x or y. Offsets are added in cells, as YOLO's own code does, so that they round alike.
struct CellAxis {
  float index, step, unit;

  __device__ float in_cells(float units) const { return units * (unit / step); }
};

__device__ inline CellAxis cell_axis(const Job& job, const Cell& cell, int axis) {
  const CellGrid& grid = job.grids[cell.grid];
  const bool by_anchor = job.anchor_sizes.address;
  return {float(axis ? cell.y : cell.x), axis ? grid.y_step : grid.x_step,
          by_anchor ? read<float>(job.anchor_sizes.at(cell.grid, cell.anchor, axis)) : grid.unit};
}

// Turns one axis's two numbers into its two sides under Coding::SIDES, and otherwise its centre and size.
__device__ inline void decode_axis(const Job& job, const Cell& cell, int axis, float& first, float& second) {
  const CellAxis along = cell_axis(job, cell, axis);
  const float point = along.index + job.cell_offset;
  if (job.coding == Coding::SIDES) {
    first = (point - along.in_cells(first)) * along.step;
    second = (point + along.in_cells(second)) * along.step;
  } else if (job.coding == Coding::YOLOV5) {
    first = (point + first) * along.step;
    second = second * second * along.unit;
  } else {
    first = (point + along.in_cells(first * job.variances[axis])) * along.step;
    second = (job.coding == Coding::SIZE ? second : exact_exp(second * job.variances[2 + axis])) * along.unit;
  }
}

// Out of line, to keep the usual decode short.
BOXSIEVE_OUT_OF_LINE float4 grid_box(const Job& job, int image, int row) {
  float4 v = {};
  BOXSIEVE_ROLLED
  for (int k = 0; k < 4; ++k) {
    float value = box_number(job, image, row, k ^ job.y_first);
    if (job.coding == Coding::YOLOV5)
      value = 2.0f * (job.activation == Activation::NONE ? value : sigmoid(value));
    v = make_float4(v.y, v.z, v.w, value);  // An index that varies would put `v` in memory.
  }
  const Cell cell = cell_of(job, int(row_number(job, image, row)));
  decode_axis(job, cell, 0, v.x, v.z);
  decode_axis(job, cell, 1, v.y, v.w);
  return v;
}

// Part 0, 1 or 2 (x, y or visibility) of a keypoint.
__device__ inline float grid_keypoint(const Job& job, int image, int row, int part, float stored) {
  if (part == 2) return job.visibility_is_logit ? sigmoid(stored) : stored;
  if (job.keypoints_in_box) {
    const float4 box = grid_box(job, image, row);
    const float first = part ? box.y : box.x, second = part ? box.w : box.z;
    return job.coding == Coding::SIDES ? first + stored * (second - first) : first + (stored - 0.5f) * second;
  }
  const CellAxis along = cell_axis(job, cell_of(job, int(row_number(job, image, row))), part);
  const float gain = part ? job.keypoint_y_gain : job.keypoint_x_gain;
  return ((along.in_cells(stored * gain) + job.keypoint_offset) + along.index) * along.step;
}
