// Kernels with a bug that `planted` switches on. Each is launched as one block of kThreads, and
// without its bug writes kThreads - 1 - t to out[t].
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

constexpr int kThreads = 64;
constexpr unsigned kAllLanes = 0xffffffffu;
using Scan = cub::BlockScan<int, kThreads>;
using Reduce = cub::BlockReduce<int, kThreads>;

#define KERNEL(name) extern "C" __global__ void __launch_bounds__(kThreads) name(int* out, int planted)
#define t int(threadIdx.x)
#define mirror (kThreads - 1 - t)

KERNEL(missing_barrier) {
  __shared__ int values[kThreads];
  values[t] = t;
  if (!planted) __syncthreads();
  out[t] = values[mirror];
}

KERNEL(missing_barrier_before_reuse) {
  __shared__ int values[kThreads];
  values[t] = t;
  __syncthreads();
  out[t] = values[mirror];
  if (!planted) __syncthreads();
  values[t] = 0;
}

KERNEL(missing_barrier_after_atomics) {
  __shared__ int total;
  if (t == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, 1);
  if (!planted) __syncthreads();
  out[t] = total - 1 - t;
}

KERNEL(missing_warp_barrier) {
  __shared__ int values[kThreads];
  values[t ^ 1] = kThreads - 1 - (t ^ 1);
  if (!planted) __syncwarp();
  out[t] = values[t];
}

KERNEL(warp_barrier_across_warps) {
  __shared__ int values[kThreads];
  values[t] = t;
  planted ? __syncwarp() : __syncthreads();
  out[t] = values[mirror];
}

KERNEL(writers_disagree) {
  __shared__ int size;
  __shared__ unsigned char bytes[kThreads];
  size = planted ? t : kThreads;
  bytes[t] = t;
  __syncthreads();
  out[t] = bytes[size - 1 - t];
}

KERNEL(missing_barrier_over_global_memory) {
  out[t] = t;
  if (!planted) __syncthreads();
  const int value = out[mirror];
  __syncthreads();
  out[t] = value;
}

KERNEL(increment_without_an_atomic) {
  if (t == 0) out[0] = -1;
  __syncthreads();
  planted ? out[0] += 1 : atomicAdd(out, 1);
  if (t > 0) out[t] = mirror;
}

KERNEL(write_past_the_end) { out[t + planted] = mirror; }

KERNEL(write_before_the_start) { out[t - planted] = mirror; }

KERNEL(read_past_the_end) { out[t] = planted && t == 0 ? __ldg(out + kThreads) : mirror; }

KERNEL(index_past_a_shared_member) {
  __shared__ struct {
    int values[kThreads];
    int neighbour;
  } storage;
  storage.values[t + planted] = t;
  __syncthreads();
  out[t] = storage.values[mirror];
}

KERNEL(null_pointer) { (planted ? nullptr : out)[t] = mirror; }

KERNEL(misaligned_vector) {
  if (t < kThreads / 4 - planted) {
    const int first = kThreads - 1 - 4 * t;
    reinterpret_cast<int4*>(out + planted)[t] = make_int4(first, first - 1, first - 2, first - 3);
  }
}

KERNEL(barrier_after_return) {
  out[t] = mirror;
  if (planted && t == 5) return;
  __syncthreads();
}

KERNEL(barriers_in_two_branches) {
  if (planted && t % 2) {
    __syncthreads();
  } else {
    __syncthreads();
  }
  out[t] = mirror;
}

KERNEL(lane_skips_a_vote) {
  if (t % 32 < 16) __ballot_sync(planted ? kAllLanes : 0xffff, true);
  __syncthreads();
  out[t] = mirror;
}

KERNEL(mask_omits_the_caller) { out[t] = __shfl_sync(planted ? 1 : kAllLanes, mirror, t); }

KERNEL(thread_skips_a_scan) {
  __shared__ Scan::TempStorage storage;
  int before = 0;
  if (t >= planted) Scan(storage).ExclusiveSum(1, before);
  out[t] = kThreads - 1 - before;
}

KERNEL(scan_storage_reused) {
  __shared__ Scan::TempStorage storage;
  int before, total;
  Scan(storage).ExclusiveSum(1, before);
  if (!planted) __syncthreads();
  Scan(storage).ExclusiveSum(1, before, total);
  out[t] = total - 1 - before;
}

KERNEL(reduce_storage_reused) {
  __shared__ Reduce::TempStorage storage;
  Reduce(storage).Sum(t);
  if (!planted) __syncthreads();
  Reduce(storage).Sum(t);
  out[t] = mirror;
}

KERNEL(scan_storage_reused_in_a_union) {
  __shared__ union {
    Scan::TempStorage scan;
    int values[kThreads];
  } storage;
  int before;
  Scan(storage.scan).ExclusiveSum(1, before);
  if (!planted) __syncthreads();
  storage.values[t] = kThreads - 1 - before;
  out[t] = storage.values[t];
}

KERNEL(scan_for_another_block_size) {
  using HalfScan = cub::BlockScan<int, kThreads / 2>;
  __shared__ HalfScan::TempStorage storage;
  int before;
  if (planted) HalfScan(storage).ExclusiveSum(1, before);
  out[t] = mirror;
}

KERNEL(reduction_read_by_every_thread) {
  __shared__ Reduce::TempStorage storage;
  const int total = Reduce(storage).Sum(1);
  out[t] = (t == 0 || planted ? total : kThreads) - 1 - t;
}

KERNEL(shared_memory_read_before_written) {
  __shared__ int zeros[kThreads];
  if (!planted) zeros[t] = 0;
  out[t] = mirror + zeros[t];
  zeros[t] = 0;
}

KERNEL(shift_by_the_width) { out[t] = mirror + (1u << (31 + planted) & 1); }

KERNEL(division_by_zero) { out[t] = mirror / (1 - planted); }

KERNEL(index_overflow) { out[t] = mirror + (0x7fffffff + planted) / 2 - 0x3fffffff; }

KERNEL(float_too_large_for_its_integer) { out[t] = int(mirror + planted * 1e20f); }
