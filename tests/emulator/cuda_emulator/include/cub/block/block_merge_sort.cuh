// A model of cub::BlockMergeSort: its results and its rules, not its algorithm.
#pragma once

#include <emulator/collective.h>

namespace cub {

template <class Key, int kThreads, int kItems>
class BlockMergeSort {
  static_assert((kThreads & (kThreads - 1)) == 0, "BlockMergeSort needs a power of two of threads");
  static constexpr int kCount = kThreads * kItems;

 public:
  using TempStorage = emulator::Storage<Key, kCount + 1>;

  explicit BlockMergeSort(TempStorage& storage) : storage_(storage) {}

  // Thread t ends with ranks [t * kItems, (t + 1) * kItems). Equal keys keep no order: CUB's Sort
  // promises none.
  template <class Compare>
  EMULATOR_INLINE void Sort(Key (&keys)[kItems], Compare before, emulator::Line line = {}) {
    emulator::collective<kThreads>(line, storage_, keys, [&](auto keys_of) {
      Key heap[kCount];
      for (int i = 0; i < kCount; ++i) heap[i] = keys_of(i / kItems)[i % kItems];
      for (int root = kCount / 2 - 1; root >= 0; --root) sink(heap, kCount, root, heap[root], before);
      for (int last = kCount - 1; last >= 0; --last) {
        keys_of(last / kItems)[last % kItems] = heap[0];
        sink(heap, last, 0, heap[last], before);
      }
    });
  }

 private:
  template <class Compare>
  static void sink(Key* heap, int size, int hole, Key key, Compare& before) {
    for (int child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
      if (child + 1 < size) child += before(heap[child], heap[child + 1]);
      if (!before(key, heap[child])) break;
      heap[hole] = heap[child];
    }
    heap[hole] = key;
  }

  TempStorage& storage_;
};

}  // namespace cub
