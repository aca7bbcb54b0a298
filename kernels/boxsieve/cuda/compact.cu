// Ordered compaction in three launches: mark and count each tile, scan the counts, scatter by the marks.
// The input is read once; the scatter reads only one bit an element. CPU twins: cpu/rows.py.
#include <cub/block/block_scan.cuh>

#include "storage.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;
constexpr int kRounds = BOXSIEVE_TILE_ROUNDS;
constexpr int kTile = kThreads * kRounds;
constexpr int kTileWords = kTile / kWarp;
constexpr int kMaxRank = 8;
static_assert(kTileWords <= kThreads, "the scatter scans a tile's words with a thread each");

// `segment_count` runs of `length` elements, each cut into tiles. Launch: a block per tile.
// The host's twins of both structs are in structs.py.
struct Marks {
  u32* words;   // [tile][kTileWords]
  int* starts;  // Per tile: its count, and after the scan the count before it. Then the total.
  int segment_count, length;
};

struct Axes {
  i64 strides[kMaxRank];
  int sizes[kMaxRank];
  i64 rank;
};

template <class Predicate>
__device__ inline void mark_tile(const Marks& marks, Predicate is_marked) {
  __shared__ int warp_counts[kThreads / kWarp];
  const Place place = place_in_batch(marks.segment_count);
  bool marked[kRounds];
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const u32 position = u32(place.block) * kTile + round * kThreads + threadIdx.x;
    marked[round] = position < u32(marks.length) && is_marked(place.image, int(position));
  }
  int count = 0;
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const u32 word = __ballot_sync(kAllLanes, marked[round]);
    if (lane_id() == 0)
      marks.words[i64(blockIdx.x) * kTileWords + (round * kThreads + threadIdx.x) / kWarp] = word;
    count += __popc(word);
  }
  if (lane_id() == 0) warp_counts[threadIdx.x / kWarp] = count;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < kThreads / kWarp; ++warp) count += warp_counts[warp];
  marks.starts[blockIdx.x] = count;
}

// Calls emit(position in the segment, number of marks before it in the segment) for the tile's marks.
template <class Emit>
__device__ inline void for_each_mark(const Marks& marks, const Place& place, Emit emit) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ typename Scan::TempStorage storage;
  __shared__ u32 words[kTileWords];
  __shared__ int word_starts[kTileWords];
  if (marks.starts[blockIdx.x] == marks.starts[blockIdx.x + 1]) return;

  const bool has_word = threadIdx.x < kTileWords;
  const u32 own_word = has_word ? marks.words[i64(blockIdx.x) * kTileWords + threadIdx.x] : 0;
  int before;
  Scan(storage).ExclusiveSum(__popc(own_word), before);
  if (has_word) {
    words[threadIdx.x] = own_word;
    word_starts[threadIdx.x] = marks.starts[blockIdx.x] - marks.starts[blockIdx.x - place.block] + before;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kTile; i += kThreads) {
    const u32 word = words[i / kWarp];
    if (word >> lane_id() & 1)
      emit(place.block * kTile + i, word_starts[i / kWarp] + __popc(word & lanes_below()));
  }
}

__device__ inline i64 offset_of(const Axes& axes, u32 position) {
  i64 offset = 0;
  for (int axis = int(axes.rank) - 1; axis > 0; position /= u32(axes.sizes[axis--]))
    offset += position % u32(axes.sizes[axis]) * axes.strides[axis];
  return offset + position * axes.strides[0];
}

template <class Bits>
__device__ inline void mark_bits(const Marks& marks, const char* data, const Axes& axes, u64 mask) {
  const auto is_set = [&](i64 offset) { return (read<Bits>(data + offset) & Bits(mask)) != 0; };
  const auto flat = [&](int segment, int position) { return u32(segment) * marks.length + position; };
  if (axes.rank == 1)
    mark_tile(marks, [&](int s, int p) { return is_set(flat(s, p) * axes.strides[0]); });
  else
    mark_tile(marks, [&](int s, int p) { return is_set(offset_of(axes, flat(s, p))); });
}

// Marks the elements, in row-major order, that have any bit of `mask` set.
extern "C" __global__ void __launch_bounds__(kThreads)
    mark_nonzero(Marks marks, const char* data, const __grid_constant__ Axes axes, int element_bytes,
                 u64 mask) {
  switch (element_bytes) {
    case 1:
      return mark_bits<u8>(marks, data, axes, mask);
    case 2:
      return mark_bits<unsigned short>(marks, data, axes, mask);
    case 4:
      return mark_bits<u32>(marks, data, axes, mask);
    default:
      return mark_bits<u64>(marks, data, axes, mask);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    mark_valid_rows(Marks marks, View rows, float score_threshold, int score_index, int id_index) {
  with_storage(rows, [&](auto stored) {
    mark_tile(marks, [&](int image, int row) {
      const auto column = [&](int k) {
        return load_as<decltype(stored)::value>(rows, rows.at(image, row, k));
      };
      const float score = column(score_index), id = id_index < 0 ? 0.0f : column(id_index);
      return score > score_threshold && id >= 0.0f;
    });
  });
}

// Launch: one block. starts[i] becomes the sum of counts[0..i), for i up to `count`. They may be one array.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_WIDE_THREADS)
    scan_counts(const int* counts, int count, int* starts) {
  using Scan = cub::BlockScan<int, BOXSIEVE_WIDE_THREADS>;
  __shared__ typename Scan::TempStorage storage;
  int carried = 0;
  for (int done = 0; done < count; done += BOXSIEVE_WIDE_THREADS * kRounds) {
    const int first = done + threadIdx.x * kRounds;
    int own[kRounds], sum = 0, before, total;
    for (int k = 0; k < kRounds; ++k) sum += own[k] = first + k < count ? counts[first + k] : 0;
    Scan(storage).ExclusiveSum(sum, before, total);
    for (int k = 0; k < kRounds; before += own[k++])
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
  for (int i = threadIdx.x; i < kTile; i += kThreads) {
    const u32 slot = u32(place.block) * kTile + i;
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
