// The geometry of the spatial grid, which is the same along either axis.
//
// Along an axis, a box lives on the level whose cells, 2^level long, are just longer than it, in the cell of
// its centre. An IoU above t needs sides within a factor t of each other and centres close together, so a
// box's possible suppressors lie in a few cells of a few levels, however thin it is. Doubles hold any float32
// side or centre.
#pragma once
#include "shape.cuh"

__device__ inline int level_of(double side) { return int(__double_as_longlong(side) >> 52) - 1022; }
__device__ inline double cell_side(int level) { return __longlong_as_double(i64(level + 1023) << 52); }

struct Extent {
  double centre, size;

  __device__ Extent(float low, float high) : centre((double(low) + high) * 0.5), size(double(high) - low) {}
  __device__ int level(int least) const { return max(level_of(size), least); }
  __device__ i64 cell(int level) const { return i64(floor(centre * cell_side(-level))); }
};

struct Footprint {
  Extent x, y;

  __device__ explicit Footprint(float4 hull) : x(hull.x, hull.z), y(hull.y, hull.w) {}
  __device__ bool is_solid() const { return x.size > 0.0 && y.size > 0.0; }
};

struct LevelRange {
  int lowest, highest;

  __device__ int size() const { return max(highest - lowest + 1, 0); }
};

struct CellRange {
  double first, last;

  __device__ double size() const { return last - first + 1.0; }
};

// Where a suppressor of a box can be.
struct Reach {
  double least_iou, most_ratio;

  __device__ explicit Reach(const Job& job) : least_iou(job.least_iou), most_ratio(1.0f / job.least_iou) {}

  __device__ LevelRange levels(const Extent& own, LevelRange in_use) const {
    if (least_iou <= 0.0) return in_use;
    return {max(in_use.lowest, level_of(own.size * least_iou)),
            min(in_use.highest, level_of(own.size * most_ratio))};
  }

  __device__ CellRange cells(const Extent& own, int level) const {
    double other = cell_side(level);
    if (least_iou >= 0.5)
      other = other < own.size ? other : own.size;
    else if (other * least_iou > own.size)
      other = own.size * most_ratio;
    const double reach = (own.size + other) * 0.5 - least_iou * (own.size > other ? own.size : other);
    return {floor((own.centre - reach) * cell_side(-level)), floor((own.centre + reach) * cell_side(-level))};
  }
};

// A cell's code is that of its levels plus that of its column and row, so codes can be counted from any cell.
__device__ inline u64 code_of_levels(u64 group, int x_level, int y_level) {
  return group * 0xd6e8feb86659fd93ull + u64(x_level * 4096 + y_level) * 0xa0761d6478bd642full;
}

__device__ inline u64 code_of_cell(i64 column, i64 row) {
  return u64(column) * 0x9e3779b97f4a7c15ull + u64(row) * 0xc2b2ae3d27d4eb4full;
}

__device__ inline u32 hash_code(u64 code) { return u32(((code ^ code >> 32) * 0x9e3779b97f4a7c15ull) >> 32); }
