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
  auto outside(Vector<T> values) const { return ~((values >= low_) & (values <= high_)); }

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

  auto outside(Vector<T> values) const {
    values = in_order(values);
    return (values < low_) | (values > high_);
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

constexpr int kScreenedAtOnce = 4096;

// Lists which of `count` adjacent values may lie outside the band, and returns how many.
template <class AnyBand>
inline int list_outside(const AnyBand& band, const char* at, int count, int* hits) {
  using T = typename AnyBand::Element;
  constexpr int kLanes = kLanesOf<T>, kSize = sizeof(T), kPrefetchBytes = 2048;
  int hit_count = 0;
  if (count < kLanes) {
    for (; hit_count < count; ++hit_count) hits[hit_count] = hit_count;
    return hit_count;
  }
  const auto outside = [&](int first) { return band.outside(read<Vector<T>>(at + first * kSize)); };
  const auto list = [&](Lanes<T> lanes, int first) {
    while (lanes) hits[hit_count++] = first + lanes.pop();
  };
  int first = 0;
  for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
    for (int line = 0; line < 4 * kVectorBytes; line += 64)
      __builtin_prefetch(at + first * kSize + kPrefetchBytes + line);
    const auto a = outside(first), b = outside(first + kLanes);
    const auto c = outside(first + 2 * kLanes), d = outside(first + 3 * kLanes);
    if (!Lanes<T>((a | b) | (c | d))) [[likely]]
      continue;
    list(Lanes<T>(a), first), list(Lanes<T>(b), first + kLanes);
    list(Lanes<T>(c), first + 2 * kLanes), list(Lanes<T>(d), first + 3 * kLanes);
  }
  for (; first < count; first += kLanes) {
    const int start = std::min(first, count - kLanes);  // The last load overlaps the one before it.
    Lanes<T> lanes(outside(start));
    lanes.drop_below(first - start);
    list(lanes, start);
  }
  return hit_count;
}

// Whether a vector's worth or more of adjacent values all lie in the band.
template <class AnyBand>
inline bool all_inside(const AnyBand& band, const char* at, int count) {
  using T = typename AnyBand::Element;
  const char* last = at + i64(count - kLanesOf<T>) * i64(sizeof(T));
  auto outside = band.outside(read<Vector<T>>(last));
  for (; at < last; at += kVectorBytes) outside |= band.outside(read<Vector<T>>(at));
  return !Lanes<T>(outside);
}
