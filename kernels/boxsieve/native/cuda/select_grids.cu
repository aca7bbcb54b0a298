// Select for a job whose boxes are told relative to their cells.
#include "select.cuh"

extern "C" __global__ void __launch_bounds__(kSelectThreads, 1)
    select_on_grids(const __grid_constant__ Job job, int slice_bits, int columns_adjacent, u64* keys,
                    Tally* tallies) {
  select_rows(job, slice_bits, columns_adjacent, keys, tallies);
}
