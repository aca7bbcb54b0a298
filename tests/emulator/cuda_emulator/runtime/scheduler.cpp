// Runs a grid: one block at a time, one thread at a time, both in an order drawn from the seed.
// A thread runs until it waits at a barrier or a warp collective, or is preempted at a global store.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "blocks.h"

struct Index {
  unsigned x, y, z;
};

#pragma GCC visibility push(default)
Index threadIdx, blockIdx, blockDim{1, 1, 1}, gridDim{1, 1, 1};
#pragma GCC visibility pop

namespace emulator {
namespace {

constexpr unsigned kPreemptOneIn = 8;

struct Thread {
  Context context;  // Null until the thread first waits.
  Bits value;       // What it brought to a warp collective,
  Bits result;      // and what it takes away.
  unsigned mask;
  unsigned source_lane;
  WarpOperation operation;
  CodeOffset code;
};

struct Barrier {
  unsigned arrived, votes, first_thread;
  int line;
  CodeOffset code;
};

struct Block {
  unsigned ready_count, finished, stacks_used;
  unsigned last_votes;
  Barrier barrier;
  unsigned waiting_lanes[kMaxThreads / kWarpSize];
};

const Kernel* kernel;
void* const* arguments;
Context host;
Block block;
unsigned blocks_left;
Thread threads[kMaxThreads];
std::uint16_t ready[kMaxThreads];  // A stack, so that a released warp runs far ahead of the others.
std::uint64_t random_state;
int fault_status;
char fault_text[1024];

// Puts the thread at a random place among those made ready since `first`.
void make_ready(unsigned thread, unsigned first) {
  const unsigned place = first + random_below(block.ready_count - first + 1);
  ready[block.ready_count++] = ready[place];
  ready[place] = thread;
}

void make_all_ready() {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) make_ready(thread, 0);
}

[[noreturn]] void report_deadlock() {
  for (unsigned warp = 0; warp * kWarpSize < blockDim.x; ++warp) {
    const unsigned lanes = block.waiting_lanes[warp];
    if (!lanes) continue;
    launch.thread = warp * kWarpSize + __builtin_ctz(lanes);
    const Thread& stuck = threads[launch.thread];
    fault(kLaunchFailure,
          "the warp collective at @%x names lanes 0x%08x, but not all of them reached it with that "
          "mask (waiting: 0x%08x)",
          stuck.code, stuck.mask, lanes);
  }
  launch.thread = block.barrier.first_thread;
  fault(kLaunchFailure, "divergent barrier: %u of %u threads reached @%x and the others returned",
        block.barrier.arrived, blockDim.x, block.barrier.code);
}

Thread& take_next_thread() {
  if (overwrite_pending) judge_overwrite();
  if (block.ready_count == 0) report_deadlock();
  threadIdx.x = launch.thread = ready[--block.ready_count];
  if (block.ready_count) __builtin_prefetch(threads[ready[block.ready_count - 1]].context);
  return threads[launch.thread];
}

// Threads that never wait follow one another on the same stack.
[[noreturn]] void run_threads() {
  Context abandoned;
  while (true) {
    kernel->invoke(arguments);
    if (overwrite_pending) judge_overwrite();
    if (++block.finished == blockDim.x) {
      end_block(--blocks_left == 0);
      switch_context(&abandoned, host);
    }
    const Thread& next = take_next_thread();
    if (next.context) switch_context(&abandoned, next.context);
  }
}

void wait() {
  Thread& self = threads[launch.thread];
  const Thread& next = take_next_thread();
  if (&next == &self) return;
  switch_context(&self.context, next.context ? next.context : new_context(block.stacks_used++, run_threads));
}

// Returns whether the caller came last, and so opened the barrier.
bool arrive(int line, bool predicate, CodeOffset code) {
  Barrier& barrier = block.barrier;
  if (barrier.arrived == 0) barrier = {0, 0, launch.thread, line, code};
  if (barrier.line != line) {
    fault(kLaunchFailure, "divergent barrier: this thread waits at @%x and thread %u at @%x", code,
          barrier.first_thread, barrier.code);
  }
  barrier.votes += predicate;
  if (++barrier.arrived < blockDim.x) return false;
  block.last_votes = barrier.votes;
  barrier.arrived = 0;
  launch.block_synced_at = ++launch.now;
  make_all_ready();
  return true;
}

template <class Visit>
void for_each_lane(unsigned mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(__builtin_ctz(mask));
}

template <class Test>
unsigned lanes_where(unsigned mask, Test test) {
  unsigned found = 0;
  for_each_lane(mask, [&](unsigned lane) { found |= unsigned{test(lane)} << lane; });
  return found;
}

void release_warp_if_complete(unsigned warp, WarpOperation operation, unsigned mask) {
  Thread* lanes = threads + warp * kWarpSize;
  const auto agrees = [&](unsigned lane) {
    return lanes[lane].mask == mask && lanes[lane].operation == operation;
  };
  if ((block.waiting_lanes[warp] & mask) != mask || lanes_where(mask, agrees) != mask) return;

  const unsigned votes = lanes_where(mask, [&](unsigned lane) { return lanes[lane].value != 0; });
  const unsigned first = block.ready_count;
  for_each_lane(mask, [&](unsigned lane) {
    Thread& thread = lanes[lane];
    if (operation == WarpOperation::kShuffle) {
      thread.result = mask >> thread.source_lane & 1 ? lanes[thread.source_lane].value : kPoisonBits;
    } else if (operation == WarpOperation::kMatch) {
      thread.result = lanes_where(mask, [&](unsigned other) { return lanes[other].value == thread.value; });
    } else {
      thread.result = votes;
    }
    make_ready(warp * kWarpSize + lane, first);
  });
  block.waiting_lanes[warp] &= ~mask;
  // Of the warp collectives, CUDA lets only __syncwarp order memory accesses.
  if (operation == WarpOperation::kSync) launch.warp_synced_at[warp] = ++launch.now;
}

void run_block(unsigned index) {
  blockIdx.x = index;
  block = {};
  launch.block_synced_at = ++launch.now;
  std::memset(kernel->shared_begin, kPoison, launch.shared.size);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) threads[thread].context = nullptr;
  make_all_ready();
  take_next_thread();
  switch_context(&host, new_context(block.stacks_used++, run_threads));
}

Span span(const char* begin, const char* end) {
  return {reinterpret_cast<Address>(begin), static_cast<Address>(end - begin)};
}

}  // namespace

void fault(int status, const char* format, ...) {
  const int used =
      std::snprintf(fault_text, sizeof fault_text, "block %u, thread %u: ", blockIdx.x, launch.thread);
  std::va_list values;
  va_start(values, format);
  std::vsnprintf(fault_text + used, sizeof fault_text - used, format, values);
  va_end(values);
  fault_status = status;
  Context abandoned;
  switch_context(&abandoned, host);
  __builtin_unreachable();
}

unsigned random_below(unsigned limit) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * limit >> 32;
}

void maybe_preempt() {
  if (random_below(kPreemptOneIn) != 0) return;
  make_ready(launch.thread, 0);
  wait();
}

void trap() { fault(kLaunchFailure, "__trap() at @%x", CALLER); }

int block_barrier(int line, bool predicate) {
  arrive(line, predicate, CALLER);
  wait();
  return block.last_votes;
}

void block_collective(int line, unsigned thread_count, void* storage, Address storage_size, void* slot,
                      Combine combine, void* context) {
  const CodeOffset code = CALLER;
  const Address begin = reinterpret_cast<Address>(storage);
  if (thread_count != blockDim.x) {
    fault(kLaunchFailure, "the CUB primitive at @%x is for %u threads, but the block has %u", code,
          thread_count, blockDim.x);
  }
  if (!launch.shared.holds(begin)) fault(kLaunchFailure, "the TempStorage at @%x is not __shared__", code);

  // Each word is written by one thread and later read by another, so any reuse needs a barrier.
  for (Address offset = 4 * launch.thread; offset < storage_size; offset += 4 * thread_count) {
    write_shared(begin + offset, 4, Use::kStorageWrite, code);
    std::memset(static_cast<char*>(storage) + offset, kPoison, 4);
  }
  void** slots = reinterpret_cast<void**>(launch.stacks.begin);
  slots[launch.thread] = slot;
  if (arrive(line, false, code)) combine(slots, context);
  wait();
  const unsigned mirror = thread_count - 1 - launch.thread;
  for (Address offset = 4 * mirror; offset < storage_size; offset += 4 * thread_count) {
    read_shared(begin + offset, 4, Use::kStorageRead, code);
  }
}

Bits warp_collective(WarpOperation operation, unsigned mask, Bits value, unsigned source_lane) {
  const unsigned warp = launch.thread / kWarpSize;
  const unsigned lane_bit = 1u << launch.thread % kWarpSize;
  if (!(mask & lane_bit)) {
    fault(kLaunchFailure, "the mask 0x%08x at @%x leaves out the calling lane", mask, CALLER);
  }
  Thread& self = threads[launch.thread];
  self = {self.context, value, 0, mask, source_lane, operation, CALLER};
  block.waiting_lanes[warp] |= lane_bit;
  release_warp_if_complete(warp, operation, mask);
  wait();
  return self.result;
}

// Returns 0, or a CUDA status that emulator_fault_text() explains.
EXPORT int emulator_launch(const Kernel* launched, void* const* launch_arguments, unsigned block_count,
                           unsigned thread_count, int device, std::uint64_t seed) {
  if (!launch.stacks.size) launch.stacks = map_stacks();
  kernel = launched;
  arguments = launch_arguments;
  launch.constants = span(kernel->module_begin, kernel->shared_begin);
  launch.shared = span(kernel->shared_begin, kernel->shared_end);
  launch.device = device;
  launch.has_several_blocks = block_count > 1;
  gridDim.x = blocks_left = block_count;
  blockDim.x = thread_count;
  random_state = seed;
  fault_status = 0;
  prepare_race_checks();
  begin_blocks();

  // A stride coprime to the count visits every block once, and needs no table of them.
  unsigned stride = 1 + random_below(block_count);
  while (std::gcd(stride, block_count) != 1) ++stride;
  unsigned index = random_below(block_count);
  const bool flushed = flush_subnormals(true);  // CuPy always compiles with -ftz=true.
  while (blocks_left && !fault_status) {
    run_block(index);
    index = (index + stride) % block_count;
  }
  flush_subnormals(flushed);
  return fault_status;
}

EXPORT const char* emulator_fault_text() { return fault_text; }

}  // namespace emulator
