// Select for a job without grids. Their decoding would take a third of the registers, and so half of the
// threads that keep memory busy.
#define BOXSIEVE_NO_GRIDS
#include "select.cuh"

extern "C" __global__ void __launch_bounds__(kSelectThreads, select_blocks(768))
    select_candidates(const __grid_constant__ Job job, int slice_bits, int columns_adjacent, u64* keys,
                      Tally* tallies) {
  select_rows(job, slice_bits, columns_adjacent, keys, tallies);
}
