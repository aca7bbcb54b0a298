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

struct Levels {
  int x, y;
};

// Where any contact may suppress, a box searches every level, so a few specks would make it search thousands
// of cells. Smaller boxes therefore share the level below that of a sample's mean. Called by a whole warp.
__device__ inline Levels least_levels(const Job& job, const Scene& scene, int image) {
  const i64 count = scene.ranked_counts[image];
  if (job.least_iou > 0.0f || !count) return {-kLevelBias, -kLevelBias};
  const Footprint box(shape_of(job, image, scene.keys[image * scene.span + lane_id() * count / kWarp]).hull);
  const int solid_count = max(__popc(__ballot_sync(kAllLanes, box.is_solid())), 1);
  const auto below_mean = [&](const Extent& axis) {
    return sum_over_warp(box.is_solid() ? kLevelBias + level_of(axis.size) : 0) / solid_count - kLevelBias -
           1;
  };
  const int x = below_mean(box.x);
  return {x, below_mean(box.y)};
}

struct alignas(8) Home {
  int bucket, place;
};

// `summary` and `bucket_sizes` start as zeros.
struct Grid {
  GridSummary* summary;
  int* bucket_sizes;
  int* bucket_starts;
  Home* homes;
  int* members;
  i64 bucket_count;  // A power of two.

  __device__ int bucket_at(u64 levels, i64 column, i64 row) const {
    return hash_cell(levels, column, row) & (bucket_count - 1);
  }
};

__device__ inline u64 group_of(const Job& job, int image, const Shape& shape) {
  return u64(job.class_agnostic ? 0 : shape.label) * job.image_count + image;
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
