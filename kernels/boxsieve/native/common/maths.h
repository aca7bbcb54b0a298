// exp and sincos from float32 operations alone, so that both back ends round alike.
#pragma once
#include "portable.h"

__device__ inline float clamp(float value, float low, float high) {
  return value < low ? low : (value > high ? high : value);
}

__device__ inline float power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

__device__ inline float exact_exp(float x) {
  if (isnan(x)) return x;
  if (x < -87.0f) return 0.0f;  // The result would be subnormal, which a GPU flushes.
  if (x > 89.0f) x = 89.0f;     // Still overflows to infinity below.
  const float twos = rintf(x * 1.44269504f);
  const float r = (x - twos * 0.693359375f) + twos * 2.12194440e-4f;
  float series = 1.98412698e-4f;
  series = series * r + 1.38888889e-3f;
  series = series * r + 8.33333333e-3f;
  series = series * r + 4.16666667e-2f;
  series = series * r + 1.66666667e-1f;
  series = series * r + 0.5f;
  series = (series * (r * r) + r) + 1.0f;
  const int half = int(twos) >> 1;
  return series * power_of_two(half) * power_of_two(int(twos) - half);
}

__device__ inline float sigmoid(float x) { return 1.0f / (1.0f + exact_exp(-x)); }

struct Turn {
  float sine, cosine;
};

__device__ inline Turn exact_sincos(float angle) {
  if (fabsf(angle) > 8192.0f) angle = fmodf(angle, 6.28318531f);  // Beyond this the products below round.
  const float quarters = rintf(angle * 0.636619772f);
  const float r = ((angle - quarters * 1.5703125f) - quarters * 4.83751297e-4f) - quarters * 7.54978995e-8f;
  const float r2 = r * r;
  const float odd = ((2.75573192e-6f * r2 - 1.98412698e-4f) * r2 + 8.33333333e-3f) * r2 - 1.66666667e-1f;
  const float even = ((-2.75573192e-7f * r2 + 2.48015873e-5f) * r2 - 1.38888889e-3f) * r2 + 4.16666667e-2f;
  const float sine = odd * r2 * r + r;
  const float cosine = (even * r2 - 0.5f) * r2 + 1.0f;
  switch (int(quarters) & 3) {
    case 0:
      return {sine, cosine};
    case 1:
      return {cosine, -sine};
    case 2:
      return {-sine, -cosine};
    default:
      return {-cosine, sine};
  }
}
