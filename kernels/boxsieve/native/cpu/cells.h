// The geometry of the spatial grid. CUDA twin: cells.cuh.
//
// Two boxes with an IoU above t still meet after each is shrunk about its centre to 1 - t of its size. So a
// kept box is entered in the cells that its core touches, and a candidate looks in those that its own core
// touches. A level's cells suit one width and one height of core, so that thin boxes get thin cells.
#pragma once
#include <algorithm>
#include <bit>
#include <cmath>

#include "../common/portable.h"

// A box along one axis, in doubles, which hold the side of any float32 box.
struct Extent {
  double centre, size, reach;

  Extent(double low, double high, double shrink)
      : centre((low + high) * 0.5), size(high - low), reach(size * shrink) {}
};

struct Core {
  Extent x, y;

  Core(float4 hull, double least_iou)
      : x(hull.x, hull.z, shrink(least_iou)), y(hull.y, hull.w, shrink(least_iou)) {}

  // Select found the box finite, but another process may have overwritten the input since.
  bool is_solid() const { return x.size > 0 && y.size > 0 && x.size + y.size < INFINITY; }

 private:
  // With a margin, since centre minus reach can round past the near edge of a very long box.
  static double shrink(double least_iou) { return (0.5 + 0x1p-40) - 0.5 * least_iou; }
};

struct CellRange {
  i64 first, last;

  double size() const { return double(last - first + 1); }
};

inline i64 cell_at(double position) {
  constexpr double kFarthest = 0x1p40;
  // In this order NaN is clamped too.
  return i64(std::min(kFarthest, std::max(-kFarthest, position)) + kFarthest);
}

// The cells that suit a typical core along one axis. Each step up or down is a factor of four.
struct Scale {
  static constexpr double kCoresPerCell = 4;
  double cells_per_unit = 1;

  int exponent_of(const Extent& extent) const {
    return int(std::bit_cast<i64>(2 * extent.reach * cells_per_unit) >> 52) - 1022;
  }
};

// The step along an axis, from the exponents of a core along it and across it. A search costs a look at each
// level that might match, so levels are kept few: only a thin box takes a step of its own for each axis, and
// step 0 also takes the cores of the step below it.
inline int step_for(int along, int across) {
  const int step = ((std::abs(along - across) <= 2 ? std::max(along, across) : along) + 1) >> 1;
  return step == -1 ? 0 : step;
}

// One axis of a level, and the sizes of the boxes in it.
struct LevelAxis {
  int step;
  double cells_per_unit, least_size = INFINITY, greatest_size = 0;

  LevelAxis(Scale scale, int step)
      : step(step), cells_per_unit(std::ldexp(scale.cells_per_unit, -2 * step)) {}

  void hold(const Extent& extent) {
    least_size = std::min(least_size, extent.size), greatest_size = std::max(greatest_size, extent.size);
  }

  // An IoU above t needs sizes within a factor t of each other.
  bool may_match(const Extent& extent, double least_iou) const {
    return greatest_size >= extent.size * least_iou && least_size * least_iou <= extent.size;
  }

  CellRange cells(const Extent& extent) const {
    return {cell_at((extent.centre - extent.reach) * cells_per_unit),
            cell_at((extent.centre + extent.reach) * cells_per_unit)};
  }
};

struct Level {
  LevelAxis x, y;
};

inline u64 seed_of(int group, int x_step, int y_step) {
  return u64(group) * 0xd6e8feb86659fd93ull + u64(x_step * 1024 + y_step) * 0xa0761d6478bd642full;
}

inline u32 hash_cell(u64 seed, i64 column, i64 row) {
  const u64 hash = seed + u64(column) * 0x9e3779b97f4a7c15ull + u64(row) * 0xc2b2ae3d27d4eb4full;
  return u32(((hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull) >> 32);
}
