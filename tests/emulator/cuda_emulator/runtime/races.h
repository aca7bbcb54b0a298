// The record of who used each word of shared memory last.
#pragma once

#include "runtime.h"

namespace emulator {

enum class Use : std::uint8_t { kRead, kWrite, kAtomic, kStorageRead, kStorageWrite };

// The latest use of a word, by one thread or by several between `lowest` and `highest`.
struct Access {
  std::uint64_t time;
  CodeOffset code;
  std::uint16_t lowest, highest;
  std::uint8_t bytes;  // A bit for each byte of the word.
  Use use;
};

struct Word {
  Access read, write;
};

// A bit for each byte of the word at `start` that lies in [begin, end).
inline std::uint8_t bytes_of_word(Address start, Address begin, Address end) {
  std::uint8_t bytes = 0xF;
  if (start < begin) bytes &= 0xF << (begin - start);
  if (start + 4 > end) bytes &= 0xF >> (start + 4 - end);
  return bytes;
}

inline Word* first_word;
inline bool overwrite_pending;

inline Word* word_at(Address address) { return first_word + (address / 4 - launch.shared.begin / 4); }

// The common case, and so the fast one: a word that nobody has written since the last block barrier,
// and that two warps have read. Only the next block barrier frees it, so another reader adds nothing.
__attribute__((always_inline)) inline bool read_is_routine(Address address, Address size) {
  if (size > 16 || address % 4 + size > (size + 3) / 4 * 4) return false;
  const Word* word = word_at(address);
  for (Address done = 0; done < size; done += 4, ++word) {
    if (word->write.time >= launch.block_synced_at || word->read.time < launch.block_synced_at) return false;
    if ((word->read.lowest ^ word->read.highest) < kWarpSize) return false;
  }
  return true;
}

void prepare_race_checks();
__attribute__((noinline)) void read_shared(Address address, Address size, Use use, CodeOffset code);
void write_shared(Address address, Address size, Use use, CodeOffset code);
void judge_overwrite();

}  // namespace emulator
