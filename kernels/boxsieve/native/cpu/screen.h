// Select's first pass: finds the few stored values that lie outside a band, without converting any.
#pragma once
#include <algorithm>
#include <tuple>

#include "../common/storage.h"
#include "vectors.h"

// Floats that the processor compares as they are.
template <class T>
class FloatBand {
 public:
  using Element = T;
  FloatBand(const View&, float low, float high) : low_(splat<T>(low)), high_(splat<T>(high)) {}
  bool holds_everything() const { return false; }
  auto inside(Vector<T> values) const { return (values >= low_) & (values <= high_); }
  auto surely_inside(Vector<T> a, Vector<T> b, Vector<T> c, Vector<T> d) const {
    return (inside(a) & inside(b)) & (inside(c) & inside(d));
  }

 private:
  Vector<T> low_, high_;
};

// Integers, and 16-bit floats as integers in the same order. NaNs lie beyond both infinities.
template <Storage kStorage, class T, int kFirst, int kLast>
class IntegerBand {
 public:
  using Element = T;

  IntegerBand(const View& view, float low, float high) {
    const int first = first_where(view, [&](float value) { return value >= low; });
    const int last = first_where(view, [&](float value) { return !(value <= high); }) - 1;
    holds_everything_ = sizeof(T) == 1 && first == kFirst && last == kLast;
    low_ = splat(T(first <= last ? first : kLast));
    high_ = splat(T(first <= last ? last : kFirst));
  }

  bool holds_everything() const { return holds_everything_; }

  auto inside(Vector<T> values) const {
    values = in_order(values);
    return ~((values < low_) | (values > high_));
  }

  // By the extremes of four vectors, which takes fewer steps.
  auto surely_inside(Vector<T> a, Vector<T> b, Vector<T> c, Vector<T> d) const {
    const Vector<T> most = larger(larger(a, b), larger(c, d));
    if constexpr (sizeof(T) == 1) {
      return (smaller(smaller(a, b), smaller(c, d)) >= low_) & (most <= high_);
    } else {
      // Signed, the largest bits are the highest positive value; unsigned, the lowest negative one.
      const auto bits = [](Vector<T> values) { return std::bit_cast<Vector<u16>>(values); };
      const auto deepest = larger(larger(bits(a), bits(b)), larger(bits(c), bits(d)));
      const Vector<T> holds_zero = (low_ < 0) & (high_ >= 0);
      return holds_zero & (most <= high_) & (deepest <= bits(in_order(low_)));
    }
  }

 private:
  // Its own inverse.
  template <class Bits>
  static Bits in_order(Bits bits) {
    if constexpr (sizeof(T) == 2)
      return bits ^ ((bits >> 15) & 0x7fff);
    else
      return bits;
  }

  template <class Predicate>
  static int first_where(const View& view, Predicate holds) {
    int low = kFirst, high = kLast + 1;
    while (low < high) {
      const int middle = (low + high) >> 1;
      const T stored = T(in_order(middle));
      if (holds(load_as<kStorage>(view, reinterpret_cast<const char*>(&stored))))
        high = middle;
      else
        low = middle + 1;
    }
    return low;
  }

  Vector<T> low_, high_;
  bool holds_everything_;
};

// The stored values that stand for a number from `low` to `high`.
template <Storage kStorage>
using Band = std::tuple_element_t<
    int(kStorage),
    std::tuple<FloatBand<float>, IntegerBand<Storage::FLOAT16, short, ~0x7c00, 0x7c00>,
               IntegerBand<Storage::BFLOAT16, short, ~0x7f80, 0x7f80>, FloatBand<double>,
               IntegerBand<Storage::INT8, signed char, -128, 127>, IntegerBand<Storage::UINT8, u8, 0, 255>>>;

constexpr int kScreenedAtOnce = 4096, kPrefetchBytes = 2048;

// Lists which of `count` adjacent values may lie outside the band, and returns how many.
template <class AnyBand>
inline int list_outside(const AnyBand band, const char* at, int count, int* hits) {
  using T = typename AnyBand::Element;
  constexpr int kLanes = kLanesOf<T>, kSize = sizeof(T);
  int hit_count = 0;
  if (count < kLanes) {
    for (; hit_count < count; ++hit_count) hits[hit_count] = hit_count;
    return hit_count;
  }
  const auto values = [&](int first) { return read<Vector<T>>(at + first * kSize); };
  const auto inside = [&](int first) { return band.inside(values(first)); };
  int first = 0;
  for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
#pragma GCC unroll 4
    for (int line = 0; line < 4 * kVectorBytes; line += 64)
      __builtin_prefetch(at + first * kSize + kPrefetchBytes + line);
    if (Lanes<T>(band.surely_inside(values(first), values(first + kLanes), values(first + 2 * kLanes),
                                    values(first + 3 * kLanes)))
            .is_all()) [[likely]]
      continue;
    // Which of the four it was cannot be predicted, so they are listed without a branch.
    int starts[4], start_count = 0;
#pragma GCC unroll 4
    for (int start = first; start < first + 4 * kLanes; start += kLanes)
      starts[start_count] = start, start_count += !Lanes<T>(inside(start)).is_all();
    for (int k = 0; k < start_count; ++k)
      for (Lanes<T> lanes(~inside(starts[k])); lanes;) hits[hit_count++] = starts[k] + lanes.pop();
  }
  for (; first < count; first += kLanes) {
    const int start = std::min(first, count - kLanes);  // The last load overlaps the one before it.
    Lanes<T> lanes(~inside(start));
    for (lanes.drop_below(first - start); lanes;) hits[hit_count++] = start + lanes.pop();
  }
  return hit_count;
}

// Folds a vector's worth or more of adjacent values, some of them twice.
template <class T, class Result, class Fold>
inline Result fold_vectors(const char* at, int count, Result result, Fold fold) {
  const char* last = at + i64(count - kLanesOf<T>) * i64(sizeof(T));
  for (; at + kVectorBytes < last; at += 2 * kVectorBytes) {
    __builtin_prefetch(at + kPrefetchBytes);
    result = fold(fold(result, read<Vector<T>>(at)), read<Vector<T>>(at + kVectorBytes));
  }
  return fold(fold(result, read<Vector<T>>(std::min(at, last))), read<Vector<T>>(last));
}

template <class AnyBand>
inline bool all_inside(const AnyBand& band, const char* at, int count) {
  using T = typename AnyBand::Element;
  const auto fold = [&](auto inside, Vector<T> values) { return inside & band.inside(values); };
  return Lanes<T>(fold_vectors<T>(at, count, Vector<T>{} == 0, fold)).is_all();
}

// Whether floats all lie from +0 to 1, by one instruction a vector: as unsigned integers, all others are
// larger.
template <Storage kStorage>
inline bool are_probabilities(const char* at, int count) {
  if constexpr (kStorage <= Storage::BFLOAT16) {
    using Bits = std::conditional_t<kStorage == Storage::FLOAT32, u32, u16>;
    constexpr Bits kOne = kStorage == Storage::FLOAT32   ? 0x3f800000
                          : kStorage == Storage::FLOAT16 ? 0x3c00
                                                         : 0x3f80;
    return Lanes<Bits>(fold_vectors<Bits>(at, count, splat(kOne),
                                          [](auto a, auto b) { return larger(a, b); }) == kOne)
        .is_all();
  }
  return false;
}
