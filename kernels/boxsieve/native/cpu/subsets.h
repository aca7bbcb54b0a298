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
  RowCopier(const Py_buffer& array, int row_axis, const std::vector<int>& rows, char* to)
      : array_(array), row_axis_(row_axis), rows_(rows), to_(to) {}

  void copy(const char* from, int axis, Watch& watch) {
    const i64 count = axis == row_axis_ ? i64(rows_.size()) : array_.shape[axis];
    if (axis + 1 < array_.ndim) {
      for (i64 i = 0; i < count; ++i)
        copy(from + (axis == row_axis_ ? rows_[i] : i) * array_.strides[axis], axis + 1, watch);
      return;
    }
    const i64 size = array_.itemsize;
    if (axis != row_axis_ && array_.strides[axis] == size)
      std::memcpy(to_, from, count * size);
    else
      (size == 1   ? gather<u8>
       : size == 2 ? gather<u16>
       : size == 4
           ? gather<u32>
           : gather<u64>)(from, array_.strides[axis], axis == row_axis_ ? rows_.data() : nullptr, count, to_);
    to_ += count * size;
    watch.spend(1 + count / 16);
  }

 private:
  template <class T>
  static void gather(const char* from, i64 stride, const int* rows, i64 count, char* to) {
#pragma GCC unroll 4
    for (i64 i = 0; i < count; ++i)
      std::memcpy(to + i * sizeof(T), from + (rows ? rows[i] : i) * stride, sizeof(T));
  }

  const Py_buffer& array_;
  const int row_axis_;
  const std::vector<int>& rows_;
  char* to_;
};

// Whether int32 row numbers ascend from 0 or more to less than `end`.
inline bool rows_ascend(nb::handle numbers, int end) {
  const Borrowed rows(numbers, PyBUF_C_CONTIGUOUS);
  int last = -1;
  for (i64 i = 0; i < rows.len / 4; ++i) {
    const int row = read<int>(rows.address() + 4 * i);
    if (row <= last) return false;
    last = row;
  }
  return last < end;
}
