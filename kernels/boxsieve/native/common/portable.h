// What lets the headers in this folder compile both as CUDA and as plain C++. They may use only these names
// and the language itself, since NVRTC has no standard library.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#ifdef __CUDACC__
#include <cuda_fp16.h>

// Cards before compute capability 7.0 lack it. There a kernel may copy its job to the stack.
#if __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

// For rare paths. On a GPU a call costs its caller registers and a stack, so they stay inline, but not
// unrolled.
#define BOXSIEVE_OUT_OF_LINE __device__ inline
#define BOXSIEVE_ROLLED _Pragma("unroll 1")

template <class T>
__device__ inline T read(const char* at) {
  return *reinterpret_cast<const T*>(at);
}

__device__ inline float read_half(const char* at) { return __half2float(read<__half>(at)); }

// For numbers only: the two compilers' versions differ on NaN.
__device__ inline float lesser(float a, float b) { return fminf(a, b); }
__device__ inline float greater(float a, float b) { return fmaxf(a, b); }

#else
#include <cmath>
#include <cstring>

#define __device__
#define BOXSIEVE_OUT_OF_LINE [[gnu::noinline]] inline
#define BOXSIEVE_ROLLED

using std::isfinite;
using std::isnan;

struct float4 {
  float x, y, z, w;
};

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline u32 __float_as_uint(float value) { return __builtin_bit_cast(u32, value); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }

// A host array need not be aligned.
template <class T>
inline T read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

inline float read_half(const char* at) {
  const u32 bits = read<u16>(at), sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
  if (magnitude < 0x400) return __uint_as_float(sign | __float_as_uint(float(magnitude) * 0x1p-24f));
  const u32 exponent_gap = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
  return __uint_as_float(sign | ((magnitude << 13) + (exponent_gap << 23)));
}

inline float lesser(float a, float b) { return b < a ? b : a; }
inline float greater(float a, float b) { return b > a ? b : a; }
#endif
