// Select's first pass: finds the few stored values that lie outside a band.
//
// Where they lie cannot be predicted, and a branch or a store that waited to know would hold up the loads
// after it. So findings are first collected as bits, in a register.
//
// Memory delivers several distant lines of values nearly twice as fast as one, so they are read side by side.
#pragma once
#include <algorithm>

#include "bands.h"
#include "watch.h"

constexpr int kPrefetchBytes = 512, kGroupBytes = 4 * kVectorBytes, kLinesAtOnce = 8;

// `load_as` for a vector of adjacent values. tests/library/test_screen.py holds the two to the same bits.
template <Storage kStorage>
inline Vector<float> load_vector(const View& view, const char* at) {
  using T = Stored<kStorage>;
  typename VectorOf<T, kLanesOf<float> * sizeof(T)>::Type stored;
  std::memcpy(&stored, at, sizeof(stored));
#if defined(__AVX512BW__)
  if constexpr (kStorage == Storage::FLOAT16) return _mm512_maskz_cvtph_ps(0xffff, __m256i(stored));
#elif defined(__AVX2__) && defined(__F16C__)
  if constexpr (kStorage == Storage::FLOAT16) return _mm256_cvtph_ps(__m128i(stored));
#endif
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

// Equally long runs of adjacent values.
struct Lines {
  const char* address;
  i64 stride, length;
  int count;
};

// A byte for each of the eight groups of four vectors from `first`, with a bit for each of up to eight lines
// in which that group may hold a value outside the band. A last, short group takes in values before it.
template <class AnyBand>
[[gnu::noinline]] u64 groups_outside(const AnyBand band, const Lines lines, i64 first) {
  constexpr int kSize = sizeof(typename AnyBand::Element), kGroup = kGroupBytes / kSize;
  if (lines.length < kGroup) return lowest_bits(lines.count);
  u64 groups = 0;
  for (int shift = 0; shift < 64 && first < lines.length; shift += 8, first += kGroup) {
    const char* at = lines.address + std::min(first, lines.length - kGroup) * kSize;
    for (int bit = shift; bit < shift + lines.count; ++bit, at += lines.stride) {
#pragma GCC unroll 4
      for (int byte = 0; byte < kGroupBytes; byte += 64) __builtin_prefetch(at + kPrefetchBytes + byte);
      const auto values = [&](int k) {
        return read<Vector<typename AnyBand::Element>>(at + k * kVectorBytes);
      };
      groups |= u64(!all_lanes(band.surely_inside(values(0), values(1), values(2), values(3)))) << bit;
    }
  }
  return groups;
}

template <class T>
constexpr int kStretchOf = std::min<int>(kGroupBytes / sizeof(T), 64);

// Calls visit(line, first, size) for each stretch of values that may leave the band. Those with one `first`
// come in the order of their lines.
template <class AnyBand, class Visit>
inline void for_each_stretch(const AnyBand& band, const Lines lines, Watch& watch, Visit visit) {
  constexpr int kGroup = kGroupBytes / sizeof(typename AnyBand::Element);
  constexpr int kStretch = kStretchOf<typename AnyBand::Element>;
  for (int line = 0; line < lines.count; line += kLinesAtOnce) {
    const Lines some = {lines.address + line * lines.stride, lines.stride, lines.length,
                        std::min(lines.count - line, kLinesAtOnce)};
    for (i64 first = 0; first < lines.length; first += 8 * kGroup) {
      for_each_bit(groups_outside(band, some, first), [&](int bit) {
        const i64 start = first + bit / 8 * kGroup, end = std::min(start + kGroup, lines.length);
        for (i64 part = start; part < end; part += kStretch)
          visit(line + bit % 8, part, int(std::min<i64>(end - part, kStretch)));
        watch.spend(kGroup / 4);
      });
      watch.spend(4);
    }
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
  const bool is_by_column = view.row_stride == kSize && columns > 1;
  const auto screen = [&](const Lines lines, i64 first_place) {
    for_each_stretch(band, lines, watch, [&](int line, i64 first, int size) {
      const char* at = lines.address + line * lines.stride + first * kSize;
      for_each_bit(failures_among<kStorage>(view, at, size, is_inside), [&](int hit) {
        const u32 place = u32(first_place + line * lines.length + first + hit);
        visit(is_by_column ? u32(first + hit) : place / columns, is_by_column ? line : place % columns,
              at + hit * kSize);
      });
    });
  };
  if (is_by_column) return screen({view.address, view.column_stride, row_count, int(columns)}, 0);
  const i64 total = i64(row_count) * columns;
  const i64 length = total * kSize / (kLinesAtOnce * kGroupBytes) * (kGroupBytes / kSize);
  const i64 whole = length * kLinesAtOnce;
  screen({view.address, length * kSize, length, kLinesAtOnce}, 0);
  screen({view.address + whole * kSize, 0, total - whole, 1}, whole);
}

template <Storage kStorage>
inline bool rows_fill_vectors(const View& view) {
  return view.column_stride == sizeof(Stored<kStorage>) && view.column_count >= kLanesOf<Stored<kStorage>>;
}

// Folds the values of kLinesAtOnce rows that fill vectors, some of them twice.
template <class T, class Result, class Fold>
inline Result fold_rows(const Lines rows, Result result, Fold fold) {
  const i64 last = (rows.length - kLanesOf<T>)*i64(sizeof(T));
  for (i64 offset = 0; offset < last + kVectorBytes; offset += kVectorBytes) {
    const char* at = rows.address + std::min(offset, last);
#pragma GCC unroll 8
    for (int row = 0; row < kLinesAtOnce; ++row, at += rows.stride)
      result = fold(result, read<Vector<T>>(at));
  }
  return result;
}

template <class AnyBand>
inline bool rows_are_inside(const AnyBand& band, const Lines rows) {
  using T = typename AnyBand::Element;
  const auto fold = [&](auto inside, Vector<T> values) { return inside & band.inside(values); };
  return all_lanes(fold_rows<T>(rows, Vector<T>{} == 0, fold));
}

// Whether floats all lie from +0 to 1, by one instruction a vector: as unsigned integers, all others are
// larger.
template <Storage kStorage>
inline bool rows_are_probabilities(const Lines rows) {
  if constexpr (kStorage <= Storage::BFLOAT16) {
    using Bits = std::conditional_t<kStorage == Storage::FLOAT32, u32, u16>;
    constexpr Bits kOne = kStorage == Storage::FLOAT32   ? 0x3f800000
                          : kStorage == Storage::FLOAT16 ? 0x3c00
                                                         : 0x3f80;
    const auto fold = [](auto a, auto b) { return larger(a, b); };
    return all_lanes(fold_rows<Bits>(rows, splat(kOne), fold) == kOne);
  }
  return false;
}
