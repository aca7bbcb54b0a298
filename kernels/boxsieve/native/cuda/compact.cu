// Ordered compaction in three launches: mark and count each tile, scan the counts, scatter by the marks.
// The input is read once; the scatter reads only one bit an element. CPU twins: cpu/rows.py.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "../common/storage.h"
#include "threads.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;
constexpr int kLoadsInFlight = 8;
constexpr int kMaxRank = 8;

// `segment_count` runs of `length` elements, each cut into tiles of `rounds` elements a thread, up to 32.
// Launch: a block per tile.
struct Marks {
  u32* words;   // A bit for each element of each tile.
  int* starts;  // Per tile: its count, and after the scan the count before it. Then the total.
  int segment_count, length;
  i64 rounds;

  __device__ int tile_size() const { return int(rounds) * kThreads; }
  __device__ u32* tile_words() const { return words + i64(blockIdx.x) * (tile_size() / kWarp); }
};

struct Axes {
  i64 strides[kMaxRank];
  int sizes[kMaxRank];
  i64 rank;
};

__device__ inline void count_tile(const Marks& marks, int own_count) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const int count = Reduce(storage).Sum(own_count);
  if (threadIdx.x == 0) marks.starts[blockIdx.x] = count;
}

// Returns this thread's share of the tile's count. Loads past the end repeat the last element, so that
// none waits on a branch.
template <class Predicate>
__device__ inline int mark_tile(const Marks& marks, Predicate is_marked) {
  if (marks.length == 0) return 0;
  const Place place = place_in_batch(marks.segment_count);
  const int first = place.block * marks.tile_size() + threadIdx.x;
  const int last = min(first + marks.tile_size() - kThreads, marks.length - 1);
  int count = 0;
  for (int done = 0; done < marks.rounds; done += kLoadsInFlight) {
    bool marked[kLoadsInFlight];
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k)
      marked[k] = is_marked(place.image, min(first + (done + k) * kThreads, last));
#pragma unroll
    for (int k = 0; k < kLoadsInFlight; ++k) {
      if (done + k >= marks.rounds) break;
      const bool is_set = marked[k] && first + (done + k) * kThreads <= last;
      const u32 word = __ballot_sync(kAllLanes, is_set);
      if (lane_id() == 0) marks.tile_words()[((done + k) * kThreads + threadIdx.x) / kWarp] = word;
      count += is_set;
    }
  }
  return count;
}

// Calls emit(position in the segment, number of marks before it in the segment) for the tile's marks.
template <class Emit>
__device__ inline void for_each_mark(const Marks& marks, const Place& place, Emit emit) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ typename Scan::TempStorage storage;
  __shared__ u32 words[kThreads];
  __shared__ int word_starts[kThreads];
  if (marks.starts[blockIdx.x] == marks.starts[blockIdx.x + 1]) return;

  const int size = marks.tile_size();
  const u32 own_word = int(threadIdx.x) < size / kWarp ? marks.tile_words()[threadIdx.x] : 0;
  int before;
  Scan(storage).ExclusiveSum(__popc(own_word), before);
  words[threadIdx.x] = own_word;
  word_starts[threadIdx.x] = marks.starts[blockIdx.x] - marks.starts[blockIdx.x - place.block] + before;
  __syncthreads();
  for (int i = threadIdx.x; i < size; i += kThreads) {
    const u32 word = words[i / kWarp];
    if (word >> lane_id() & 1)
      emit(place.block * size + i, word_starts[i / kWarp] + __popc(word & lanes_below()));
  }
}

__device__ inline i64 offset_of(const Axes& axes, u32 position) {
  i64 offset = 0;
  for (int axis = int(axes.rank) - 1; axis > 0; position /= u32(axes.sizes[axis--]))
    offset += position % u32(axes.sizes[axis]) * axes.strides[axis];
  return offset + position * axes.strides[0];
}

template <class Bits>
__device__ inline int mark_bits(const Marks& marks, const char* data, const Axes& axes, u64 mask) {
  const auto is_set = [&](i64 offset) { return (read<Bits>(data + offset) & Bits(mask)) != 0; };
  const auto flat = [&](int segment, int position) { return u32(segment) * marks.length + position; };
  if (axes.rank == 1)
    return mark_tile(marks, [&](int s, int p) { return is_set(flat(s, p) * axes.strides[0]); });
  return mark_tile(marks, [&](int s, int p) { return is_set(offset_of(axes, flat(s, p))); });
}

struct alignas(16) ThirtyTwoBytes {
  u32 quads[8];
};

// A load per byte could not keep memory busy, so a thread makes a whole word of marks from two wide loads.
__device__ inline int mark_adjacent_bytes(const Marks& marks, const char* tile, u8 mask) {
  const ThirtyTwoBytes bytes = read<ThirtyTwoBytes>(tile + threadIdx.x * sizeof(ThirtyTwoBytes));
  u32 word = 0;
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const u32 quad = bytes.quads[k] & (mask * 0x01010101u);
    const u32 top_bits = (((quad & 0x7f7f7f7fu) + 0x7f7f7f7fu) | quad) & 0x80808080u;  // Of non-zero bytes.
    word |= (top_bits * 0x00204081u) >> 28 << 4 * k;  // The product lines the four up.
  }
  marks.tile_words()[threadIdx.x] = word;
  return __popc(word);
}

__device__ inline int mark_bytes(const Marks& marks, const char* data, const Axes& axes, u64 mask) {
  const i64 first = i64(blockIdx.x) * marks.tile_size();
  const bool adjacent =
      marks.segment_count == 1 && axes.rank == 1 && axes.strides[0] == 1 && u64(data) % 16 == 0;
  if (adjacent && marks.rounds == kWarp && first + marks.tile_size() <= marks.length)
    return mark_adjacent_bytes(marks, data + first, u8(mask));
  return mark_bits<u8>(marks, data, axes, mask);
}

// Marks the elements, in row-major order, that have any bit of `mask` set.
extern "C" __global__ void __launch_bounds__(kThreads)
    mark_nonzero(Marks marks, const char* data, const __grid_constant__ Axes axes, int element_bytes,
                 u64 mask) {
  count_tile(marks, element_bytes == 1   ? mark_bytes(marks, data, axes, mask)
                    : element_bytes == 2 ? mark_bits<unsigned short>(marks, data, axes, mask)
                    : element_bytes == 4 ? mark_bits<u32>(marks, data, axes, mask)
                                         : mark_bits<u64>(marks, data, axes, mask));
}

extern "C" __global__ void __launch_bounds__(kThreads)
    mark_valid_rows(Marks marks, View rows, float score_threshold, int score_index, int id_index) {
  const int count = with_storage(rows, [&](auto stored) {
    return mark_tile(marks, [&](int image, int row) {
      const auto column = [&](int k) {
        return load_as<decltype(stored)::value>(rows, rows.at(image, row, k));
      };
      const float score = column(score_index), id = column(id_index < 0 ? score_index : id_index);
      return bool((score > score_threshold) & ((id >= 0.0f) | (id_index < 0)));
    });
  });
  count_tile(marks, count);
}

// Launch: one block. starts[i] becomes the sum of counts[0..i), for i up to `count`. They may be one array.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_WIDE_THREADS)
    scan_counts(const int* counts, int count, int* starts) {
  using Scan = cub::BlockScan<int, BOXSIEVE_WIDE_THREADS>;
  __shared__ typename Scan::TempStorage storage;
  int carried = 0;
  for (int done = 0; done < count; done += BOXSIEVE_WIDE_THREADS * kLoadsInFlight) {
    const int first = done + threadIdx.x * kLoadsInFlight;
    int own[kLoadsInFlight], sum = 0, before, total;
    for (int k = 0; k < kLoadsInFlight; ++k) sum += own[k] = first + k < count ? counts[first + k] : 0;
    Scan(storage).ExclusiveSum(sum, before, total);
    for (int k = 0; k < kLoadsInFlight; before += own[k++])
      if (first + k < count) starts[first + k] = carried + before;
    carried += total;
    __syncthreads();  // The scan's storage is free.
  }
  if (threadIdx.x == 0) starts[count] = carried;
}

// Per segment: the marked positions, then -1 up to its length, and their count.
extern "C" __global__ void __launch_bounds__(kThreads)
    list_positions(Marks marks, int* positions, int* counts) {
  const Place place = place_in_batch(marks.segment_count);
  const int* starts = marks.starts + place.image * place.block_count;
  const int count = starts[place.block_count] - starts[0];
  positions += i64(place.image) * marks.length;
  if (place.item == 0) counts[place.image] = count;
  for (int i = threadIdx.x; i < marks.tile_size(); i += kThreads) {
    const u32 slot = u32(place.block) * marks.tile_size() + i;
    if (slot >= u32(count) && slot < u32(marks.length)) positions[slot] = -1;
  }
  for_each_mark(marks, place, [&](int position, int slot) { positions[slot] = position; });
}

// For one segment: the coordinates of each mark, a row each.
extern "C" __global__ void __launch_bounds__(kThreads)
    list_coordinates(Marks marks, const __grid_constant__ Axes axes, int* coordinates) {
  for_each_mark(marks, place_in_batch(1), [&](u32 position, int slot) {
    int* row = coordinates + slot * axes.rank;
    for (int axis = int(axes.rank) - 1; axis > 0; position /= u32(axes.sizes[axis--]))
      row[axis] = position % u32(axes.sizes[axis]);
    row[0] = position;
  });
}
