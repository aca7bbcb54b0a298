// A candidate's key: its score's bits, then row * classes + column. Rising keys are the contract's rank
// order, and no two are equal, so the order in which they were written never matters.
#pragma once
#include "job.h"

constexpr u64 kNoKey = ~0ull;  // Ranks after every candidate.

// Its own inverse: turns float bits into an integer that falls as the float rises, and back.
__device__ inline u32 flip_order(u32 bits) { return bits >> 31 ? bits : bits ^ 0x7fffffffu; }

__device__ inline u64 make_key(float score, u32 number) {
  const u32 order = isnan(score) ? 0u : flip_order(score == 0.0f ? 0u : __float_as_uint(score));
  return u64(order) << 32 | number;
}

__device__ inline float score_of(u64 key) { return __uint_as_float(flip_order(u32(key >> 32))); }
__device__ inline int row_of(const Job& job, u64 key) { return u32(key) / u32(job.scores.column_count); }
__device__ inline int column_of(const Job& job, u64 key) { return u32(key) % u32(job.scores.column_count); }

struct BetterKey {
  __device__ u64 operator()(u64 a, u64 b) const { return a < b ? a : b; }
};

struct WorseKey {
  __device__ u64 operator()(u64 a, u64 b) const { return a < b ? b : a; }
};
