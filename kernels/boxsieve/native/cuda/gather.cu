// Gather as a launch of its own, for results whose width is known only after suppression.
#include "gather.cuh"

// Launch: any number of blocks per image. `keys` and `picks` (or null) have `span` entries an image.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    gather_results(const __grid_constant__ Job job, Tally* tallies, int span, const u64* keys,
                   const int* picks, const int* kept_counts) {
  const Place place = place_in_batch(job.image_count);
  const i64 first = i64(place.image) * span;
  const Survivors kept = {keys + first, picks ? picks + first : nullptr,
                          min(kept_counts[place.image], job.max_detections)};
  gather(job, place.image, kept, tallies[place.image], place.item, place.block_count * BOXSIEVE_THREADS);
}

// The photo table of 32 images.
struct Words {
  u32 values[192];
};

// Launch: one block, with a thread for each word in use.
extern "C" __global__ void write_words(const __grid_constant__ Words words, u32* target) {
  target[threadIdx.x] = words.values[threadIdx.x];
}
