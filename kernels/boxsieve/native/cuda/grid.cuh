// A hash table of the spatial grid's cells, for a whole batch. The host's twin of `Grid` is in structs.py.
#pragma once
#include "cells.cuh"
#include "scene.cuh"

constexpr int kLevelBias = 1024;  // Makes levels positive, so that zeroed memory is below them all.
constexpr int kLevelPeriod = 32;

// Reading first spares nearly every thread the atomic.
__device__ inline void raise_to(int& most, int value) {
  if (*static_cast<volatile int*>(&most) < value) atomicMax(&most, value);
}

struct LevelsInUse {
  int highest, negated_lowest;  // Both biased.

  __device__ void add(int level) {
    raise_to(highest, kLevelBias + level);
    raise_to(negated_lowest, kLevelBias - level);
  }
  __device__ LevelRange range() const { return {kLevelBias - negated_lowest, highest - kLevelBias}; }
};

struct GridSummary {
  LevelsInUse x, y;
  int member_count;
  int pairs_in_use[kLevelPeriod][kLevelPeriod];  // 0 only if no box has these two levels.

  __device__ int& pair_in_use(int x_level, int y_level) {
    return pairs_in_use[x_level & (kLevelPeriod - 1)][y_level & (kLevelPeriod - 1)];
  }
};
static_assert(sizeof(GridSummary) == 4116, "the host sizes workspaces by this");

// `summary` and `bucket_sizes` start as zeros.
struct Grid {
  GridSummary* summary;
  int* bucket_sizes;
  int* bucket_starts;
  int* places_in_bucket;
  int* members;
  i64 bucket_count;  // A power of two.

  __device__ int bucket_at(u64 levels, i64 column, i64 row) const {
    return hash_cell(levels, column, row) & (bucket_count - 1);
  }
};

__device__ inline u64 group_of(const Job& job, int image, const Shape& shape) {
  return u64(job.class_agnostic ? 0 : shape.label) * job.image_count + image;
}

__device__ inline int home_bucket(const Job& job, const Grid& grid, int image, const Shape& shape) {
  const Footprint box(shape.hull);
  const u64 levels = hash_levels(group_of(job, image, shape), box.x.level(), box.y.level());
  return grid.bucket_at(levels, box.x.cell(), box.y.cell());
}

// Calls visit(members, count) wherever a suppressor of `shape` can live, until that returns false or `budget`
// would be overspent. A pair of levels, a cell and a member cost 1 each. Returns whether it saw them all.
template <class Visit>
__device__ inline bool for_each_bucket(const Job& job, const Grid& grid, int image, const Shape& shape,
                                       int& budget, Visit visit) {
  const Footprint box(shape.hull);
  const Reach reach(job);
  const LevelRange x_levels = reach.levels(box.x, grid.summary->x.range());
  const LevelRange y_levels = reach.levels(box.y, grid.summary->y.range());
  const u64 group = group_of(job, image, shape);
  for (int x_level = x_levels.highest; x_level >= x_levels.lowest; --x_level) {
    const CellRange columns = reach.cells(box.x, x_level);
    for (int y_level = y_levels.highest; y_level >= y_levels.lowest; --y_level) {
      if (--budget < 0) return false;
      if (!grid.summary->pair_in_use(x_level, y_level)) continue;
      const CellRange rows = reach.cells(box.y, y_level);
      if (columns.size() <= 0.0 || rows.size() <= 0.0) continue;
      if (!(columns.size() * rows.size() <= budget)) return false;
      const u64 levels = hash_levels(group, x_level, y_level);
      for (i64 row = i64(rows.first); row <= i64(rows.last); ++row) {
        for (i64 column = i64(columns.first); column <= i64(columns.last); ++column) {
          const int bucket = grid.bucket_at(levels, column, row), size = grid.bucket_sizes[bucket];
          if ((budget -= 1 + size) < 0) return false;
          if (size && !visit(grid.members + grid.bucket_starts[bucket], size)) return false;
        }
      }
    }
  }
  return true;
}
