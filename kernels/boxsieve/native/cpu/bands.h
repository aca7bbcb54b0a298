// Tests vectors of stored values against a range of numbers, without converting any.
#pragma once
#include <tuple>

#include "../common/storage.h"
#include "vectors.h"

// Floats that the processor compares as they are.
template <class T>
class FloatBand {
 public:
  using Element = T;
  FloatBand(const View&, float low, float high)
      : low_(splat<T>(low)), high_(splat<T>(high)), has_floor_(low != -INFINITY) {}
  bool holds_everything() const { return false; }
  auto inside(Vector<T> values) const { return (values >= low_) & (values <= high_); }
  auto surely_inside(Vector<T> a, Vector<T> b, Vector<T> c, Vector<T> d) const {
    if (has_floor_) return (inside(a) & inside(b)) & (inside(c) & inside(d));
    return ((a <= high_) & (b <= high_)) & ((c <= high_) & (d <= high_));
  }

 private:
  Vector<T> low_, high_;
  bool has_floor_;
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
    holds_zero_ = first < 0 && last >= 0;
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
      if (!holds_zero_) return (inside(a) & inside(b)) & (inside(c) & inside(d));
      // Signed, the largest bits are the highest positive value; unsigned, the lowest negative one.
      const auto bits = [](Vector<T> values) { return std::bit_cast<Vector<u16>>(values); };
      const auto deepest = larger(larger(bits(a), bits(b)), larger(bits(c), bits(d)));
      return (most <= high_) & (deepest <= bits(in_order(low_)));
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
  bool holds_everything_, holds_zero_;
};

// The stored values that stand for a number from `low` to `high`.
template <Storage kStorage>
using Band = std::tuple_element_t<
    int(kStorage),
    std::tuple<FloatBand<float>, IntegerBand<Storage::FLOAT16, short, ~0x7c00, 0x7c00>,
               IntegerBand<Storage::BFLOAT16, short, ~0x7f80, 0x7f80>, FloatBand<double>,
               IntegerBand<Storage::INT8, signed char, -128, 127>, IntegerBand<Storage::UINT8, u8, 0, 255>>>;

template <Storage kStorage>
using Stored = typename Band<kStorage>::Element;
