// Correct kernels that between them use what the emulator models.
#include <cuda_fp16.h>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

using u64 = unsigned long long;
constexpr unsigned kAllLanes = 0xffffffffu;

__device__ int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void scale(const float* in, float factor, float* out) {
  out[global_thread()] = in[global_thread()] * factor;
}

struct Scaling {
  const float* in;
  float factor;
  int offset;
};

extern "C" __global__ void __launch_bounds__(64, 2)
    scale_by_struct(const __grid_constant__ Scaling job, float* out) {
  out[threadIdx.x] = job.in[threadIdx.x] * job.factor + job.offset;
}

extern "C" __global__ void take_tickets(int* next, int* tickets) {
  tickets[global_thread()] = atomicAdd(next, 1);
}

extern "C" __global__ void warp_collectives(const u64* in, u64* out) {
  const u64 value = in[threadIdx.x];
  const u64 results[] = {
      __shfl_sync(kAllLanes, value, 5),
      __shfl_sync(kAllLanes, unsigned(value), 3, 8),
      __shfl_xor_sync(kAllLanes, value, 9),
      __shfl_down_sync(kAllLanes, value, 3),
      __shfl_up_sync(kAllLanes, value, 2, 16),
      __ballot_sync(kAllLanes, value & 1),
      __ballot_sync(threadIdx.x % 2 ? 0xaaaaaaaau : 0x55555555u, true),
      __match_any_sync(kAllLanes, value % 3),
      u64(__any_sync(kAllLanes, threadIdx.x == 40) != 0),
      u64(__all_sync(kAllLanes, threadIdx.x != 40) != 0),
      u64(__syncthreads_count(value & 1)),
      u64(__syncthreads_or(threadIdx.x == 40) != 0),
      u64(__syncthreads_and(threadIdx.x != 40) != 0),
  };
  for (int i = 0; i < 13; ++i) out[i * blockDim.x + threadIdx.x] = results[i];
}

extern "C" __global__ void atomics(const int* in, int* out, u64* wide) {
  const int value = in[global_thread()];
  atomicAdd(&out[0], value);
  atomicMin(&out[1], value);
  atomicMax(&out[2], value);
  atomicOr(&out[3], value & 0xf0f0);
  if (atomicCAS(&out[4], 0, 1) == 0) atomicAdd(&out[5], 1);
  if (atomicExch(&out[6], 1) == 0) atomicAdd(&out[7], 1);
  atomicMax(wide, u64(unsigned(value)) << 32);
}

extern "C" __global__ void count_bits(const u64* in, int* out) {
  const u64 value = in[threadIdx.x];
  const int results[] = {__popcll(value), __ffsll(value), __clzll(value),
                         __popc(value),   __ffs(value),   __clz(value)};
  for (int i = 0; i < 6; ++i) out[threadIdx.x * 6 + i] = results[i];
}

extern "C" __global__ void float_rules(const float4* in, float* out) {
  const float4 v = __ldg(in + threadIdx.x);
  const float results[] = {v.x * v.y + v.z, fminf(v.x, v.y), fmaxf(v.x, v.y), rintf(v.x)};
  for (int i = 0; i < 4; ++i) out[threadIdx.x * 4 + i] = results[i];
}

extern "C" __global__ void widen_halves(const __half* in, float* out) {
  out[global_thread()] = __half2float(in[global_thread()]);
}

extern "C" __global__ void narrow_floats(const float* in, __half* out) {
  out[global_thread()] = __float2half(in[global_thread()]);
}

// Scans and reduces each block's values.
extern "C" __global__ void __launch_bounds__(1024)
    block_primitives(const int* values, int* prefixes, int* totals) {
  using Scan = cub::BlockScan<int, 1024>;
  using Reduce = cub::BlockReduce<int, 1024>;
  __shared__ union {
    Scan::TempStorage scan;
    Reduce::TempStorage reduce;
  } storage;

  const int own = values[global_thread()];
  int total;
  Scan(storage.scan).ExclusiveSum(own, prefixes[global_thread()], total);
  if (threadIdx.x == 77) totals[2 * blockIdx.x] = total;
  __syncthreads();
  const int least = Reduce(storage.reduce).Reduce(own + 1, [](int a, int b) { return min(a, b); });
  if (threadIdx.x == 0) totals[2 * blockIdx.x + 1] = least;
}
