// The geometry of the spatial grid.
//
// A box lives on the level whose cells, 2^level a side, are just larger than it, in the cell of its centre.
// An IoU above t needs sides within a factor t of each other and centres close together, so a box's
// possible suppressors lie in a few cells of a few levels. Doubles hold any float32 side or centre.
#pragma once
#include "shape.cuh"

struct Footprint {
  double x, y, width, height;

  __device__ bool is_solid() const { return width > 0.0 && height > 0.0; }
  __device__ double side() const { return width > height ? width : height; }
};

struct CellRange {
  double first, last;

  __device__ double size() const { return last - first + 1.0; }
};

__device__ inline Footprint footprint_of(float4 hull) {
  return {(double(hull.x) + hull.z) * 0.5, (double(hull.y) + hull.w) * 0.5, double(hull.z) - hull.x,
          double(hull.w) - hull.y};
}

__device__ inline int level_of(double side) { return int(__double_as_longlong(side) >> 52) - 1022; }
__device__ inline double cell_side(int level) { return __longlong_as_double(i64(level + 1023) << 52); }

// Along one axis, the cells of a level that can hold the centre of a suppressor.
// `most_ratio` is 1 / least_iou.
__device__ inline CellRange cells_in_reach(double centre, double size, int level, double least_iou,
                                           double most_ratio) {
  double other = cell_side(level);
  if (least_iou >= 0.5)
    other = other < size ? other : size;
  else if (other * least_iou > size)
    other = size * most_ratio;
  const double reach = (size + other) * 0.5 - least_iou * (size > other ? size : other);
  return {floor((centre - reach) * cell_side(-level)), floor((centre + reach) * cell_side(-level))};
}

__device__ inline u32 hash_cell(i64 group, int level, i64 column, i64 row) {
  u64 hash = u64(group) * 0xd6e8feb86659fd93ull + u64(level) * 0xa0761d6478bd642full;
  hash += u64(column) * 0x9e3779b97f4a7c15ull + u64(row) * 0xc2b2ae3d27d4eb4full;
  return u32(((hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull) >> 32);
}
