// The widest vectors that this build may use. The kernels are built once for each instruction set.
#pragma once
#include <bit>

#include "../common/portable.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#else
#error "boxsieve's CPU kernels are written for x86-64 and arm64"
#endif

#if defined(__AVX512BW__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int kBytes = kVectorBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};

template <class T>
using Vector = typename VectorOf<T>::Type;

template <class T>
constexpr int kLanesOf = kVectorBytes / int(sizeof(T));

template <class T>
inline Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class T>
inline Vector<T> vector_at(const T* at) {
  return read<Vector<T>>(reinterpret_cast<const char*>(at));
}

template <class T>
inline void write(T* at, Vector<T> values) {
  std::memcpy(at, &values, sizeof(values));
}

template <class Values>
inline Values larger(Values a, Values b) {
  return a > b ? a : b;
}

template <class Values>
inline Values smaller(Values a, Values b) {
  return a < b ? a : b;
}

// From 1 to 64 of them.
inline u64 lowest_bits(int count) { return ~0ull >> (64 - count); }

template <class Visit>
inline void for_each_bit(u64 bits, Visit visit) {
  for (; bits; bits &= bits - 1) visit(std::countr_zero(bits));
}

// Whether a comparison holds in every lane.
template <class Comparison>
inline bool all_lanes(Comparison holds) {
#if defined(__AVX512BW__)
  return _mm512_movepi8_mask(__m512i(holds)) == ~0ull;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(__m256i(holds)) == -1;
#elif defined(__SSE2__)
  return _mm_movemask_epi8(__m128i(holds)) == 0xffff;
#else
  return std::bit_cast<u64>(vshrn_n_u16(std::bit_cast<uint16x8_t>(holds), 4)) == ~0ull;
#endif
}

// A bit for each lane in which a comparison holds.
inline u32 lane_bits(Vector<int> holds) {
#if defined(__AVX512BW__)
  return _mm512_movepi32_mask(__m512i(holds));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(holds));
#elif defined(__SSE2__)
  return _mm_movemask_ps(__m128(holds));
#else
  return vaddvq_u32(std::bit_cast<uint32x4_t>(holds & Vector<int>{1, 2, 4, 8}));
#endif
}

inline u32 positive_lanes(Vector<float> values) { return lane_bits(values > 0.0f); }
