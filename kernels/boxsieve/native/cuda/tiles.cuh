// Greedy suppression of a stage of ranked candidates within one block. The block tests them against the
// kept boxes and against each other; one warp then resolves them by bit masks, a tile of 32 at a time.
// CPU twin: cpu/greedy.h.
#pragma once
#include "rank.cuh"
#include "shape.cuh"

constexpr int kTesters = 2;  // Threads that share a candidate's tests against the kept boxes.
constexpr int kStaged = kThreads / kTesters;
constexpr int kTiles = kStaged / kWarp;
constexpr int kTilePairs = kTiles * (kTiles + 1) / 2;
constexpr int kKeptAtOnce = kStaged / 2;

// For a tile and an earlier or the same tile, and each candidate of the first: a bit for each of the second.
struct PairMasks {
  u32 suppressors[kWarp], classmates[kWarp];
};

struct Stage {
  Shape shapes[kStaged];
  int class_counts[kStaged];  // Kept boxes of the candidate's class, where a limit needs to know.
  u32 dropped[kTiles], survivors[kTiles];
  union {
    Shape kept[kKeptAtOnce];
    PairMasks pairs[kTilePairs];
  };
};

__device__ inline int pair_index(int tile, int earlier) { return tile * (tile + 1) / 2 + earlier; }

// Sets `dropped` and adds to `class_counts`, by kept[first..end).
__device__ inline void test_against_kept(const Job& job, Stage& stage, int count, const Shape* kept,
                                         int first, int end) {
  const int own = threadIdx.x % kStaged;
  const Shape candidate = stage.shapes[min(own, count - 1)];
  bool dropped = own >= count;
  int classmates = 0;
  for (; first < end; first += kKeptAtOnce) {
    const int size = min(kKeptAtOnce, end - first);
    if (int(threadIdx.x) < size) stage.kept[threadIdx.x] = kept[first + threadIdx.x];
    __syncthreads();  // These kept boxes are in shared memory.
    for (int i = threadIdx.x / kStaged; i < size && !dropped; i += kTesters) {
      classmates += stage.kept[i].label == candidate.label;
      dropped = suppresses(job, stage.kept[i], candidate);
    }
    __syncthreads();  // Nobody reads them any more.
  }
  const u32 dropped_lanes = __ballot_sync(kAllLanes, dropped);
  if (lane_id() == 0) atomicOr(&stage.dropped[own / kWarp], dropped_lanes);
  if (has_class_limit(job) && !dropped) atomicAdd(&stage.class_counts[own], classmates);
}

// A warp per pair of tiles, a lane per candidate of the later one.
__device__ inline void relate_tiles(const Job& job, Stage& stage, int tile_count) {
  for (int pair = threadIdx.x / kWarp, tile = 0; pair < pair_index(tile_count, 0); pair += kThreads / kWarp) {
    while (pair >= pair_index(tile + 1, 0)) ++tile;
    if (stage.dropped[tile] >> lane_id() & 1) continue;
    const int earlier = pair - pair_index(tile, 0);
    const Shape candidate = stage.shapes[tile * kWarp + lane_id()];
    u32 suppressors = 0, classmates = 0;
    for (u32 open = ~stage.dropped[earlier] & (earlier == tile ? lanes_below() : kAllLanes); open;
         open &= open - 1) {
      const int lane = __ffs(open) - 1;
      const Shape& other = stage.shapes[earlier * kWarp + lane];
      classmates |= u32(other.label == candidate.label) << lane;
      suppressors |= u32(suppresses(job, other, candidate)) << lane;
    }
    stage.pairs[pair].suppressors[lane_id()] = suppressors;
    stage.pairs[pair].classmates[lane_id()] = has_class_limit(job) ? classmates : 0;
  }
}

// One warp, a lane per candidate, returns the mask of a tile's survivors. Each round settles every candidate
// whose fate no longer depends on an open one, and the first open one never does.
__device__ inline u32 resolve_tile(const Job& job, const Stage& stage, int tile) {
  const int lane = lane_id();
  const PairMasks* pairs = stage.pairs + pair_index(tile, 0);
  bool is_open = !(stage.dropped[tile] >> lane & 1);
  int class_count = 0;
  u32 suppressors = 0, classmates = 0;
  if (is_open) {
    class_count = stage.class_counts[tile * kWarp + lane];
    BOXSIEVE_ROLLED
    for (int earlier = 0; earlier < tile; ++earlier) {
      is_open &= !(pairs[earlier].suppressors[lane] & stage.survivors[earlier]);
      class_count += __popc(pairs[earlier].classmates[lane] & stage.survivors[earlier]);
    }
    suppressors = pairs[tile].suppressors[lane];
    classmates = pairs[tile].classmates[lane];
  }
  const auto survives = [&](u32 rivals) {
    return !(suppressors & rivals) && class_count + __popc(classmates & rivals) < job.max_per_class;
  };
  u32 kept = 0;
  while (const u32 open = __ballot_sync(kAllLanes, is_open)) {
    const bool is_kept = is_open && survives(kept | open);
    kept |= __ballot_sync(kAllLanes, is_kept);
    is_open = is_open && !is_kept && survives(kept);
  }
  return kept;
}

// Suppresses stage.shapes[0..count) against kept[first_kept..kept_count) and each other, appends the
// survivors up to max_detections, and returns the new kept count. Calls on_kept(staged, position) for each.
// The caller fills shapes and class_counts, for at least one candidate. Ends with a barrier.
template <class OnKept>
__device__ inline int suppress_staged(const Job& job, Stage& stage, int count, Shape* kept, int first_kept,
                                      int kept_count, OnKept on_kept) {
  const int tile_count = ceil_div(count, kWarp), own_tile = threadIdx.x / kWarp;
  if (threadIdx.x < kTiles) stage.dropped[threadIdx.x] = 0;
  __syncthreads();
  test_against_kept(job, stage, count, kept, first_kept, kept_count);
  __syncthreads();
  relate_tiles(job, stage, tile_count);
  __syncthreads();
  if (own_tile == 0) {
    BOXSIEVE_ROLLED
    for (int tile = 0; tile < tile_count; ++tile) {
      const u32 survivors = resolve_tile(job, stage, tile);
      if (lane_id() == 0) stage.survivors[tile] = survivors;
      __syncwarp();
    }
  }
  __syncthreads();

  BOXSIEVE_ROLLED
  for (int tile = 0; tile < tile_count; kept_count += __popc(stage.survivors[tile++])) {
    const u32 survivors = stage.survivors[tile];
    const int position = kept_count + __popc(survivors & lanes_below());
    if (tile == own_tile && (survivors >> lane_id() & 1) && position < job.max_detections) {
      kept[position] = stage.shapes[threadIdx.x];
      on_kept(threadIdx.x, position);
    }
  }
  __syncthreads();  // The kept list has grown, and the stage is free.
  return min(kept_count, job.max_detections);
}
