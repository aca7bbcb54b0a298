// Rank, within one block: finds the best chunk of an image's keys and sorts it. CPU twin: cpu/rank.h.
#pragma once
#include <cub/block/block_scan.cuh>

#include "../common/keys.h"
#include "threads.cuh"

constexpr int kThreads = BOXSIEVE_WIDE_THREADS;
constexpr int kChunk = 1 << BOXSIEVE_CHUNK_BITS;
constexpr int kKeysPerThread = kChunk / kThreads;

using Scan = cub::BlockScan<int, kThreads>;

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
    for (int k = 0; k < kKeysPerThread; ++k) storage.histogram[k * kThreads + threadIdx.x] = 0;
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

// A step of a bitonic sort orders pairs of keys. The first of a pair is at a position without the bit
// `stride`.
__device__ inline int first_of_pair(int pair, int stride) { return pair + (pair & -stride); }

__device__ inline void order_keys(u64* keys, int first, int second) {
  const u64 better = keys[first], worse = keys[second];
  if (worse < better) keys[first] = worse, keys[second] = better;
}

// The steps from `widest`, which is at most kWarp, down to 1. In them a warp meets only its own keys.
// A merge begins with a step that `mirrors` its two runs.
__device__ inline void order_within_warp(u64* keys, int pair, int widest, bool mirrors) {
#pragma unroll
  for (int stride = kWarp; stride; stride /= 2) {
    if (stride > widest) continue;
    const int first = first_of_pair(pair, stride);
    order_keys(keys, first, mirrors && stride == widest ? first ^ (2 * stride - 1) : first + stride);
    __syncwarp();
  }
}

// Sorts keys[0..count), which are in shared memory, with room up to a multiple of 2 * kWarp. Ends with a
// barrier, and has one before it reads a key.
__device__ inline void sort_keys(u64* keys, int count) {
  const int pair_count = ceil_div(count, 2 * kWarp) * kWarp;
  if (count + int(threadIdx.x) < 2 * pair_count) keys[count + threadIdx.x] = kNoKey;
  __syncthreads();
  BOXSIEVE_ROLLED
  for (int pair = threadIdx.x; pair < pair_count; pair += kThreads) {
#pragma unroll
    for (int run = 1; run <= kWarp; run *= 2) order_within_warp(keys, pair, run, true);
  }
  __syncthreads();
  for (int run = 2 * kWarp; run < count; run *= 2) {
    for (int stride = run, flip = 2 * run - 1; stride > kWarp; flip = stride /= 2) {
      // A pair that ends past `count` is in order already.
      for (int pair = threadIdx.x, first; (first = first_of_pair(pair, stride)) < count; pair += kThreads)
        if ((first ^ flip) < count) order_keys(keys, first, first ^ flip);
      __syncthreads();
    }
    BOXSIEVE_ROLLED
    for (int pair = threadIdx.x; pair < pair_count; pair += kThreads)
      order_within_warp(keys, pair, kWarp, false);
    __syncthreads();
  }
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
