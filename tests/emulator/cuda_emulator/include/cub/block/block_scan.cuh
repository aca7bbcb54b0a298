// A model of cub::BlockScan: its results and its rules, not its algorithm.
#pragma once

#include <emulator/collective.h>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int kThreads, BlockScanAlgorithm kAlgorithm = BLOCK_SCAN_RAKING>
class BlockScan {
 public:
  using TempStorage =
      emulator::Storage<T, kAlgorithm == BLOCK_SCAN_WARP_SCANS ? (kThreads + 31) / 32 : kThreads>;

  explicit BlockScan(TempStorage& storage) : storage_(storage) {}

  EMULATOR_INLINE void ExclusiveSum(T input, T& output, T& aggregate, emulator::Line line = {}) {
    Slot mine{input, T{}};
    emulator::collective<kThreads>(line, storage_, mine, [](auto slot_of) {
      T total{};
      for (int thread = 0; thread < kThreads; ++thread) {
        const T value = slot_of(thread).value;
        slot_of(thread).value = total;
        total = total + value;
      }
      for (int thread = 0; thread < kThreads; ++thread) slot_of(thread).total = total;
    });
    output = mine.value;
    aggregate = mine.total;
  }

  template <int kItems>
  EMULATOR_INLINE void ExclusiveSum(T (&input)[kItems], T (&output)[kItems], T& aggregate,
                                    emulator::Line line = {}) {
    T running{};
    for (const T& item : input) running = running + item;
    ExclusiveSum(running, running, aggregate, line);
    for (int item = 0; item < kItems; ++item) {
      const T value = input[item];
      output[item] = running;
      running = running + value;
    }
  }

  template <class Input, class Output>
  EMULATOR_INLINE void ExclusiveSum(Input&& input, Output& output, emulator::Line line = {}) {
    T aggregate;
    ExclusiveSum(input, output, aggregate, line);
  }

 private:
  struct Slot {
    T value, total;
  };

  TempStorage& storage_;
};

}  // namespace cub
