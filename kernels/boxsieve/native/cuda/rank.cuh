// Rank, within one block: finds the best chunk of an image's keys and sorts it. CPU twin: cpu/rank.h.
#pragma once
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_scan.cuh>

#include "../common/keys.h"
#include "threads.cuh"

constexpr int kThreads = BOXSIEVE_WIDE_THREADS;
constexpr int kChunk = 1 << BOXSIEVE_CHUNK_BITS;
constexpr int kKeysPerThread = kChunk / kThreads;

using Scan = cub::BlockScan<int, kThreads>;
using ChunkSort = cub::BlockMergeSort<u64, kThreads, kKeysPerThread>;

struct RadixStorage {
  typename Scan::TempStorage scan;
  int histogram[kChunk];
  int full_bin, before_full_bin;
};

// Radix select. Returns a bound such that `least` to `most` of the keys lie in [floor, bound).
// More than `most` keys must be at or above `floor`. Ends with a barrier.
__device__ inline u64 find_bound(const u64* keys, int count, u64 floor, int least, int most,
                                 RadixStorage& storage) {
  u64 bound = 0;
  int taken = 0;
  for (int shift = 64 - BOXSIEVE_CHUNK_BITS; taken < least; shift = max(shift - BOXSIEVE_CHUNK_BITS, 0)) {
    for (int bin = threadIdx.x; bin < kChunk; bin += kThreads) storage.histogram[bin] = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const u64 key = keys[i], bin = (key - bound) >> shift;
      if (key >= floor && key >= bound && bin < kChunk) atomicAdd(&storage.histogram[bin], 1);
    }
    __syncthreads();

    const int* bins = storage.histogram + threadIdx.x * kKeysPerThread;
    int own = 0, before;
    for (int k = 0; k < kKeysPerThread; ++k) own += bins[k];
    Scan(storage.scan).ExclusiveSum(own, before);
    before += taken;
    for (int k = 0; k < kKeysPerThread; before += bins[k++]) {
      if (before <= most && before + bins[k] > most) {
        storage.full_bin = threadIdx.x * kKeysPerThread + k;
        storage.before_full_bin = before;
      }
    }
    __syncthreads();  // Exactly one thread found the bin that overflows.
    taken = storage.before_full_bin;
    bound += u64(storage.full_bin) << shift;
  }
  __syncthreads();
  return bound;
}

// Sorts chunk[0..count), which is in shared memory and complete. Ends with a barrier.
__device__ inline void sort_chunk(u64* chunk, int count, typename ChunkSort::TempStorage& storage) {
  if (count <= kThreads) {
    // A frame's usual few candidates: counting the better keys needs none of the merge's barriers.
    const bool active = int(threadIdx.x) < count;
    const u64 key = active ? chunk[threadIdx.x] : kNoKey;
    int rank = 0;
    if (active)
      for (int i = 0; i < count; ++i) rank += chunk[i] < key;
    __syncthreads();
    if (active) chunk[rank] = key;
  } else {
    const int first = threadIdx.x * kKeysPerThread;
    u64 own[kKeysPerThread];
    for (int k = 0; k < kKeysPerThread; ++k) own[k] = first + k < count ? chunk[first + k] : kNoKey;
    ChunkSort(storage).Sort(own, KeyOrder());
    for (int k = 0; k < kKeysPerThread; ++k) chunk[first + k] = own[k];
  }
  __syncthreads();
}

// Compacts keys[0..count) in place to those that `stays` accepts, and returns how many. Ends with a barrier.
template <class Predicate>
__device__ inline int retain_keys(u64* keys, int count, typename Scan::TempStorage& storage,
                                  Predicate stays) {
  int retained = 0;
  for (int first = 0; first < count; first += kThreads) {
    const int i = first + threadIdx.x;
    const u64 key = i < count ? keys[i] : kNoKey;
    const int stay = i < count && stays(key);
    __syncthreads();  // Every key of this round is read, and the last round's scan is over.
    int offset, total;
    Scan(storage).ExclusiveSum(stay, offset, total);
    if (stay) keys[retained + offset] = key;
    retained += total;
  }
  __syncthreads();
  return retained;
}
