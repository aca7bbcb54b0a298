// A mask's pixel is on where coefficients x prototypes, sampled bilinearly at its centre, is above 0.
#pragma once
#include "maths.h"
#include "storage.h"

// The pixels that one mask may cover. Its rows of bits, lowest first and padded to whole bytes, lie from
// `start`. A pixel p is at (p + 0.5) * step + origin among the prototypes' cells. The twin of masks.py's
// WINDOW.
struct MaskWindow {
  i64 start;
  int image, slot, x, y, width, height;
  float x_step, x_origin, y_step, y_origin;

  __device__ int row_bytes() const { return (width + 7) / 8; }
};

struct MaskJob {
  View prototypes;    // Its rows are lines, and its columns cells.
  View coefficients;  // Without an address, each mask is the one channel that its slot names.
  i64 channel_stride, line_count, window_count, byte_count;
  const MaskWindow* windows;
  u8* bits;
};

// The two cells that a pixel lies between along one axis, and how far from the first.
struct Between {
  int first, second;
  float fraction;
};

__device__ inline Between cells_around(int pixel, float step, float origin, int cell_count) {
  const float position = clamp((float(pixel) + 0.5f) * step + origin, 0.0f, float(cell_count - 1));
  const int first = int(position);
  return {first, first + (first + 1 < cell_count), position - float(first)};
}

__device__ inline Between cells_around(const MaskJob& job, const MaskWindow& window, int column) {
  return cells_around(window.x + column, window.x_step, window.x_origin, job.prototypes.column_count);
}

__device__ inline Between lines_around(const MaskJob& job, const MaskWindow& window, int row) {
  return cells_around(window.y + row, window.y_step, window.y_origin, int(job.line_count));
}

// Along a line first, and then between two lines. `Value` is a float, or a vector of them.
template <class Value>
__device__ inline Value blend(Value first, Value second, float fraction) {
  return first + (second - first) * fraction;
}

// A cell's logit starts at 0, and takes each channel in turn.
template <Storage kStorage>
__device__ inline float add_channel(const View& prototypes, const char* at, float coefficient, float logit) {
  return logit + coefficient * load_as<kStorage>(prototypes, at);
}

__device__ inline float coefficient_of(const MaskJob& job, const MaskWindow& window, int channel) {
  return job.coefficients.address ? read<float>(job.coefficients.at(window.image, window.slot, channel))
                                  : 1.0f;
}

// Of the first channel that a mask sums.
__device__ inline const char* cell_at(const MaskJob& job, const MaskWindow& window, int line, int cell) {
  const i64 channel = job.coefficients.address ? 0 : window.slot;
  return job.prototypes.at(window.image, line, cell) + channel * job.channel_stride;
}
