// The launches that follow select in a frame of any kind.
#include "frames.cuh"

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    rank_window(const __grid_constant__ Job job, const u64* keys, const Tally* tallies, Window window) {
  rank_best(job, keys, tallies, window);
}

extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    relate_window(const __grid_constant__ Job job, Window window) {
  relate_best(job, window);
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    sieve_frame(const __grid_constant__ Job job, u64* keys, Tally* tallies, Window window, int span,
                Shape* kept, u64* kept_keys, int* kept_counts) {
  sieve_image(job, keys, tallies, window, span, kept, kept_keys, kept_counts);
}
