// Soft-NMS: picks the best candidate, decays its rivals' scores, and repeats. CPU twin: cpu/soft.h.
#include <cub/block/block_reduce.cuh>

#include "../common/soft.h"
#include "scene.cuh"

constexpr int kThreads = BOXSIEVE_WIDE_THREADS;

// Launch: one block per image. Thread t owns ranks t, t + kThreads, ... and rewrites their keys.
// Makes the picks from `first_pick` up to `end_pick`. An image that has that many goes on in the next launch.
extern "C" __global__ void __launch_bounds__(kThreads)
    suppress_softly(const __grid_constant__ Job job, Scene scene, Tally* tallies, int first_pick,
                    int end_pick, u64* kept_keys, int* kept_counts) {
  using Reduce = cub::BlockReduce<u64, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ u64 best_key;
  __shared__ Shape picked;
  const int image = blockIdx.x;
  const i64 first = image * scene.span, end = first + (job.max_per_class ? scene.ranked_counts[image] : 0);

  if (first_pick && kept_counts[image] < first_pick) return;
  if (first_pick && threadIdx.x == 0) picked = shape_of(job, image, kept_keys[first + first_pick - 1]);
  __syncthreads();  // `picked` is set, and every thread has read the count.

  int kept_count = first_pick;
  for (; kept_count < end_pick; ++kept_count) {
    u64 own_key = kNoKey;
    i64 own_best = 0;
    for (i64 i = first + threadIdx.x; i < end; i += kThreads) {
      u64 key = scene.keys[i];
      if (key != kNoKey && kept_count)
        scene.keys[i] = key = key_after(job, picked, scene.shapes[i], key, scene.class_counts[i]);
      if (key < own_key) {
        own_key = key;
        own_best = i;
      }
    }
    const u64 block_key = Reduce(storage).Reduce(own_key, BetterKey());
    if (threadIdx.x == 0) best_key = block_key;
    __syncthreads();  // best_key is set, and nobody still reads `picked`.
    if (best_key == kNoKey || kept_count == job.max_detections) break;
    if (own_key == best_key) {
      picked = scene.shapes[own_best];
      kept_keys[first + kept_count] = own_key;
      scene.keys[own_best] = kNoKey;
    }
    __syncthreads();  // `picked` is set, and nobody still reads best_key.
  }

  if (threadIdx.x != 0) return;
  kept_counts[image] = kept_count;
  if (kept_count == end_pick) return;
  // Gather reports truncation unless the last kept key is the worst, and ranks have changed since select.
  const u64 last_key = kept_count ? kept_keys[first + kept_count - 1] : kNoKey;
  tallies[image].worst_key = best_key == kNoKey ? last_key : best_key;
}
