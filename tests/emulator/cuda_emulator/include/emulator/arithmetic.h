// Intrinsics whose result CUDA defines exactly. expf, sinf and the like are left out on purpose:
// the host's versions round differently, so a kernel that used them could not be checked here.
#pragma once

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

inline bool isnan(float x) { return __builtin_isnan(x); }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(float x) { return __builtin_isfinite(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(float x) { return __builtin_signbit(x); }

inline float fabsf(float x) { return __builtin_fabsf(x); }
inline float copysignf(float x, float sign) { return __builtin_copysignf(x, sign); }
inline float floorf(float x) { return __builtin_floorf(x); }
inline float ceilf(float x) { return __builtin_ceilf(x); }
inline float rintf(float x) { return __builtin_rintf(x); }
inline float roundf(float x) { return __builtin_roundf(x); }
inline float truncf(float x) { return __builtin_truncf(x); }
inline float sqrtf(float x) { return __builtin_sqrtf(x); }
inline float fmodf(float x, float y) { return __builtin_fmodf(x, y); }
inline float ldexpf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __double2float_rn(double x) { return static_cast<float>(x); }

#define EMULATOR_FLOAT_AND_DOUBLE(name)             \
  inline float name(float x) { return name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }

EMULATOR_FLOAT_AND_DOUBLE(fabs)
EMULATOR_FLOAT_AND_DOUBLE(floor)
EMULATOR_FLOAT_AND_DOUBLE(ceil)
EMULATOR_FLOAT_AND_DOUBLE(rint)
EMULATOR_FLOAT_AND_DOUBLE(trunc)
EMULATOR_FLOAT_AND_DOUBLE(sqrt)
inline double fmin(double a, double b) { return __builtin_fmin(a, b); }
inline double fmax(double a, double b) { return __builtin_fmax(a, b); }

// As on a GPU, a NaN loses to a number, and -0.0 is below 0.0.
EMULATOR_INLINE float fminf(float a, float b) {
  if (__builtin_expect(__builtin_islessgreater(a, b), true)) return a < b ? a : b;
  return isnan(b) || (a == b && signbit(a)) ? a : b;
}
EMULATOR_INLINE float fmaxf(float a, float b) {
  if (__builtin_expect(__builtin_islessgreater(a, b), true)) return a > b ? a : b;
  return isnan(b) || (a == b && signbit(b)) ? a : b;
}

// These saturate, and turn NaN into 0.
inline int __float2int_rz(float x) {
  if (isnan(x)) return 0;
  return x >= 0x1p31f ? __INT_MAX__ : x <= -0x1p31f ? -__INT_MAX__ - 1 : static_cast<int>(x);
}
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }

// Mixing signed with unsigned compares as unsigned, as in CUDA.
#define EMULATOR_MIN_MAX(A, B)                        \
  inline auto min(A a, B b) { return a < b ? a : b; } \
  inline auto max(A a, B b) { return a > b ? a : b; }
#define EMULATOR_INTEGER_FUNCTIONS(T)          \
  inline T abs(T x) { return x < 0 ? -x : x; } \
  EMULATOR_MIN_MAX(T, T)                       \
  EMULATOR_MIN_MAX(unsigned T, unsigned T)     \
  EMULATOR_MIN_MAX(T, unsigned T)              \
  EMULATOR_MIN_MAX(unsigned T, T)

EMULATOR_INTEGER_FUNCTIONS(int)
EMULATOR_INTEGER_FUNCTIONS(long)
EMULATOR_INTEGER_FUNCTIONS(long long)
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
