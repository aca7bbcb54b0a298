// The operators' last steps. CPU twins: cpu/rows.py.
#include "../common/storage.h"
#include "threads.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;
constexpr int kElementsPerThread = 8;  // The host has the same number.

enum class Conversion : int { NONE, TO_CORNER, TO_CENTER };

__device__ inline i64 thread_number() { return i64(blockIdx.x) * kThreads + threadIdx.x; }

// As integers, so that NaNs and subnormal values arrive unchanged. All picks are loaded, then all elements.
template <class Bits>
__device__ inline void take_elements(const View& rows, const Place& place, int row_count, const int* picks,
                                     Bits minus_one, void* output) {
  const int width = rows.column_count, size = row_count * width;
  const int first = place.block * kThreads * kElementsPerThread + threadIdx.x;
  const int slot_step = kThreads / width, column_step = kThreads % width;
  picks += i64(place.image) * row_count;
  int picked[kElementsPerThread], columns[kElementsPerThread], slot = first / width, column = first % width;
#pragma unroll
  for (int k = 0; k < kElementsPerThread; ++k) {
    picked[k] = slot < row_count ? picks[slot] : -1;
    columns[k] = column;
    const bool wraps = column + column_step >= width;
    slot += slot_step + wraps;
    column += column_step - (wraps ? width : 0);
  }
  Bits values[kElementsPerThread];
#pragma unroll
  for (int k = 0; k < kElementsPerThread; ++k)
    values[k] = picked[k] < 0 ? minus_one : read<Bits>(rows.at(place.image, picked[k], columns[k]));
  Bits* taken = static_cast<Bits*>(output) + i64(place.image) * size;
#pragma unroll
  for (int k = 0; k < kElementsPerThread; ++k)
    if (first + k * kThreads < size) taken[first + k * kThreads] = values[k];
}

// Launch: per image, a thread for every kElementsPerThread of its elements.
// Output row i is rows[picks[i]], or all -1 where the pick is -1.
extern "C" __global__ void __launch_bounds__(kThreads)
    take_rows(View rows, int image_count, int row_count, const int* picks, void* output) {
  const Place place = place_in_batch(image_count);
  if (rows.storage == Storage::FLOAT32)
    take_elements<u32>(rows, place, row_count, picks, 0xbf800000u, output);
  else if (rows.storage == Storage::FLOAT16)
    take_elements<unsigned short>(rows, place, row_count, picks, 0xbc00, output);
  else
    take_elements<u64>(rows, place, row_count, picks, 0xbff0000000000000ull, output);
}

__device__ inline void store_float(Storage storage, const char* address, float value) {
  void* at = const_cast<char*>(address);
  if (storage == Storage::FLOAT32)
    *static_cast<float*>(at) = value;
  else if (storage == Storage::FLOAT16)
    *static_cast<__half*>(at) = __float2half(value);
  else
    *static_cast<double*>(at) = value;
}

// Launch: a thread per row of take_rows' output, as one image. Converts the picked rows' boxes in place.
extern "C" __global__ void __launch_bounds__(kThreads)
    convert_boxes(View rows, i64 row_count, const int* picks, Conversion conversion, int coord_start) {
  const i64 row = thread_number();
  if (row >= row_count || picks[row] < 0) return;
  for (int axis = 0; axis < 2; ++axis) {
    const char *at_first = rows.at(0, int(row), coord_start + axis),
               *at_second = at_first + 2 * rows.column_stride;
    const float first = load(rows, at_first), second = load(rows, at_second);
    const bool to_center = conversion == Conversion::TO_CENTER;
    store_float(rows.storage, at_first, to_center ? (first + second) * 0.5f : first - second * 0.5f);
    store_float(rows.storage, at_second, to_center ? second - first : first + second * 0.5f);
  }
}

// Launch: a thread per pick. Puts each pick at its own position in `spread`, which starts as all -1.
extern "C" __global__ void __launch_bounds__(kThreads)
    spread_picks(const int* picks, int row_count, i64 pick_count, int* spread) {
  const i64 i = thread_number();
  if (i < pick_count && picks[i] >= 0) spread[i - i % row_count + picks[i]] = picks[i];
}

// Launch: a thread per pick, `width` for each image and class. Writes rows of image, class, box.
extern "C" __global__ void __launch_bounds__(kThreads)
    list_triples(const int* picks, int width, i64 pick_count, int class_count, const int* starts,
                 i64* triples) {
  const i64 i = thread_number();
  if (i >= pick_count || picks[i] < 0) return;
  const i64 segment = i / width;
  i64* triple = triples + (starts[segment] + i % width) * 3;
  triple[0] = segment / class_count;
  triple[1] = segment % class_count;
  triple[2] = picks[i];
}

// Launch: a thread per index. `shapes` is the old shape, then the new; the element count fits in 63 bits.
// Lowers *first_bad_row to any row that lies outside the old shape.
extern "C" __global__ void __launch_bounds__(kThreads)
    reshape_indices(View indices, int row_count, const i64* shapes, int new_rank, void* output,
                    u32* first_bad_row) {
  const i64 row = thread_number();
  if (row >= row_count) return;
  u64 offset = 0;
  for (int axis = 0; axis < indices.column_count; ++axis) {
    const i64 index = load_integer(indices, indices.at(0, int(row), axis));
    if (index < 0 || index >= shapes[axis]) {
      atomicMin(first_bad_row, u32(row));
      return;
    }
    offset = offset * shapes[axis] + index;
  }
  for (int axis = new_rank - 1; axis >= 0; --axis) {
    const u64 size = shapes[indices.column_count + axis], index = offset % size;
    offset /= size;
    if (indices.storage == Storage::INT32)
      static_cast<int*>(output)[row * new_rank + axis] = int(index);
    else
      static_cast<i64*>(output)[row * new_rank + axis] = i64(index);
  }
}
