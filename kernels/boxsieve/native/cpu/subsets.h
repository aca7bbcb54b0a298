// The rows that a prefilter keeps: their list, and their copies.
#pragma once
#include <algorithm>
#include <bit>

#include "interpreter.h"

// The marked rows, and up to an eighth more, so that their count has few significant bits. Nearly every frame
// has another count, and planning for one takes far longer than the spare rows do.
inline std::vector<int> list_rows(const std::vector<u64>& marks, int row_count) {
  constexpr int kCountBits = 4;
  u32 count = 0;
  for (const u64 word : marks)
    if (word) count += std::popcount(word);
  u32 spare = -count % (1u << std::max(int(std::bit_width(count)) - kCountBits, 0));
  std::vector<int> rows;
  rows.reserve(count + spare);
  for (std::size_t word = 0; word < marks.size(); ++word) {
    u64 bits = marks[word];
    for (; spare && ~bits; --spare) bits |= bits + 1;
    for (; bits; bits &= bits - 1) rows.push_back(int(word * 64) + std::countr_zero(bits));
  }
  while (!rows.empty() && rows.back() >= row_count) rows.pop_back();
  return rows;
}

// Copies an array in C order, with only some of the entries along one axis.
class RowCopier {
 public:
  RowCopier(const NumPyArray& array, int row_axis, const std::vector<int>& rows, char* to)
      : array_(array), row_axis_(row_axis), rows_(rows), to_(to) {
    const int last = array.rank - 1;
    if (last != row_axis && array.strides[last] == array.type->item_size) return;
    offsets_.resize(count_along(last));
    for (std::size_t i = 0; i < offsets_.size(); ++i) offsets_[i] = offset_along(last, i);
  }

  void copy(const char* from, int axis, Watch& watch) {
    const i64 count = count_along(axis), size = array_.type->item_size;
    if (axis + 1 < array_.rank) {
      for (i64 i = 0; i < count; ++i) copy(from + offset_along(axis, i), axis + 1, watch);
      return;
    }
    if (offsets_.empty())
      std::memcpy(to_, from, count * size);
    else
      (size == 1   ? gather<1>
       : size == 2 ? gather<2>
       : size == 4 ? gather<4>
                   : gather<8>)(from, offsets_, to_);
    to_ += count * size;
    watch.spend(1 + count / 16);
  }

 private:
  i64 count_along(int axis) const { return axis == row_axis_ ? std::ssize(rows_) : array_.shape[axis]; }
  i64 offset_along(int axis, i64 i) const {
    return (axis == row_axis_ ? rows_[i] : i) * array_.strides[axis];
  }

  template <int kSize>
  static void gather(const char* from, std::span<const i64> offsets, char* to) {
    const std::size_t count = offsets.size();
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) std::memcpy(to + i * kSize, from + offsets[i], kSize);
  }

  const NumPyArray& array_;
  const int row_axis_;
  const std::vector<int>& rows_;
  std::vector<i64> offsets_;  // Along the last axis, unless all of it lies side by side.
  char* to_;
};

// Whether int32 row numbers ascend from 0 or more to less than `end`.
inline bool rows_ascend(nb::handle numbers, int end) {
  const NumPyArray& rows = NumPy::open_dense(numbers);
  int last = -1;
  for (i64 i = 0, count = rows.byte_count() / 4; i < count; ++i) {
    const int row = read<int>(rows.data + 4 * i);
    if (row <= last) return false;
    last = row;
  }
  return last < end;
}
