// The operators' last steps, each a thread per output element or row. CPU twins: cpu/rows.py.
#include "storage.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;

enum class Conversion : int { NONE, TO_CORNER, TO_CENTER };

__device__ inline i64 thread_number() { return i64(blockIdx.x) * kThreads + threadIdx.x; }

__device__ inline void store_float(Storage storage, void* output, i64 i, float value) {
  if (storage == Storage::FLOAT32)
    static_cast<float*>(output)[i] = value;
  else if (storage == Storage::FLOAT16)
    static_cast<__half*>(output)[i] = __float2half(value);
  else
    static_cast<double*>(output)[i] = value;
}

// As integers, so that NaNs and subnormal values arrive unchanged.
__device__ inline void copy_element(Storage storage, void* output, i64 i, const char* at) {
  if (storage == Storage::FLOAT32)
    static_cast<u32*>(output)[i] = read<u32>(at);
  else if (storage == Storage::FLOAT16)
    static_cast<short*>(output)[i] = read<short>(at);
  else
    static_cast<u64*>(output)[i] = read<u64>(at);
}

__device__ inline float converted(float4 box, int part, Conversion conversion) {
  const float first = part % 2 ? box.y : box.x, second = part % 2 ? box.w : box.z;
  if (conversion == Conversion::TO_CENTER) return part < 2 ? (first + second) * 0.5f : second - first;
  return part < 2 ? first - second * 0.5f : first + second * 0.5f;
}

// Launch: per image, a thread for each of its row_count * column_count elements.
// Output row i is rows[picks[i]], or all -1 where the pick is -1.
extern "C" __global__ void __launch_bounds__(kThreads)
    take_rows(View rows, int image_count, int row_count, const int* picks, Conversion conversion,
              int coord_start, void* output) {
  const Place place = place_in_batch(image_count);
  const int slot = u32(place.item) / u32(rows.column_count), column = place.item - slot * rows.column_count;
  if (slot >= row_count) return;
  const i64 first_slot = i64(place.image) * row_count, i = first_slot * rows.column_count + place.item;
  const int row = picks[first_slot + slot], part = column - coord_start;
  if (row < 0)
    store_float(rows.storage, output, i, -1.0f);
  else if (conversion == Conversion::NONE || part < 0 || part >= 4)
    copy_element(rows.storage, output, i, rows.at(place.image, row, column));
  else
    store_float(rows.storage, output, i,
                converted(load_four(rows, rows.at(place.image, row, coord_start)), part, conversion));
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
