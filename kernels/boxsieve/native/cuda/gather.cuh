// Gather, shared among threads.
#pragma once
#include "../common/gather.h"
#include "threads.cuh"

// The kept keys in rank order: keys[i], or keys[picks[i]] where there are picks.
struct Survivors {
  const u64* keys;
  const int* picks;
  int count;

  __device__ u64 operator[](i64 i) const { return keys[picks ? picks[i] : i]; }
};

// Called by `thread_count` threads, numbered by `thread`. The last, which is the likeliest to be idle, writes
// the counts and clears the tally.
__device__ inline void gather(const Job& job, int image, const Survivors& kept, Tally& tally, int thread,
                              int thread_count) {
  const i64 width = job.results.width, first_slot = image * width;
  const auto key_at = [&](i64 i) { return i < kept.count ? kept[i] : kNoKey; };
  for (i64 i = thread; i < width; i += thread_count) gather_detection(job, image, key_at(i), first_slot + i);
  const int channels = job.extras.column_count;
  for (i64 i = thread; i < width * channels; i += thread_count)
    gather_extra(job, image, key_at(i / channels), first_slot + i / channels, int(i % channels));
  if (thread != thread_count - 1) return;
  const u64 last_key = kept.count ? kept[kept.count - 1] : kNoKey;
  gather_counts(job, image, kept, kept.count, tally, tally.valid_count && last_key != tally.worst_key);
  tally = {};
}
