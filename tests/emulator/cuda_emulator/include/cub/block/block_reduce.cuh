// A model of cub::BlockReduce: its results and its rules, not its algorithm.
#pragma once

#include <emulator/collective.h>

namespace cub {

template <class T, int kThreads>
class BlockReduce {
 public:
  using TempStorage = emulator::Storage<T, (kThreads + 31) / 32>;

  explicit BlockReduce(TempStorage& storage) : storage_(storage) {}

  // Only thread 0 gets the result; the others get poison.
  template <class Operation>
  EMULATOR_INLINE T Reduce(T input, Operation operation, emulator::Line line = {}) {
    emulator::collective<kThreads>(line, storage_, input, [&](auto value_of) {
      // Pairwise, so that a float sum does not come out as a serial loop's would.
      for (int step = 1; step < kThreads; step *= 2) {
        for (int thread = 0; thread + step < kThreads; thread += 2 * step) {
          value_of(thread) = operation(value_of(thread), value_of(thread + step));
        }
      }
    });
    if (threadIdx.x != 0) emulator::poison(input);
    return input;
  }

  EMULATOR_INLINE T Sum(T input, emulator::Line line = {}) {
    return Reduce(input, [](const T& a, const T& b) { return a + b; }, line);
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub
