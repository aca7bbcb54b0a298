// Finds two threads using one word of shared memory with no barrier between them, whichever ran
// first. It may miss a race between neighbouring bytes' users; it does not invent one.
#include "races.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace emulator {
namespace {

// Threads may all store the same value, as when raising a flag. A store is announced before it is
// made, so the verdict waits until the thread next writes or stops.
struct Overwrite {
  const void* address;
  std::uint32_t former_value;
  Access earlier, later;
};

std::vector<Word> words;
Overwrite overwrite;

bool happened_before(const Access& access) {
  if (access.time < launch.block_synced_at) return true;
  if (access.lowest == launch.thread && access.highest == launch.thread) return true;
  const unsigned warp = launch.thread / kWarpSize;
  return access.lowest / kWarpSize == warp && access.highest / kWarpSize == warp &&
         access.time < launch.warp_synced_at[warp];
}

bool conflicts(const Access& earlier, unsigned bytes) {
  return !happened_before(earlier) && earlier.bytes & bytes;
}

[[noreturn]] void report(Access earlier, Access later) {
  static const char* const kUses[] = {"read", "write", "atomic", "use as CUB TempStorage",
                                      "use as CUB TempStorage"};
  const unsigned warp = launch.thread / kWarpSize;
  const bool one_warp = earlier.lowest / kWarpSize == warp && earlier.highest / kWarpSize == warp;
  fault(kLaunchFailure,
        "race on shared memory: no %s separates this thread's %s at @%x from thread %u's %s at @%x",
        one_warp ? "__syncwarp() or __syncthreads()" : "__syncthreads()", kUses[static_cast<int>(later.use)],
        later.code, earlier.lowest == launch.thread ? earlier.highest : earlier.lowest,
        kUses[static_cast<int>(earlier.use)], earlier.code);
}

inline void record(Access& latest, const Access& access) {
  if (happened_before(latest) || latest.bytes != access.bytes) {
    latest = access;
    return;
  }
  latest.time = access.time;
  latest.lowest = std::min(latest.lowest, access.lowest);
  latest.highest = std::max(latest.highest, access.highest);
}

template <class Visit>
void for_each_word(Address address, Address size, Use use, CodeOffset code, Visit visit) {
  const Address end = address + size;
  if (end > launch.shared.begin + launch.shared.size) {
    fault(kIllegalAddress, "out-of-bounds access to shared memory at @%x", code);
  }
  const std::uint16_t thread = launch.thread;
  Word* word = word_at(address);
  for (Address start = address & ~Address{3}; start < end; start += 4, ++word) {
    visit(*word, start, Access{launch.now, code, thread, thread, bytes_of_word(start, address, end), use});
  }
}

}  // namespace

// The clock never goes back, so what earlier launches left in `words` is simply old.
void prepare_race_checks() {
  words.resize(std::max<Address>(words.size(), launch.shared.size / 4 + 8));
  first_word = words.data();
  overwrite_pending = false;
}

void read_shared(Address address, Address size, Use use, CodeOffset code) {
  for_each_word(address, size, use, code, [](Word& word, Address, Access access) {
    if (conflicts(word.write, access.bytes)) report(word.write, access);
    record(word.read, access);
  });
}

void write_shared(Address address, Address size, Use use, CodeOffset code) {
  if (overwrite_pending) judge_overwrite();
  for_each_word(address, size, use, code, [](Word& word, Address start, Access access) {
    if (conflicts(word.read, access.bytes)) report(word.read, access);
    if (conflicts(word.write, access.bytes)) {
      if (word.write.use != access.use || access.use == Use::kStorageWrite) report(word.write, access);
      if (access.use == Use::kWrite && !overwrite_pending) {
        overwrite = {reinterpret_cast<const void*>(start), 0, word.write, access};
        std::memcpy(&overwrite.former_value, overwrite.address, 4);
        overwrite_pending = true;
      }
    }
    record(word.write, access);
  });
}

void judge_overwrite() {
  overwrite_pending = false;
  if (std::memcmp(&overwrite.former_value, overwrite.address, 4)) report(overwrite.earlier, overwrite.later);
}

}  // namespace emulator
