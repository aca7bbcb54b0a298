// The widest vectors that this build may use. The kernels are built once for each instruction set.
#pragma once
#include <bit>

#include "../common/portable.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

#if defined(__AVX512BW__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
};

template <class T>
using Vector = typename VectorOf<T>::Type;

template <class T>
constexpr int kLanesOf = kVectorBytes / int(sizeof(T));

template <class T>
inline Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class Values>
inline Values larger(Values a, Values b) {
  return a > b ? a : b;
}

template <class Values>
inline Values smaller(Values a, Values b) {
  return a < b ? a : b;
}

// The lanes in which a comparison holds.
template <class T>
class Lanes {
 public:
  template <class Comparison>
  explicit Lanes(Comparison holds) : bits_(byte_bits(std::bit_cast<Vector<u8>>(holds))) {}

  explicit operator bool() const { return bits_ != 0; }
  bool is_all() const { return bits_ == ~0ull >> (64 - kVectorBytes * kByteBits); }
  int first() const { return std::countr_zero(bits_) / kLaneBits; }
  int first_or_last() const { return std::countr_zero(bits_ | kLastLane) / kLaneBits; }
  void drop_below(int lane) { bits_ &= ~0ull << lane * kLaneBits; }

  int pop() {
    const int lane = first();
    bits_ &= kLowestBits;
    bits_ &= bits_ - 1;
    return lane;
  }

 private:
#if defined(__AVX512BW__)
  static constexpr int kByteBits = 1;
  static u64 byte_bits(Vector<u8> bytes) { return _mm512_movepi8_mask(__m512i(bytes)); }
#elif defined(__AVX2__)
  static constexpr int kByteBits = 1;
  static u64 byte_bits(Vector<u8> bytes) { return u32(_mm256_movemask_epi8(__m256i(bytes))); }
#elif defined(__SSE2__)
  static constexpr int kByteBits = 1;
  static u64 byte_bits(Vector<u8> bytes) { return u32(_mm_movemask_epi8(__m128i(bytes))); }
#elif defined(__ARM_NEON)
  static constexpr int kByteBits = 4;
  static u64 byte_bits(Vector<u8> bytes) {
    return std::bit_cast<u64>(vshrn_n_u16(std::bit_cast<uint16x8_t>(bytes), 4));
  }
#else
#error "boxsieve's CPU kernels are written for x86-64 and arm64"
#endif
  static constexpr int kLaneBits = kByteBits * int(sizeof(T));
  static constexpr u64 kLowestBits = ~0ull / ((1ull << kLaneBits) - 1);
  static constexpr u64 kLastLane = 1ull << (kLanesOf<T> - 1) * kLaneBits;

  u64 bits_;
};

// A bit for each lane that is above 0.
inline u32 positive_lanes(Vector<float> values) {
#if defined(__AVX512BW__)
  return _mm512_cmp_ps_mask(values, _mm512_setzero_ps(), _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(values > 0.0f));
#elif defined(__SSE2__)
  return _mm_movemask_ps(__m128(values > 0.0f));
#else
  return vaddvq_u32(std::bit_cast<uint32x4_t>((values > 0.0f) & Vector<int>{1, 2, 4, 8}));
#endif
}
