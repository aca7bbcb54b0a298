// Masks, a bit a pixel and only inside their windows. CPU twin: cpu/masks.h.
#include "../common/masks.h"

__device__ inline float logit_at(const MaskJob& job, const MaskWindow& window, int line, int cell) {
  return with_storage(job.prototypes, [&](auto stored) {
    const char* at = cell_at(job, window, line, cell);
    float logit = 0.0f;
#pragma unroll 8
    for (int channel = 0; channel < job.coefficients.column_count; ++channel, at += job.channel_stride)
      logit = add_channel<decltype(stored)::value>(job.prototypes, at, coefficient_of(job, window, channel),
                                                   logit);
    return logit;
  });
}

// The last window that starts at or before `byte`. Empty windows are not listed.
__device__ inline MaskWindow window_holding(const MaskJob& job, i64 byte) {
  i64 low = 0, high = job.window_count - 1;
  while (low < high) {
    const i64 middle = (low + high + 1) / 2;
    if (job.windows[middle].start <= byte)
      low = middle;
    else
      high = middle - 1;
  }
  return job.windows[low];
}

// Launch: a thread per byte. Its eight pixels share cells, and its warp shares them through the cache.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS)
    draw_masks(const __grid_constant__ MaskJob job) {
  const i64 byte = i64(blockIdx.x) * BOXSIEVE_THREADS + threadIdx.x;
  if (byte >= job.byte_count) return;
  const MaskWindow window = window_holding(job, byte);
  const int row = int((byte - window.start) / window.row_bytes());
  const int first_column = 8 * int(byte - window.start - i64(row) * window.row_bytes());
  const Between lines = lines_around(job, window, row);

  struct Pair {
    int cell;
    float upper, lower;
  };
  Pair left = {-1, 0.0f, 0.0f}, right = left;
  const auto pair_at = [&](int cell) -> Pair {
    if (cell == left.cell) return left;
    if (cell == right.cell) return right;
    return {cell, logit_at(job, window, lines.first, cell), logit_at(job, window, lines.second, cell)};
  };
  u32 bits = 0;
#pragma unroll 1
  for (int bit = 0; bit < min(8, window.width - first_column); ++bit) {
    const Between cells = cells_around(job, window, first_column + bit);
    left = pair_at(cells.first);
    right = pair_at(cells.second);
    const float upper = blend(left.upper, right.upper, cells.fraction);
    const float lower = blend(left.lower, right.lower, cells.fraction);
    bits |= u32(blend(upper, lower, lines.fraction) > 0.0f) << bit;
  }
  job.bits[byte] = u8(bits);
}
