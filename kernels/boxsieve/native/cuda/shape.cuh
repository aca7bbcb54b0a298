// Kernels that compare boxes are compiled once for upright ones and once for rotated ones.
#pragma once
#include "../common/overlap.h"
#include "threads.cuh"

#if BOXSIEVE_ROTATED
using Shape = RotatedShape;
#else
using Shape = UprightShape;
#endif
static_assert(sizeof(Shape) == BOXSIEVE_SHAPE_BYTES, "the host sizes workspaces by this");

__device__ inline Shape shape_of(const Job& job, int image, u64 key) {
  return decode_shape<Shape>(job, image, key);
}
