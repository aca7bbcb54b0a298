// Select: reads every score once and appends a key for each candidate, in no particular order.
// CPU twin: cpu/select.h.
#pragma once
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "../common/select.h"
#include "threads.cuh"

constexpr int kSelectThreads = BOXSIEVE_THREADS;
constexpr int kLoadsInFlight = 10;  // 80 classes are a whole number of batches for 1 to 8 slices.

// For __launch_bounds__: the blocks that make up this many threads on a multiprocessor.
__device__ constexpr int select_blocks(int threads) {
  return threads > kSelectThreads ? threads / kSelectThreads : 1;
}

// The columns slice, slice + slice_count, ... of one row: a thread's share of the scores.
struct Share : Row {
  int slice, slice_count;
};

// The hot loop. Bit k says that the share's k-th column from `first` may pass, or is NaN.
__device__ inline u32 screen_batch(const Job& job, const Share& share, const Columns& scores, int first) {
  const float factor = screen_factor(job, share.objectness);
  const char* at = scores.at(first);
  const i64 step = share.slice_count * scores.view.column_stride;
  const int columns_left = job.scores.column_count - first;
  return with_storage(scores.view, [&](auto stored) {
    const auto hit = [&](float value) { return !(value * factor <= job.screen); };
    const auto next = [&] {
      const float value = load_as<decltype(stored)::value>(scores.view, at);
      at += step;
      return value;
    };
    float values[kLoadsInFlight];
    u32 present = (1u << kLoadsInFlight) - 1;
    if ((kLoadsInFlight - 1) * share.slice_count < columns_left) {
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) values[k] = next();
      bool any = false;
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) any |= hit(values[k]);
      if (!any) return 0u;
    } else {
      present = (1u << ceil_div(columns_left, share.slice_count)) - 1;
#pragma unroll
      for (int k = 0; k < kLoadsInFlight; ++k) values[k] = present >> k & 1 ? next() : 0.0f;
    }
    u32 hits = 0;
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) hits |= u32(hit(values[k])) << k;
    return hits & present;
  });
}

template <class Visit>
__device__ inline void for_each_hit(const Job& job, const Share& share, Visit visit) {
  const Columns scores = scores_of(job, share.image, share.row);
  for (int first = share.slice; first < job.scores.column_count;
       first += kLoadsInFlight * share.slice_count) {
    for (u32 hits = screen_batch(job, share, scores, first); hits; hits &= hits - 1) {
      const int column = first + (__ffs(hits) - 1) * share.slice_count;
      visit(column, score_at(job, share, column));
    }
  }
}

__device__ inline void note_outside(Tally& tally, const Findings& found) {
  if (found.outside_key != kNoKey) atomicMax(&tally.outside_key_complement, ~found.outside_key);
}

// Launch: per image, one block for every kSelectThreads >> slice_bits rows. Neighbouring threads take
// neighbouring columns if `columns_adjacent`, else neighbouring rows, so loads coalesce either way.
// Appends to keys[image][0..capacity) and adds to tallies[image].
__device__ inline void select_rows(const Job& job, int slice_bits, int columns_adjacent, u64* keys,
                                   Tally* tallies) {
  using Scan = cub::BlockScan<int, kSelectThreads>;
  using Reduce = cub::BlockReduce<u64, kSelectThreads>;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ typename Reduce::TempStorage reduce_storage;
  __shared__ u64 row_best_keys[kSelectThreads];
  __shared__ int row_invalid[kSelectThreads];
  __shared__ int block_start;

  const Place place = place_in_batch(job.image_count);
  const int thread = threadIdx.x, slice_count = 1 << slice_bits, block_rows = kSelectThreads >> slice_bits;
  const int local_row = columns_adjacent ? thread >> slice_bits : thread & (block_rows - 1);
  const int slice = columns_adjacent ? thread & (slice_count - 1) : thread * slice_count / kSelectThreads;
  Share share = {{place.image, place.block * block_rows + local_row}, slice, slice_count};

  const RowKind kind = classify_row(job, share.image, share.row);
  Findings found;
  found.invalid = kind == RowKind::INVALID;
  if (kind == RowKind::ORDINARY) {
    share = {read_row(job, share.image, share.row), slice, slice_count};
    for_each_hit(job, share,
                 [&](int column, float score) { examine_score(job, share, column, score, found); });
  }

  Tally& tally = tallies[share.image];
  note_outside(tally, found);
  row_best_keys[thread] = kNoKey;
  row_invalid[thread] = 0;
  // Most blocks of a real frame end here.
  if (!__syncthreads_or(found.invalid || found.passing_count || found.best_key != kNoKey)) return;
  if (found.invalid) atomicOr(&row_invalid[local_row], 1);
  if (found.best_key != kNoKey) atomicMin(&row_best_keys[local_row], found.best_key);
  __syncthreads();  // Every slice of a row has reported.

  bool invalid = row_invalid[local_row];
  const u64 best_key = row_best_keys[local_row];
  int count = invalid ? 0 : found.passing_count;
  if (slice == 0 && !invalid && !job.multi_label) {
    Findings best = {best_key};
    count = admit_best(job, share, best);
    invalid = best.invalid;
    note_outside(tally, best);
  }
  if (slice == 0 && invalid) atomicAdd(&tally.invalid_count, 1);

  int offset, block_count;
  Scan(scan_storage).ExclusiveSum(count, offset, block_count);
  if (thread == 0) block_start = atomicAdd(&tally.valid_count, block_count);
  __syncthreads();  // block_start is set.

  u64* next = keys + i64(share.image) * job.capacity + block_start + offset;
  u64 worst_key = 0;
  if (count && job.multi_label) {
    for_each_hit(job, share, [&](int column, float score) {
      if (count == 0 || !competes(job, share, column, score) || !passes(job, share, column, score)) return;
      const u64 key = key_at(job, share, column, score);
      if (job.box_class_stride && !admit_box(job, share, column, key, found)) return;
      next[--count] = key;
      worst_key = WorseKey()(worst_key, key);
    });
    // Only if another process overwrote the scores between the two reads. Later stages need distinct keys
    // of real rows to stay in bounds and to end.
    for (; count; --count)
      next[count - 1] = kNoKey << 32 | u32(key_at(job, share, slice + (count - 1) * slice_count, 0.0f));
  } else if (count) {
    *next = worst_key = best_key;
  }
  worst_key = Reduce(reduce_storage).Reduce(worst_key, WorseKey());
  if (thread == 0) atomicMax(&tally.worst_key, worst_key);
}
