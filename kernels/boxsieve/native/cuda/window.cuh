// The best candidates of each frame, which many blocks rank and relate so that one block can settle them
// without testing a pair.
#pragma once
#include "rank.cuh"
#include "shape.cuh"

// The window holds an image's `count` keys below `bound`.
struct WindowExtent {
  u64 bound;
  i64 count;
};

// The candidates of one tile of 32 ranks that would suppress a later one, if they were kept.
struct alignas(8) Suppressors {
  u32 lanes;
  int tile;
};

// The arrays have `size` entries an image, in rank order. `size` is at most kChunk, and 0 for no window.
struct Window {
  WindowExtent* extents;
  u64* keys;
  Shape* shapes;
  int* suppressor_counts;
  Suppressors* suppressors;  // Each rank has room for every tile, but lists only those that hold one.
  i64 size;

  __device__ Suppressors* suppressors_of(i64 i) const { return suppressors + i * ceil_div(int(size), kWarp); }
};

// Launch: a power of two of blocks per image. Each finds the same best keys, and ranks its own share of
// them by counting the better ones.
__device__ inline void rank_best(const Job& job, const u64* keys, const Tally* tallies,
                                 const Window& window) {
  __shared__ RadixStorage radix;
  __shared__ u64 best[kChunk];
  __shared__ u16 own_slots[kChunk], own_ranks[kChunk];
  __shared__ int best_count, own_count;
  const Place place = place_in_batch(job.image_count);
  const int valid_count = tallies[place.image].valid_count, size = int(window.size);
  keys += i64(place.image) * job.capacity;

  const int least = size == job.max_candidates ? size : size - size / 8;
  const u64 bound = valid_count > size ? find_bound(keys, valid_count, 0, least, size, radix) : kNoKey;
  if (threadIdx.x == 0) best_count = own_count = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < valid_count; i += kThreads) {
    const u64 key = keys[i];
    if (key >= bound) continue;
    const int slot = atomicAdd(&best_count, 1);
    best[slot] = key;
    if ((i & (place.block_count - 1)) == place.block) own_slots[atomicAdd(&own_count, 1)] = u16(slot);
  }
  __syncthreads();
  if (place.item == 0) window.extents[place.image] = {bound, best_count};

  for (int own = threadIdx.x / kWarp; own < own_count; own += kThreads / kWarp) {
    const u64 key = best[own_slots[own]];
    int rank = 0;
    for (int i = lane_id(); i < best_count; i += kWarp) rank += best[i] < key;
    rank = sum_over_warp(rank);
    if (lane_id() == 0) own_ranks[own] = u16(rank);
  }
  __syncthreads();

  for (int own = threadIdx.x; own < own_count; own += kThreads) {
    const i64 i = place.image * window.size + own_ranks[own];
    const u64 key = best[own_slots[own]];
    window.keys[i] = key;
    window.shapes[i] = shape_of(job, place.image, key);
  }
}

constexpr int kTilesInFlight = BOXSIEVE_ROTATED ? 1 : 4;

// A whole warp tests one candidate against every better one. Returns how many suppressors it listed.
__device__ inline int list_suppressors(const Job& job, const Shape* shapes, int rank,
                                       Suppressors* suppressors) {
  const Shape candidate = shapes[rank];
  int count = 0;
  for (int first = 0; first < rank; first += kTilesInFlight * kWarp) {
    Shape others[kTilesInFlight];
#pragma unroll
    for (int k = 0; k < kTilesInFlight; ++k) others[k] = shapes[min(first + k * kWarp + lane_id(), rank)];
#pragma unroll
    for (int k = 0; k < kTilesInFlight; ++k) {
      const bool is_better = first + k * kWarp + lane_id() < rank;
      const u32 lanes = __ballot_sync(kAllLanes, is_better && suppresses(job, others[k], candidate));
      if (lanes && lane_id() == 0) suppressors[count] = {lanes, first / kWarp + k};
      count += lanes != 0;
    }
  }
  return count;
}

// Launch: any number of blocks per image. A block's warps take ranks far apart, since later ones cost more.
__device__ inline void relate_best(const Job& job, const Window& window) {
  const Place place = place_in_batch(job.image_count);
  const i64 first = place.image * window.size;
  const int count = int(window.extents[place.image].count);
  for (int rank = threadIdx.x / kWarp * place.block_count + place.block; rank < count;
       rank += BOXSIEVE_THREADS / kWarp * place.block_count) {
    const int suppressor_count =
        list_suppressors(job, window.shapes + first, rank, window.suppressors_of(first + rank));
    if (lane_id() == 0) window.suppressor_counts[first + rank] = suppressor_count;
  }
}
