// Half precision as a storage type: no arithmetic, only conversion to and from float.
#pragma once

struct __half {
  unsigned short bits;

  operator float() const {
    const unsigned sign = (bits & 0x8000u) << 16;
    const unsigned magnitude = bits & 0x7FFFu;
    if (magnitude < 0x400u) return __uint_as_float(sign | __float_as_uint(magnitude * 0x1p-24f));
    const unsigned exponent_shift = magnitude < 0x7C00u ? 127 - 15 : 255 - 31;
    return __uint_as_float(sign | ((magnitude << 13) + (exponent_shift << 23)));
  }
};

struct alignas(4) __half2 {
  __half x, y;
};

using half = __half;
using half2 = __half2;

inline float __half2float(__half value) { return value; }
// Rounds to the nearest half, ties to even.
inline __half __float2half(float value) {
  if (isnan(value)) return {0x7FFF};
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000u;
  const float magnitude = fminf(fabsf(value), 0x1p16f);
  const int exponent = max(static_cast<int>(__float_as_uint(magnitude) >> 23) - 127, -14);
  const int steps = rintf(ldexpf(magnitude, 10 - exponent));
  return {static_cast<unsigned short>(sign | (((exponent + 14) << 10) + steps))};
}
inline float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }
inline float __low2float(__half2 pair) { return pair.x; }
inline float __high2float(__half2 pair) { return pair.y; }
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline unsigned short __half_as_ushort(__half value) { return value.bits; }
