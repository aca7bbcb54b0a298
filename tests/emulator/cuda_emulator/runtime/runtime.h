// The state of the one launch in progress. Python lets one kernel run at a time.
#pragma once

#include <emulator/abi.h>

#include <cstdint>

#define EXPORT extern "C" __attribute__((visibility("default")))
// Where in the module the present runtime function was called from.
#define CALLER (emulator::code_offset(__builtin_return_address(0)))

namespace emulator {

// cudaError_t values.
constexpr int kIllegalAddress = 700;
constexpr int kMisalignedAddress = 716;
constexpr int kLaunchFailure = 719;

using CodeOffset = std::uint32_t;

struct Span {
  Address begin, size;
  bool holds(Address address) const { return address - begin < size; }
};

struct Launch {
  Span constants, shared, stacks;
  int device;
  bool has_several_blocks;
  unsigned thread;
  // A clock that ticks when a barrier opens, and when the block and each warp last passed one.
  std::uint64_t now, block_synced_at, warp_synced_at[kMaxThreads / kWarpSize];
};

inline Launch launch;

inline CodeOffset code_offset(void* return_address) {
  return reinterpret_cast<Address>(return_address) - 1 - launch.constants.begin;
}

// Ends the launch. Python turns each "@%x" of a CodeOffset into a source line.
[[noreturn]] __attribute__((format(printf, 2, 3), cold)) void fault(int status, const char* format, ...);

// Drawn from the seed.
unsigned random_below(unsigned limit);

// Now and then lets another thread run first, so that `*count += 1` loses updates as on a GPU.
void maybe_preempt();

// fibers.cpp
using Context = void*;
extern "C" void switch_context(Context* save, Context resume);
// The threads' stacks, and before them room for one pointer a thread.
Span map_stacks();
Context new_context(unsigned stack, void (*entry)());
// Sets whether subnormal floats count as zero, and returns the former setting.
bool flush_subnormals(bool flush);

}  // namespace emulator
