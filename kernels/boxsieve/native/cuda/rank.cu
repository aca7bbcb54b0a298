// The full ranking of large images: sorted chunks, then merges that double the sorted runs.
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

// Launch: a thread per key. Keys are distinct, so a key's place in a merged pair of runs is its place in
// its own run plus the number of better keys in the other.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS)
    merge_runs(int image_count, const Tally* tallies, int span, int run_length, const u64* runs,
               u64* merged) {
  const Place place = place_in_batch(image_count);
  const int count = tallies[place.image].valid_count;
  if (place.item >= count) return;
  runs += i64(place.image) * span;

  const u64 key = runs[place.item];
  const int own_start = place.item & -run_length, other_start = own_start ^ run_length;
  int low = 0, high = min(run_length, count - other_start);
  while (low < high) {
    const int middle = (low + high) / 2;
    if (runs[other_start + middle] < key)
      low = middle + 1;
    else
      high = middle;
  }
  merged[i64(place.image) * span + min(own_start, other_start) + (place.item - own_start) + low] = key;
}
