// A frame's launches again, for plain jobs alone. running/cuda/plain.py says which those are, and writes
// `as_plain`. It returns the same job, but shows the compiler which values its fields can have, so that the
// code for all other values goes.
#define BOXSIEVE_NO_GRIDS
#include "frames.cuh"
#include "select.cuh"

__device__ inline Job as_plain(Job job);

extern "C" __global__ void __launch_bounds__(kSelectThreads, select_blocks(1024))
    select_candidates_plain(const __grid_constant__ Job job, int slice_bits, int columns_adjacent, u64* keys,
                            Tally* tallies) {
  select_rows(as_plain(job), slice_bits, columns_adjacent, keys, tallies);
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    rank_window_plain(const __grid_constant__ Job job, const u64* keys, const Tally* tallies, Window window) {
  rank_best(as_plain(job), keys, tallies, window);
}

extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    relate_window_plain(const __grid_constant__ Job job, Window window) {
  relate_best(as_plain(job), window);
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    sieve_frame_plain(const __grid_constant__ Job job, u64* keys, Tally* tallies, Window window, int span,
                      Shape* kept, u64* kept_keys, int* kept_counts) {
  sieve_image(as_plain(job), keys, tallies, window, span, kept, kept_keys, kept_counts);
}
