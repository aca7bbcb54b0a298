// Blocks run one after another, but on a GPU nothing orders them. So two blocks that use one byte race,
// whichever ran first, unless both only read it or both uses are marked. And a volatile store may reach the
// blocks that follow late. A __threadfence() answers for everything that its block has done so far.
#include "blocks.h"

#include <map>
#include <vector>

namespace emulator {
namespace {

constexpr unsigned kLateOneIn = 2;
constexpr unsigned kArrivesOneIn = 4;  // After each further block.

// Blocks may all store the same value. A store is announced before it is made, so the verdict waits.
struct Overwrite {
  const std::uint8_t* byte;
  std::uint8_t former_value;
  unsigned thread;
  CodeOffset code;
};

using Values = std::map<std::uint32_t*, std::uint32_t>;

std::vector<bool> was_fenced;  // By epoch, from the launch's first.
std::vector<Overwrite> overwrites;
Values before_stores;  // What the words held before this epoch's volatile stores.
Values late;           // Stores that have yet to arrive.

void end_epoch(bool by_fence) {
  was_fenced.push_back(by_fence);
  before_stores.clear();
  ++epoch;
}

[[noreturn]] void report(const char* own, unsigned others, CodeOffset code) {
  fault(kLaunchFailure,
        "race on global memory: nothing orders this thread's %s at @%x and another block's %s; use a new "
        "launch, atomics, or a __threadfence() before a flag",
        own, code, others & (kPlainWrite | kMarkedWrite) ? "write" : "read");
}

void note_store(std::uint32_t* word, bool may_be_late) {
  if (const auto held = late.find(word); held != late.end()) {
    *word = held->second;
    late.erase(held);
  }
  may_be_late ? void(before_stores.emplace(word, *word)) : void(before_stores.erase(word));
}

}  // namespace

// Epochs never go back, so what earlier launches left in the words is simply old.
void begin_blocks() {
  first_epoch = ++epoch;
  was_fenced.clear();
  overwrites.clear();
  before_stores.clear();
  late.clear();
}

void use_global(GlobalWord* word, Address address, Address size, Use use, bool is_volatile, CodeOffset code) {
  const bool reads = use == Use::kRead, is_marked = is_volatile || use == Use::kAtomic;
  const unsigned own = is_marked ? (reads ? kMarkedRead : kMarkedWrite) : (reads ? kPlainRead : kPlainWrite);
  const unsigned rivals =
      (reads ? kPlainWrite | kMarkedWrite : ~0u) & (is_marked ? kPlainRead | kPlainWrite : ~0u);
  const Address end = address + size;
  for (Address start = address & ~Address{3}; start < end; start += 4, ++word) {
    if (word->epoch < first_epoch) {
      *word = {epoch, 0, 0};
    } else if (word->epoch != epoch) {
      if (!was_fenced[word->epoch - first_epoch]) word->by_earlier_blocks |= word->in_epoch;
      word->epoch = epoch, word->in_epoch = 0;
    }
    const unsigned bytes = bytes_of_word(start, address, end) * 0x1111;
    word->in_epoch |= own & bytes;
    if (!reads) note_store(reinterpret_cast<std::uint32_t*>(start), is_volatile);
    const unsigned clashes = word->by_earlier_blocks & rivals & bytes;
    if (!clashes) continue;
    if (own != kPlainWrite || clashes & ~kPlainWrite) report(reads ? "read" : "write", clashes, code);
    for (unsigned place = 0; place < 4; ++place) {
      const auto* byte = reinterpret_cast<const std::uint8_t*>(start + place);
      if (clashes >> (4 + place) & 1) overwrites.push_back({byte, *byte, launch.thread, code});
    }
  }
}

void thread_fence() { end_epoch(true); }

void end_block(bool is_last) {
  for (const Overwrite& overwrite : overwrites) {
    if (*overwrite.byte == overwrite.former_value) continue;
    launch.thread = overwrite.thread;
    report("write", kPlainWrite, overwrite.code);
  }
  overwrites.clear();
  for (auto held = late.begin(); held != late.end();) {
    const bool arrives = is_last || random_below(kArrivesOneIn) == 0;
    if (arrives) *held->first = held->second;
    held = arrives ? late.erase(held) : std::next(held);
  }
  for (auto [word, former_value] : before_stores) {
    if (is_last || random_below(kLateOneIn) != 0) continue;
    late[word] = *word;
    *word = former_value;
  }
  end_epoch(false);
}

}  // namespace emulator
