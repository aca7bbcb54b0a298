// Greedy suppression of spread-out boxes, all at once. Every box is hashed into a spatial grid. In each
// round an open box is dropped if a kept neighbour suppresses it, and kept if no better neighbour still can.
// Both verdicts are final and are greedy's own, so the timing of threads changes only the number of rounds.
// Whatever stays open, such as a long chain, is left to the strips.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "cells.cuh"
#include "scene.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;
constexpr int kLanesPerBox = BOXSIEVE_GRID_LANES;
constexpr int kLevelBias = 1024;  // Makes levels positive, so that zeroed memory is below them all.

// Past these a round would cost more than the strips' share, and the rounds do nothing.
constexpr int kMostVisitsPerBox = 16384;
constexpr int kMostMeanVisits = 1024;

struct GridSummary {
  u64 visit_count;
  int member_count, too_crowded;
  int highest_level, negated_lowest_level;  // Both biased.
};

// One hash table for the batch. `summary` and `bucket_sizes` start as zeros. The host's twin is in
// structs.py.
struct Grid {
  GridSummary* summary;
  int* bucket_sizes;
  int* bucket_starts;
  int* places_in_bucket;
  int* members;
  i64 bucket_count;  // A power of two.
};

__device__ inline int bucket_at(const Job& job, const Grid& grid, int image, const Shape& shape, int level,
                                i64 column, i64 row) {
  const u64 group = u64(job.class_agnostic ? 0 : shape.label) * job.image_count + image;
  return hash_cell(i64(group), level, column, row) & (grid.bucket_count - 1);
}

__device__ inline int home_bucket(const Job& job, const Grid& grid, int image, const Shape& shape) {
  const Footprint box = footprint_of(shape.hull);
  const int level = level_of(box.side());
  return bucket_at(job, grid, image, shape, level, i64(floor(box.x * cell_side(-level))),
                   i64(floor(box.y * cell_side(-level))));
}

// Calls visit(bucket) wherever a suppressor of `shape` can live, until it returns false.
// Returns whether it got through them all.
template <class Visit>
__device__ inline bool for_each_bucket(const Job& job, const Grid& grid, int image, const Shape& shape,
                                       Visit visit) {
  const Footprint box = footprint_of(shape.hull);
  const double least_iou = job.least_iou, most_ratio = 1.0f / job.least_iou;
  int lowest = kLevelBias - grid.summary->negated_lowest_level;
  int highest = grid.summary->highest_level - kLevelBias;
  if (least_iou > 0.0) {
    lowest = max(lowest, level_of(box.side() * least_iou));
    highest = min(highest, level_of(box.side() * most_ratio));
  }
  for (int level = highest; level >= lowest; --level) {
    const CellRange columns = cells_in_reach(box.x, box.width, level, least_iou, most_ratio);
    const CellRange rows = cells_in_reach(box.y, box.height, level, least_iou, most_ratio);
    if (columns.size() <= 0.0 || rows.size() <= 0.0) continue;
    if (!(columns.size() * rows.size() <= kMostVisitsPerBox)) return false;
    for (i64 row = i64(rows.first); row <= i64(rows.last); ++row)
      for (i64 column = i64(columns.first); column <= i64(columns.last); ++column)
        if (!visit(bucket_at(job, grid, image, shape, level, column, row))) return false;
  }
  return true;
}

// Reading first spares nearly every thread the atomic.
__device__ inline void raise_to(int& most, int value) {
  if (*static_cast<volatile int*>(&most) < value) atomicMax(&most, value);
}

// Launch: a thread per rank. A box without area overlaps nothing, so it is kept here and stays out of the
// grid.
extern "C" __global__ void __launch_bounds__(kThreads)
    count_buckets(const __grid_constant__ Job job, Scene scene, Grid grid) {
  const Place place = place_in_batch(job.image_count);
  if (place.item >= scene.ranked_counts[place.image]) return;
  const i64 i = place.image * scene.span + place.item;
  const Shape shape = scene.shapes[i];
  const Footprint box = footprint_of(shape.hull);
  if (!box.is_solid()) {
    scene.fates[i] = kKept;
    return;
  }
  raise_to(grid.summary->highest_level, kLevelBias + level_of(box.side()));
  raise_to(grid.summary->negated_lowest_level, kLevelBias - level_of(box.side()));
  grid.places_in_bucket[i] = atomicAdd(&grid.bucket_sizes[home_bucket(job, grid, place.image, shape)], 1);
}

// Launch: a thread per bucket. Gives each bucket a range of `members`, in no particular order.
extern "C" __global__ void __launch_bounds__(kThreads) allot_buckets(Grid grid) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ typename Scan::TempStorage storage;
  __shared__ int block_start;
  const int bucket = blockIdx.x * kThreads + threadIdx.x;
  int offset, total;
  Scan(storage).ExclusiveSum(grid.bucket_sizes[bucket], offset, total);
  if (threadIdx.x == 0) block_start = atomicAdd(&grid.summary->member_count, total);
  __syncthreads();
  grid.bucket_starts[bucket] = block_start + offset;
}

// Launch: a thread per rank. Also adds up what a round would cost.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    fill_buckets(const __grid_constant__ Job job, Scene scene, Grid grid) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const Place place = place_in_batch(job.image_count);
  const i64 i = place.image * scene.span + place.item;
  int visits = 0;
  if (place.item < scene.span && scene.fates[i] == kOpen) {
    const Shape shape = scene.shapes[i];
    grid.members[grid.bucket_starts[home_bucket(job, grid, place.image, shape)] + grid.places_in_bucket[i]] =
        int(i);
    const bool affordable = for_each_bucket(job, grid, place.image, shape, [&](int bucket) {
      visits += 1 + min(grid.bucket_sizes[bucket], kMostVisitsPerBox);
      return visits <= kMostVisitsPerBox;
    });
    if (!affordable) raise_to(grid.summary->too_crowded, 1);
  }
  visits = Reduce(storage).Sum(visits);
  if (threadIdx.x == 0) atomicAdd(&grid.summary->visit_count, u64(visits));
}

struct Threats {
  bool from_kept = false, from_open = false;
};

// One lane's share of the better neighbours of the box at position `i` of the scene.
__device__ inline Threats find_threats(const Job& job, const Scene& scene, const Grid& grid, int image,
                                       i64 i) {
  const volatile u8* fates = scene.fates;  // Other blocks are settling these as we read.
  const Shape shape = scene.shapes[i];
  Threats threats;
  for_each_bucket(job, grid, image, shape, [&](int bucket) {
    const int* members = grid.members + grid.bucket_starts[bucket];
    const int size = grid.bucket_sizes[bucket];
    for (int k = threadIdx.x % kLanesPerBox; k < size; k += kLanesPerBox) {
      const int other = members[k];
      if (other >= i || other < image * scene.span) continue;
      const u8 fate = fates[other];
      if (fate == kDropped || (fate == kOpen && threats.from_open)) continue;
      if (suppresses(job, scene.shapes[other], shape))
        (fate == kKept ? threats.from_kept : threats.from_open) = true;
    }
    return !threats.from_kept;
  });
  return threats;
}

// Launch: kLanesPerBox threads per rank. Given `open_per_strip`, this is a closing round: it keeps
// nothing, so that afterwards no kept box suppresses an open one, and it counts what stays open.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    settle_by_neighbours(const __grid_constant__ Job job, Scene scene, Grid grid, int* open_per_strip) {
  const Place place = place_in_batch(job.image_count);
  const int rank = place.block * (kThreads / kLanesPerBox) + threadIdx.x / kLanesPerBox;
  const i64 i = place.image * scene.span + rank;
  const GridSummary& summary = *grid.summary;
  const bool worthwhile =
      !summary.too_crowded && summary.visit_count <= u64(summary.member_count) * kMostMeanVisits;
  const bool is_open = rank < scene.span && scene.fates[i] == kOpen;

  Threats threats;
  threats.from_open = !worthwhile;
  if (is_open && worthwhile) threats = find_threats(job, scene, grid, place.image, i);

  const u32 own_lanes = ((1u << kLanesPerBox) - 1) << (lane_id() & -kLanesPerBox);
  const bool suppressed = __ballot_sync(kAllLanes, threats.from_kept) & own_lanes;
  const bool waiting = __ballot_sync(kAllLanes, threats.from_open) & own_lanes;
  if (!is_open || threadIdx.x % kLanesPerBox) return;
  if (suppressed)
    scene.fates[i] = kDropped;
  else if (open_per_strip)
    atomicAdd(&open_per_strip[rank / BOXSIEVE_STRIP], 1);
  else if (!waiting)
    scene.fates[i] = kKept;
}
