// The CUDA language as g++ sees it; included before every module. Like NVRTC, it offers no
// standard headers.
#pragma once

#include "abi.h"

// __global__ and __launch_bounds__ outlive the preprocessor: build.py finds the kernels by them.
#define __CUDACC__ 1
#define __CUDA_ARCH__ 750
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __noinline__ __attribute__((noinline))
// One block runs at a time, so one copy serves every block.
#define __shared__ static __attribute__((used))
// Inlined, so that a fault is reported at the caller's line.
#define EMULATOR_INLINE inline __attribute__((always_inline))

using size_t = __SIZE_TYPE__;
using ptrdiff_t = __PTRDIFF_TYPE__;

namespace emulator {

template <class To, class From>
EMULATOR_INLINE To reuse_bits(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T>
EMULATOR_INLINE void poison(T& value) {
  __builtin_memset(static_cast<void*>(&value), kPoison, sizeof(T));
}

}  // namespace emulator

#include "arithmetic.h"
#include "atomics.h"
#include "entry.h"
#include "synchronization.h"
#include "vectors.h"

template <class T>
EMULATOR_INLINE T __ldg(const T* address) {
  return *address;
}

EMULATOR_INLINE void __trap() { emulator::trap(); }
