// The full ranking of large images: sorted runs, then merges of several runs at a time.
#include "rank.cuh"

constexpr int kFirstRun = 2 * kThreads;  // As in scenes.py.

// Launch: per image, one block for every kFirstRun of `span`, which no valid count exceeds.
// Also sets how many of the ranked candidates enter suppression.
extern "C" __global__ void __launch_bounds__(kThreads)
    sort_runs(const __grid_constant__ Job job, const u64* keys, const Tally* tallies, int span, u64* runs,
              int* ranked_counts) {
  __shared__ u64 run[kFirstRun];
  const Place place = place_in_batch(job.image_count);
  const int valid_count = tallies[place.image].valid_count, first = place.block * kFirstRun;
  if (place.item == 0) ranked_counts[place.image] = min(valid_count, job.max_candidates);
  const int count = min(kFirstRun, valid_count - first);
  if (count <= 0) return;

  keys += i64(place.image) * job.capacity + first;
  runs += i64(place.image) * span + first;
  BOXSIEVE_ROLLED
  for (int i = threadIdx.x; i < count; i += kThreads) run[i] = keys[i];
  sort_keys(run, count);
  BOXSIEVE_ROLLED
  for (int i = threadIdx.x; i < count; i += kThreads) runs[i] = run[i];
}

constexpr int kLanesPerKey = BOXSIEVE_MERGE_LANES;
constexpr int kRunsPerLane = 8;  // As in scenes.py.

// How many keys are better than `key` in kRunsPerLane sorted runs from position `first`. There are no keys
// past `last`. The searches go in step and every load is made, so that no load waits for a branch or for
// another.
__device__ inline u32 count_better(const u64* runs, i64 run_length, i64 first, u32 last, u64 key) {
  const auto start_of = [&](int run) { return u32(min(first + run * run_length, i64(last) + 1)); };
  u32 ends[kRunsPerLane];  // Of the keys that are known to be better.
#pragma unroll
  for (int run = 0; run < kRunsPerLane; ++run) ends[run] = start_of(run);
  // The steps halve down to 1, which is taken twice, so that they add up to a whole run.
  for (u32 unknown = u32(run_length); unknown; unknown /= 2) {
    const u32 step = (unknown + 1) / 2;
    u64 probed[kRunsPerLane];
#pragma unroll
    for (int run = 0; run < kRunsPerLane; ++run) probed[run] = runs[min(ends[run] + (step - 1), last)];
#pragma unroll
    for (int run = 0; run < kRunsPerLane; ++run) ends[run] += probed[run] < key ? step : 0;
  }
  u32 better = 0;
#pragma unroll
  for (int run = 0; run < kRunsPerLane; ++run) better += min(ends[run], last + 1) - start_of(run);
  return better;
}

// Launch: kLanesPerKey threads for each key. Merges each kLanesPerKey * kRunsPerLane runs of `run_length`, a
// power of two. Keys are distinct, so a key's place is the number of better keys in them all.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 1)
    merge_runs(int image_count, const Tally* tallies, int span, i64 run_length, const u64* runs,
               u64* merged) {
  const Place place = place_in_batch(image_count);
  const int count = tallies[place.image].valid_count, lane = threadIdx.x % kLanesPerKey;
  const int first = place.block * (BOXSIEVE_THREADS / kLanesPerKey);
  if (first >= count) return;
  const int own = first + threadIdx.x / kLanesPerKey;
  runs += i64(place.image) * span;
  const u64 key = runs[min(own, count - 1)];
  const i64 start = own & -(kLanesPerKey * kRunsPerLane * run_length);
  u32 rank = count_better(runs, run_length, start + lane * kRunsPerLane * run_length, count - 1, key);
  for (int step = kLanesPerKey / 2; step; step /= 2) rank += __shfl_xor_sync(kAllLanes, rank, step);
  if (lane == 0 && own < count) merged[i64(place.image) * span + start + rank] = key;
}
