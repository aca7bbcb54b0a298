// What a compiled module and the runtime know of each other.
#pragma once

namespace emulator {

using Address = __UINTPTR_TYPE__;
using Bits = unsigned long long;

// Fills memory that nobody has written: a huge positive float, half or integer. 0x00 and 0xFF
// would pass for padding.
constexpr unsigned char kPoison = 0x7B;
constexpr Bits kPoisonBits = 0x0101010101010101ull * kPoison;
constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kWarpSize = 32;

struct Parameter {
  int kind;  // 'p'ointer, 'f'loat, 'i'nteger, 'b'ool or 's'truct
  int size;
};

struct Kernel {
  void (*invoke)(void* const* arguments);
  const Parameter* parameters;
  int parameter_count;
  int max_threads;
  // The module's code and constants come first; its zero-filled data is its __shared__ variables.
  char* module_begin;
  char* shared_begin;
  char* shared_end;
};

enum class WarpOperation { kSync, kShuffle, kVote, kMatch };

// Runs once, when every thread has arrived; slots[t] is what thread t brought.
using Combine = void (*)(void* const* slots, void* context);

#pragma GCC visibility push(default)
// Returns how many threads passed a true predicate. `line` tells barriers apart.
int block_barrier(int line, bool predicate);
void block_collective(int line, unsigned threads, void* storage, Address storage_size, void* slot,
                      Combine combine, void* context);
Bits warp_collective(WarpOperation operation, unsigned mask, Bits value, unsigned source_lane);
// Nothing else runs between the two halves of an atomic.
Bits begin_atomic(const void* address, Address size);
void end_atomic(void* address, Address size, Bits value);
void thread_fence();
[[noreturn]] void trap();
#pragma GCC visibility pop

}  // namespace emulator
