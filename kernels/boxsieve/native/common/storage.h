// Reading a View's elements, whatever their storage type.
#pragma once
#include "job.h"

template <Storage kStorage>
__device__ inline float load_as(const View& view, const char* at) {
  if constexpr (kStorage == Storage::FLOAT32)
    return read<float>(at);
  else if constexpr (kStorage == Storage::FLOAT16)
    return read_half(at);
  else if constexpr (kStorage == Storage::BFLOAT16)
    return __uint_as_float(u32(read<u16>(at)) << 16);
  else if constexpr (kStorage == Storage::FLOAT64)
    return float(read<double>(at));
  else if constexpr (kStorage == Storage::INT8)
    return (float(read<signed char>(at)) - view.zero_point) * view.scale;
  else
    return (float(read<u8>(at)) - view.zero_point) * view.scale;
}

template <Storage kStorage>
struct StoredAs {
  static constexpr Storage value = kStorage;
};

// Calls `body` with the storage type as a constant, so that its loads share one branch and overlap.
template <class Body>
__device__ inline auto with_storage(const View& view, Body body) {
  switch (view.storage) {
    case Storage::FLOAT32:
      return body(StoredAs<Storage::FLOAT32>());
    case Storage::FLOAT16:
      return body(StoredAs<Storage::FLOAT16>());
    case Storage::BFLOAT16:
      return body(StoredAs<Storage::BFLOAT16>());
    case Storage::FLOAT64:
      return body(StoredAs<Storage::FLOAT64>());
    case Storage::INT8:
      return body(StoredAs<Storage::INT8>());
    default:
      return body(StoredAs<Storage::UINT8>());
  }
}

__device__ inline float load(const View& view, const char* at) {
  return with_storage(view, [&](auto stored) { return load_as<decltype(stored)::value>(view, at); });
}

__device__ inline float4 load_four(const View& view, const char* at) {
  return with_storage(view, [&](auto stored) {
    const auto column = [&](int k) {
      return load_as<decltype(stored)::value>(view, at + k * view.column_stride);
    };
    return make_float4(column(0), column(1), column(2), column(3));
  });
}

__device__ inline i64 load_integer(const View& view, const char* at) {
  switch (view.storage) {
    case Storage::INT8:
      return read<signed char>(at);
    case Storage::UINT8:
      return read<u8>(at);
    case Storage::INT16:
      return read<short>(at);
    case Storage::INT32:
      return read<int>(at);
    default:
      return read<i64>(at);
  }
}
