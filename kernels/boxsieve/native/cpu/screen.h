// Select's first pass: finds the few stored values that lie outside a band.
//
// Where they lie cannot be predicted, and a branch or a store that waited to know would hold up the loads
// after it. So findings are first collected as bits, in a register.
#pragma once
#include <algorithm>

#include "bands.h"
#include "watch.h"

constexpr int kPrefetchBytes = 2048, kGroupBytes = 4 * kVectorBytes, kRowsAtOnce = 8;

// `load_as` for a vector of adjacent values. tests/library/test_screen.py holds the two to the same bits.
template <Storage kStorage>
inline Vector<float> load_vector(const View& view, const char* at) {
  using T = Stored<kStorage>;
  typename VectorOf<T, kLanesOf<float> * sizeof(T)>::Type stored;
  std::memcpy(&stored, at, sizeof(stored));
  if constexpr (std::is_floating_point_v<T>) {
    return __builtin_convertvector(stored, Vector<float>);
  } else {
    Vector<int> whole;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanesOf<float>; ++lane) whole[lane] = stored[lane];
    if constexpr (kStorage == Storage::BFLOAT16) {
      return Vector<float>(Vector<u32>(whole) << 16);
    } else if constexpr (kStorage == Storage::FLOAT16) {
      const Vector<int> magnitude = whole & 0x7fff, gap = splat((127 - 15) << 23);
      const Vector<int> normal = (magnitude << 13) + gap + ((magnitude >= 0x7c00) & gap);
      const Vector<int> small = Vector<int>(__builtin_convertvector(magnitude, Vector<float>) * 0x1p-24f);
      return Vector<float>((magnitude < 0x400 ? small : normal) | (whole & ~0x7fffffff));
    } else {
      return (__builtin_convertvector(whole, Vector<float>) - view.zero_point) * view.scale;
    }
  }
}

// A bit for each of up to 64 adjacent values that fails `holds`, a test of a vector of floats. If they are
// fewer than a vector, those just before them are read too.
template <Storage kStorage, class Holds>
inline u64 failures_among(const View& view, const char* at, int count, Holds holds) {
  constexpr int kLanes = kLanesOf<float>, kSize = sizeof(Stored<kStorage>);
  const auto test = [&](int first) {
    return u64(lane_bits(holds(load_vector<kStorage>(view, at + first * kSize))));
  };
  u64 held = 0;
  int first = 0;
#pragma GCC unroll 4
  for (; first + kLanes <= count; first += kLanes) held |= test(first) << first;
  if (first < count) held |= test(count - kLanes) >> (first + kLanes - count) << first;
  return ~held & lowest_bits(count);
}

// A bit for each of up to 64 adjacent groups of four vectors that may hold a value outside the band.
template <class AnyBand>
[[gnu::noinline]] u64 groups_outside(const AnyBand band, const char* at, int group_count) {
  u64 groups = 0;
  for (int group = 0; group < group_count; ++group, at += kGroupBytes) {
#pragma GCC unroll 4
    for (int line = 0; line < kGroupBytes; line += 64) __builtin_prefetch(at + kPrefetchBytes + line);
    const auto values = [&](int k) { return read<Vector<typename AnyBand::Element>>(at + k * kVectorBytes); };
    groups |= u64(!all_lanes(band.surely_inside(values(0), values(1), values(2), values(3)))) << group;
  }
  return groups;
}

// Calls visit(first, size) for the stretches, of up to 64 of `count` adjacent values, that may leave the
// band.
template <class AnyBand, class Visit>
inline void for_each_stretch(const AnyBand& band, const char* at, i64 count, Watch& watch, Visit visit) {
  constexpr int kSize = sizeof(typename AnyBand::Element), kGroup = kGroupBytes / kSize;
  for (i64 first = 0; first < count;) {
    const int whole_count = int(std::min<i64>((count - first) / kGroup, 64));
    // What is left at the end is screened together with the values before it, if there are enough.
    const u64 groups = whole_count ? groups_outside(band, at + first * kSize, whole_count)
                                   : !first || groups_outside(band, at + (count - kGroup) * kSize, 1);
    for_each_bit(groups, [&](int group) {
      const i64 start = first + group * kGroup, end = std::min(start + kGroup, count);
      for (i64 part = start; part < end; part += 64) visit(part, int(std::min<i64>(end - part, 64)));
      watch.spend(kGroup / 4);
    });
    watch.spend(4);
    first += std::max(whole_count, 1) * kGroup;
  }
}

// Whether `for_each_outside` can take these rows: each column lies side by side, or the whole table does.
template <Storage kStorage>
inline bool is_flat(const View& view, int row_count) {
  constexpr i64 kSize = sizeof(Stored<kStorage>);
  if (view.row_stride == kSize) return row_count >= kLanesOf<float>;
  return view.column_stride == kSize && view.row_stride == kSize * view.column_count &&
         i64(row_count) * view.column_count >= kLanesOf<float>;
}

// Calls visit(row, column, address) for each value of a view's first image that is not from `low` to `high`.
template <Storage kStorage, class Visit>
inline void for_each_outside(const View view, int row_count, float low, float high, Watch& watch,
                             Visit visit) {
  constexpr i64 kSize = sizeof(Stored<kStorage>);
  const Band<kStorage> band(view, low, high);
  const auto is_inside = [&](Vector<float> values) { return (values >= low) & (values <= high); };
  const u32 columns = view.column_count;
  const bool along_rows = view.row_stride == kSize;
  const i64 length = along_rows ? row_count : i64(row_count) * columns;
  for (u32 line = 0; line < (along_rows ? columns : 1); ++line) {
    const char* at = view.at(0, 0, line);
    for_each_stretch(band, at, length, watch, [&](i64 first, int size) {
      for_each_bit(failures_among<kStorage>(view, at + first * kSize, size, is_inside), [&](int hit) {
        const u32 place = u32(first + hit);
        visit(along_rows ? place : place / columns, along_rows ? line : place % columns, at + place * kSize);
      });
    });
  }
}

template <Storage kStorage>
inline bool rows_fill_vectors(const View& view) {
  return view.column_stride == sizeof(Stored<kStorage>) && view.column_count >= kLanesOf<Stored<kStorage>>;
}

// Folds the values of kRowsAtOnce rows that fill vectors, some of them twice.
template <class T, class Result, class Fold>
inline Result fold_rows(const View& view, const char* first, Result result, Fold fold) {
  const i64 last = i64(view.column_count - kLanesOf<T>) * i64(sizeof(T));
  const char* ahead = first + 2 * kPrefetchBytes;
  for (i64 offset = 0; offset < last + kVectorBytes; offset += kVectorBytes) {
    const char* at = first + std::min(offset, last);
#pragma GCC unroll 8
    for (int row = 0; row < kRowsAtOnce; ++row, at += view.row_stride, ahead += kVectorBytes) {
      if (row * kVectorBytes % 64 == 0) __builtin_prefetch(ahead);
      result = fold(result, read<Vector<T>>(at));
    }
  }
  return result;
}

template <class AnyBand>
inline bool rows_are_inside(const AnyBand& band, const View& view, const char* first) {
  using T = typename AnyBand::Element;
  const auto fold = [&](auto inside, Vector<T> values) { return inside & band.inside(values); };
  return all_lanes(fold_rows<T>(view, first, Vector<T>{} == 0, fold));
}

// Whether floats all lie from +0 to 1, by one instruction a vector: as unsigned integers, all others are
// larger.
template <Storage kStorage>
inline bool rows_are_probabilities(const View& view, const char* first) {
  if constexpr (kStorage <= Storage::BFLOAT16) {
    using Bits = std::conditional_t<kStorage == Storage::FLOAT32, u32, u16>;
    constexpr Bits kOne = kStorage == Storage::FLOAT32   ? 0x3f800000
                          : kStorage == Storage::FLOAT16 ? 0x3c00
                                                         : 0x3f80;
    const auto fold = [](auto a, auto b) { return larger(a, b); };
    return all_lanes(fold_rows<Bits>(view, first, splat(kOne), fold) == kOne);
  }
  return false;
}
