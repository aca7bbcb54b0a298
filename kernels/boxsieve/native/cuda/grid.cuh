// A hash table of the spatial grid's cells, for a whole batch.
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

  __device__ int bucket_of(u64 code) const { return hash_code(code) & (bucket_count - 1); }
};

__device__ inline u64 group_of(const Job& job, int image, const Shape& shape) {
  return u64(job.class_agnostic ? 0 : shape.label) * job.image_count + image;
}

// Each lane of a warp has `count` items, which cost 1 each. Deals them all out, one to a lane, and calls
// visit(owning lane, number among its items, whether this lane got one) for each round, until that returns
// false. Returns whether it dealt them all. It deals none if that would overspend `budget`.
template <class Visit>
__device__ inline bool deal_out(int count, int& budget, Visit visit) {
  int end = count = min(count, budget + 1);
  for (int step = 1; step < kWarp; step *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, end, step);
    if (lane_id() >= step) end += earlier;
  }
  const int total = __shfl_sync(kAllLanes, end, kWarp - 1);
  if ((budget -= total) < 0) return false;
  for (int first = 0; first < total; first += kWarp) {
    const int item = min(first + lane_id(), total - 1);
    int owner = 0;
    for (int step = kWarp / 2; step; step /= 2)
      if (__shfl_sync(kAllLanes, end, owner + step - 1) <= item) owner += step;
    if (!visit(owner, item - __shfl_sync(kAllLanes, end - count, owner), first + lane_id() < total))
      return false;
  }
  return true;
}

// The cells of one pair of levels in which a box's neighbours can live.
struct Patch {
  u64 first_code;
  int column_count, cell_count;
};

constexpr int kMostCells = 1 << 24;  // More than any budget.

__device__ inline Patch patch_at(const Footprint& box, const Reach& reach, u64 group, int x_level,
                                 int y_level) {
  const CellRange columns = reach.cells(box.x, x_level), rows = reach.cells(box.y, y_level);
  if (columns.size() <= 0.0 || rows.size() <= 0.0) return {};
  const double cell_count = columns.size() * rows.size();
  if (!(cell_count < kMostCells)) return {0, 1, kMostCells};
  return {code_of_levels(group, x_level, y_level) + code_of_cell(i64(columns.first), i64(rows.first)),
          int(columns.size()), int(cell_count)};
}

// A whole warp calls visit(position) with each lane at another box that may overlap `shape` enough, or at -1,
// until that returns false or `budget` would be overspent. Pairs of levels are dealt out to the lanes, then
// their cells, then those cells' members, and each costs 1. Returns whether it saw them all.
template <class Visit>
__device__ inline bool for_each_neighbour(const Job& job, const Grid& grid, int image, const Shape& shape,
                                          int& budget, Visit visit) {
  const Footprint box(shape.hull);
  const Reach reach(job);
  const LevelRange x_levels = reach.levels(box.x, grid.summary->x.range());
  const LevelRange y_levels = reach.levels(box.y, grid.summary->y.range());
  const int pair_count = x_levels.size() * y_levels.size();
  if ((budget -= pair_count) < 0) return false;

  for (int first = 0; first < pair_count; first += kWarp) {
    const int pair = first + lane_id();
    const int x_level = x_levels.highest - pair / y_levels.size(),
              y_level = y_levels.highest - pair % y_levels.size();
    const bool in_use = pair < pair_count && grid.summary->pair_in_use(x_level, y_level);
    const Patch patch =
        in_use ? patch_at(box, reach, group_of(job, image, shape), x_level, y_level) : Patch{};
    const auto visit_cells = [&](int patch_lane, int cell, bool has_cell) {
      const int column_count = __shfl_sync(kAllLanes, patch.column_count, patch_lane);
      const int bucket = grid.bucket_of(__shfl_sync(kAllLanes, patch.first_code, patch_lane) +
                                        code_of_cell(cell % column_count, cell / column_count));
      const int size = grid.bucket_sizes[bucket], start = grid.bucket_starts[bucket];
      return deal_out(has_cell ? size : 0, budget, [&](int cell_lane, int member, bool has_member) {
        const int position = grid.members[__shfl_sync(kAllLanes, start, cell_lane) + member];
        return visit(has_member ? position : -1);
      });
    };
    if (!deal_out(patch.cell_count, budget, visit_cells)) return false;
  }
  return true;
}
