// Where a thread stands in its warp and in its launch.
#pragma once
#include "../common/job.h"

constexpr int kWarp = 32;
constexpr u32 kAllLanes = 0xffffffffu;

__device__ inline int ceil_div(int count, int size) { return (count + size - 1) / size; }
__device__ inline int lane_id() { return threadIdx.x % kWarp; }
__device__ inline u32 lanes_below() { return (1u << lane_id()) - 1; }

__device__ inline int sum_over_warp(int value) {
  for (int step = kWarp / 2; step; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

__device__ inline int min_over_warp(int value) {
  for (int step = kWarp / 2; step; step /= 2) value = min(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// A thread's place when each image has the same number of blocks, in a one-dimensional grid.
struct Place {
  int image, block, block_count, item;
};

__device__ inline Place place_in_batch(int image_count) {
  const int block_count = gridDim.x / image_count;
  const int block = blockIdx.x % block_count;
  return {int(blockIdx.x / block_count), block, block_count, int(block * blockDim.x + threadIdx.x)};
}
