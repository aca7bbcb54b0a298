// The full ranking of large images: sorted chunks, then merges of several sorted runs at a time.
#include "rank.cuh"

// Launch: per image, one block for every kChunk of `span`, which no valid count exceeds.
// Also sets how many of the ranked candidates enter suppression.
extern "C" __global__ void __launch_bounds__(kThreads)
    sort_chunks(const __grid_constant__ Job job, const u64* keys, const Tally* tallies, int span, u64* runs,
                int* ranked_counts) {
  __shared__ u64 chunk[kChunk];
  __shared__ typename ChunkSort::TempStorage storage;
  const Place place = place_in_batch(job.image_count);
  const int valid_count = tallies[place.image].valid_count, first = place.block * kChunk;
  if (place.item == 0) ranked_counts[place.image] = min(valid_count, job.max_candidates);
  const int count = min(kChunk, valid_count - first);
  if (count <= 0) return;

  for (int i = threadIdx.x; i < count; i += kThreads)
    chunk[i] = keys[i64(place.image) * job.capacity + first + i];
  __syncthreads();
  sort_chunk(chunk, count, storage);
  for (int i = threadIdx.x; i < count; i += kThreads) runs[i64(place.image) * span + first + i] = chunk[i];
}

constexpr int kWays = 8;  // As in scenes.py.

// Launch: a thread per key. Merges each kWays runs of `run_length`, a power of two. Keys are distinct, so a
// key's place is the number of better keys in them all. The searches go in step, so that their loads overlap.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS)
    merge_runs(int image_count, const Tally* tallies, int span, i64 run_length, const u64* runs,
               u64* merged) {
  const Place place = place_in_batch(image_count);
  const int count = tallies[place.image].valid_count;
  if (place.item >= count) return;
  const u64 key = runs[i64(place.image) * span + place.item];
  const i64 start = place.item & -(kWays * run_length);
  runs += i64(place.image) * span + start;

  int lengths[kWays], better[kWays];
#pragma unroll
  for (int way = 0; way < kWays; ++way)
    lengths[way] = int(max(min(run_length, count - start - way * run_length), i64(0))), better[way] = 0;
  for (u32 step = u32(run_length); step; step /= 2) {
#pragma unroll
    for (int way = 0; way < kWays; ++way) {
      const u32 probe = better[way] + step;
      const u64 other = probe <= u32(lengths[way]) ? runs[way * run_length + probe - 1] : kNoKey;
      if (other < key) better[way] = int(probe);
    }
  }
  int rank = 0;
#pragma unroll
  for (int way = 0; way < kWays; ++way) rank += better[way];
  merged[i64(place.image) * span + start + rank] = key;
}
