// The shape shared by the models of CUB's block primitives.
#pragma once

namespace emulator {

// The caller's line, as a default argument that no real argument can be mistaken for.
struct Line {
  struct Here {};
  int number;
  Line(Here = {}, int number = __builtin_LINE()) : number(number) {}
};

// Each thread brings a slot; `combine(slot_of)` runs once all have come. As in CUB, the storage is
// written on the way in and read on the way out, with no barrier before or after.
template <unsigned kThreads, class Storage, class Slot, class Function>
EMULATOR_INLINE void collective(Line line, Storage& storage, Slot& slot, Function combine) {
  const Combine run = [](void* const* slots, void* context) {
    (*static_cast<Function*>(context))(
        [slots](int thread) -> Slot& { return *static_cast<Slot*>(slots[thread]); });
  };
  block_collective(line.number, kThreads, &storage, sizeof(Storage), &slot, run, &combine);
}

template <class T, int kCount>
struct Storage {
  alignas(T) alignas(4) unsigned char bytes[kCount * sizeof(T)];
};

}  // namespace emulator
