// Thread indices, barriers and warp collectives.
#pragma once

#include "vectors.h"

// Constant as far as one thread can tell: the runtime rewrites them when it switches thread.
extern "C" __attribute__((visibility("default"))) const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = emulator::kWarpSize;

EMULATOR_INLINE void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line, false); }
EMULATOR_INLINE int __syncthreads_count(int predicate, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, predicate);
}
EMULATOR_INLINE int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, predicate) != 0;
}
EMULATOR_INLINE int __syncthreads_and(int predicate, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, !predicate) == 0;
}

inline void __threadfence() { emulator::thread_fence(); }
// A block's threads take turns, so they see each other's writes at once.
inline void __threadfence_block() {}

namespace emulator {

inline unsigned lane() { return threadIdx.x % kWarpSize; }

// `position` counts from the start of the caller's group of `width` lanes; outside the group a
// lane gets its own value back.
template <class T>
EMULATOR_INLINE T shuffle(unsigned mask, T value, long long position, int width) {
  static_assert(sizeof(T) <= sizeof(Bits) && !__is_class(T), "a shuffle moves one number");
  const bool inside = position >= 0 && position < width;
  const unsigned source = inside ? (lane() & ~(width - 1)) + position : lane();
  return reuse_bits<T>(warp_collective(WarpOperation::kShuffle, mask, reuse_bits<Bits>(value), source));
}

}  // namespace emulator

EMULATOR_INLINE void __syncwarp(unsigned mask = ~0u) {
  emulator::warp_collective(emulator::WarpOperation::kSync, mask, 0, 0);
}
EMULATOR_INLINE unsigned __ballot_sync(unsigned mask, int predicate) {
  return emulator::warp_collective(emulator::WarpOperation::kVote, mask, predicate != 0, 0);
}
EMULATOR_INLINE int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
EMULATOR_INLINE int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

template <class T>
EMULATOR_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  using namespace emulator;
  return warp_collective(WarpOperation::kMatch, mask, reuse_bits<Bits>(value), 0);
}

// The unary plus promotes small integers, as CUDA's overloads do.
template <class T>
EMULATOR_INLINE auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, +value, source & (width - 1), width);
}
template <class T>
EMULATOR_INLINE auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return emulator::shuffle(mask, +value, 0ll + emulator::lane() % width - delta, width);
}
template <class T>
EMULATOR_INLINE auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return emulator::shuffle(mask, +value, 0ll + emulator::lane() % width + delta, width);
}
template <class T>
EMULATOR_INLINE auto __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  return emulator::shuffle(mask, +value, emulator::lane() % width ^ lane_mask, width);
}
