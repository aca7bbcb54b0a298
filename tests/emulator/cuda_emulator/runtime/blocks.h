// What the blocks of one launch do to each other through global memory.
#pragma once

#include "races.h"

namespace emulator {

// Each is four bits of a `Uses`, one for each byte of a word. Marked means atomic or volatile.
enum Uses : std::uint16_t {
  kPlainRead = 0x000F,
  kPlainWrite = 0x00F0,
  kMarkedRead = 0x0F00,
  kMarkedWrite = 0xF000
};

// There is one for each word of a buffer. An epoch ends with its block, or at a __threadfence().
struct GlobalWord {
  std::uint32_t epoch;  // Of the latest use.
  std::uint16_t in_epoch, by_earlier_blocks;
};
static_assert(sizeof(GlobalWord) == 8, "buffers.py makes room for these");

inline std::uint32_t first_epoch, epoch;

// The common case, and so the fast one: a plain read of a whole word that this launch has not written.
__attribute__((always_inline)) inline bool note_routine_read(GlobalWord& word) {
  if (word.epoch < first_epoch) {
    word = {epoch, kPlainRead, 0};
    return true;
  }
  if ((word.in_epoch | word.by_earlier_blocks) & (kPlainWrite | kMarkedWrite)) return false;
  return word.by_earlier_blocks == kPlainRead || (word.epoch == epoch && word.in_epoch == kPlainRead);
}

void begin_blocks();
void use_global(GlobalWord* word, Address address, Address size, Use use, bool is_volatile, CodeOffset code);
void end_block(bool is_last);

}  // namespace emulator
