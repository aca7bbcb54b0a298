// Suppresses and gathers an image that keeps few enough boxes for one block: first its window, and then, if
// the limit is not reached, the other candidates a chunk at a time.
#pragma once
#include "gather.cuh"
#include "tiles.cuh"
#include "window.cuh"

// A chunk that keeps fewer than one candidate in this many is a sign of piles or of full classes.
constexpr int kPoorYield = 32;

// A bit for each rank of the window.
struct WindowFates {
  u32 kept[kChunk / kWarp], open[kChunk / kWarp];
};

struct FrameStorage {
  u64 chunk[kChunk];
  int chunk_size;
  union {
    RadixStorage radix;
    Stage stage;
    WindowFates fates;
  };
};

// Settles kThreads ranks, a thread each, given the fates of all better ones. A round settles whatever no
// longer hangs on an open candidate of an earlier tile, and so at least the first open tile. Ends with a
// barrier.
__device__ inline void settle_ranks(int rank, bool is_open, const Suppressors* suppressors,
                                    int suppressor_count, WindowFates& fates) {
  const int tile = rank / kWarp;
  u32 kept = 0, open = __ballot_sync(kAllLanes, is_open);
  for (;;) {
    if (lane_id() == 0) fates.kept[tile] = kept, fates.open[tile] = open;
    if (!__syncthreads_or(open)) return;
    if (open) {
      u32 from_kept = 0, from_open = 0, from_own_tile = 0;
#pragma unroll 4
      for (int k = 0; k < (is_open ? suppressor_count : 0); ++k) {
        const Suppressors listed = suppressors[k];
        from_kept |= listed.lanes & fates.kept[listed.tile];
        if (listed.tile == tile)
          from_own_tile = listed.lanes;
        else
          from_open |= listed.lanes & fates.open[listed.tile];
      }
      for (u32 newly_kept = 1; newly_kept; kept |= newly_kept) {
        is_open = is_open && !from_kept && !(from_own_tile & kept) && !(kept >> lane_id() & 1);
        open = __ballot_sync(kAllLanes, is_open);
        newly_kept = __ballot_sync(kAllLanes, is_open && !from_open && !(from_own_tile & open));
      }
    }
    __syncthreads();  // Every thread has read this round's fates.
  }
}

// Lists the survivors among the window's `count` candidates, up to max_detections, and returns how many.
// Ends with a barrier.
__device__ inline int settle_window(const Job& job, const Window& window, int image, int count, Shape* kept,
                                    u64* kept_keys, WindowFates& fates) {
  int kept_count = 0;
  for (int first = 0; first < count && kept_count < job.max_detections; first += kThreads) {
    const int rank = first + threadIdx.x;
    const i64 i = image * window.size + min(rank, count - 1);
    const int suppressor_count = job.method == Method::NONE ? 0 : window.suppressor_counts[i];
    settle_ranks(rank, rank < count, window.suppressors_of(i), suppressor_count, fates);

    const int tile = first / kWarp + lane_id(), own_tile = rank / kWarp;
    const int in_tile = lane_id() < kThreads / kWarp ? __popc(fates.kept[tile]) : 0;
    const u32 survivors = fates.kept[own_tile];
    const int position =
        kept_count + sum_over_warp(tile < own_tile ? in_tile : 0) + __popc(survivors & lanes_below());
    if ((survivors >> lane_id() & 1) && position < job.max_detections) {
      kept_keys[position] = window.keys[i];
      kept[position] = window.shapes[i];
    }
    kept_count += sum_over_warp(in_tile);
  }
  __syncthreads();
  return min(kept_count, job.max_detections);
}

// The keys of an image that are still to be ranked: the `left` of keys[0..stored) at or above `floor`.
struct Backlog {
  u64* keys;
  int stored, left;
  u64 floor;
};

// Moves the backlog's best keys, at least half a chunk if there are as many, to storage.chunk in rank order.
__device__ inline int rank_next_chunk(Backlog& backlog, FrameStorage& storage) {
  const u64 bound = backlog.left > kChunk ? find_bound(backlog.keys, backlog.stored, backlog.floor,
                                                       kChunk / 2, kChunk, storage.radix)
                                          : kNoKey;
  if (threadIdx.x == 0) storage.chunk_size = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < backlog.stored; i += kThreads) {
    const u64 key = backlog.keys[i];
    if (key >= backlog.floor && key < bound) storage.chunk[atomicAdd(&storage.chunk_size, 1)] = key;
  }
  __syncthreads();
  const int size = storage.chunk_size;
  sort_keys(storage.chunk, size);
  backlog.floor = bound;
  backlog.left -= size;
  return size;
}

// Cuts the backlog down to what is left of the image's `count` best candidates.
__device__ inline void keep_best_candidates(Backlog& backlog, int count, FrameStorage& storage) {
  const u64 bound = find_bound(backlog.keys, backlog.stored, 0, count, count, storage.radix);
  backlog.left -= backlog.stored - count;
  backlog.stored =
      retain_keys(backlog.keys, backlog.stored, storage.radix.scan, [&](u64 key) { return key < bound; });
}

// Drops from the backlog, unranked, what kept[first..end) already rules out. Without this, a pile of n
// boxes would be ranked chunk by chunk at a cost of n squared.
__device__ inline void sweep_backlog(const Job& job, int image, Backlog& backlog, const Shape* kept,
                                     int first, int end, FrameStorage& storage) {
  const u64 floor = backlog.floor;
  backlog.left = backlog.stored = retain_keys(backlog.keys, backlog.stored, storage.radix.scan, [&](u64 key) {
    if (key < floor) return false;
    const Shape candidate = shape_of(job, image, key);
    int classmates = 0;
    for (int i = has_class_limit(job) ? 0 : first; i < end; ++i) {
      if (i >= first && suppresses(job, kept[i], candidate)) return false;
      classmates += kept[i].label == candidate.label;
    }
    return classmates < job.max_per_class;
  });
}

__device__ inline int suppress_chunk(const Job& job, int image, int size, Shape* kept, u64* kept_keys,
                                     int kept_count, FrameStorage& storage) {
  for (int first = 0; first < size && kept_count < job.max_detections; first += kStaged) {
    const int count = min(kStaged, size - first);
    const u64* keys = storage.chunk + first;
    if (int(threadIdx.x) < count) {
      storage.stage.shapes[threadIdx.x] = shape_of(job, image, keys[threadIdx.x]);
      storage.stage.class_counts[threadIdx.x] = 0;
    }
    kept_count = suppress_staged(job, storage.stage, count, kept, 0, kept_count,
                                 [&](int staged, int position) { kept_keys[position] = keys[staged]; });
  }
  return kept_count;
}

// Launch: one block per image. Consumes keys[image][0..capacity), and fills kept and kept_keys
// [image][0..span). Gathers too if the results are allocated; otherwise leaves kept_counts for the host.
__device__ inline void sieve_image(const Job& job, u64* keys, Tally* tallies, const Window& window, int span,
                                   Shape* kept, u64* kept_keys, int* kept_counts) {
  __shared__ FrameStorage storage;
  const int image = blockIdx.x, valid_count = tallies[image].valid_count;
  kept += i64(image) * span;
  kept_keys += i64(image) * span;

  const WindowExtent extent = window.size ? window.extents[image] : WindowExtent{0, 0};
  const int settled = int(extent.count);
  int kept_count = settle_window(job, window, image, settled, kept, kept_keys, storage.fates);

  const bool is_done = settled == job.max_candidates || kept_count == job.max_detections;
  Backlog backlog = {keys + i64(image) * job.capacity, valid_count, is_done ? 0 : valid_count - settled,
                     extent.bound};
  if (!is_done && valid_count > job.max_candidates)
    keep_best_candidates(backlog, job.max_candidates, storage);

  int swept_count = 0;
  while (backlog.left && kept_count < job.max_detections) {
    const int size = rank_next_chunk(backlog, storage), kept_before = kept_count;
    kept_count = suppress_chunk(job, image, size, kept, kept_keys, kept_count, storage);
    const bool poor_yield = (kept_count - kept_before) * kPoorYield < size;
    if (poor_yield && backlog.left > kChunk && kept_count < job.max_detections) {
      sweep_backlog(job, image, backlog, kept, swept_count, kept_count, storage);
      swept_count = kept_count;
    }
  }

  __syncthreads();  // Every thread has read the tally that gather clears.
  if (job.results.address)
    gather(job, image, {kept_keys, nullptr, kept_count}, tallies[image], threadIdx.x, kThreads);
  else if (threadIdx.x == 0)
    kept_counts[image] = kept_count;
}
