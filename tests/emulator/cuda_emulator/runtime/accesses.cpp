// Checks every load and store. Modules are built with -fsanitize=thread only for the calls it puts
// before each access; these functions answer them, and the sanitizer's own library is not linked.
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "blocks.h"

namespace emulator {
namespace {

constexpr int kEveryDevice = -1;
constexpr int kPageBits = 12;
constexpr int kTableBits = 18;  // Two levels cover 48-bit addresses.
constexpr Address kTableSize = Address{1} << kTableBits;

struct Buffer {
  Address begin, end;
  GlobalWord* words;
  int device;
};

// The buffer that owns each page. No two buffers share a page.
Buffer* tables[kTableSize];
std::mutex tables_mutex;

const Buffer& buffer_at(Address address) {
  static constexpr Buffer kNone{};
  const Address page = address >> kPageBits;
  const Buffer* table = tables[(page >> kTableBits) % kTableSize];
  return table ? table[page % kTableSize] : kNone;
}

[[noreturn]] void report(Address address, Address size, Use use, CodeOffset code) {
  const char* action = use == Use::kRead ? "read" : "write";
  const Buffer& buffer = buffer_at(address).end ? buffer_at(address) : buffer_at(address - (1 << kPageBits));
  if (!buffer.end) {
    fault(kIllegalAddress,
          "%s of %zu bytes at @%x: 0x%zx is not device memory (a null or host pointer, freed memory, or an "
          "index far out of bounds)",
          action, size, code, address);
  }
  if (address >= buffer.begin && address + size <= buffer.end) {
    fault(kIllegalAddress, "%s at @%x: the memory is on device %d, the kernel on device %d", action, code,
          buffer.device, launch.device);
  }
  fault(kIllegalAddress, "out-of-bounds %s of %zu bytes at @%x: offset %td in a buffer of %zu bytes", action,
        size, code, address - buffer.begin, buffer.end - buffer.begin);
}

__attribute__((always_inline)) inline void check(const void* pointer, Address size, Use use,
                                                 bool is_volatile = false) {
  const Address address = reinterpret_cast<Address>(pointer);
  if (launch.stacks.holds(address)) return;
  if (launch.shared.holds(address)) {
    if (is_volatile || (use == Use::kRead && read_is_routine(address, size))) return;
    return (use == Use::kRead ? read_shared : write_shared)(address, size, use, CALLER);
  }
  if (use != Use::kRead) maybe_preempt();
  const Buffer& buffer = buffer_at(address);
  const bool reachable = buffer.device == launch.device || buffer.device == kEveryDevice;
  if (address >= buffer.begin && address < buffer.end && size <= buffer.end - address && reachable) {
    if (!launch.has_several_blocks) return;
    GlobalWord* word = buffer.words + (address - buffer.begin) / 4;
    if (use == Use::kRead && !is_volatile && size == 4 && address % 4 == 0 && note_routine_read(*word))
      return;
    return use_global(word, address, size, use, is_volatile, CALLER);
  }
  if (use != Use::kRead || !launch.constants.holds(address)) report(address, size, use, CALLER);
}

}  // namespace

// Makes [begin, end) reachable from `device`, or without `words`, from nowhere.
EXPORT void emulator_set_buffer(Address begin, Address end, int device, GlobalWord* words) {
  const std::lock_guard lock(tables_mutex);
  for (Address page = begin >> kPageBits; page << kPageBits < end; ++page) {
    Buffer*& table = tables[page >> kTableBits];
    if (!table) table = static_cast<Buffer*>(std::calloc(kTableSize, sizeof(Buffer)));
    table[page % kTableSize] = words ? Buffer{begin, end, words, device} : Buffer{};
  }
}

// The start of the buffer that owns the address's page, or 0.
EXPORT Address emulator_find_buffer(Address address) { return buffer_at(address).begin; }

Bits begin_atomic(const void* address, Address size) {
  if (reinterpret_cast<Address>(address) % size)
    fault(kMisalignedAddress, "misaligned atomic at @%x", CALLER);
  if (launch.stacks.holds(reinterpret_cast<Address>(address))) {
    fault(kIllegalAddress, "atomic on a local variable at @%x", CALLER);
  }
  check(address, size, Use::kAtomic);
  return size == 4 ? *static_cast<const std::uint32_t*>(address) : *static_cast<const Bits*>(address);
}

void end_atomic(void* address, Address size, Bits value) {
  size == 4 ? std::memcpy(address, &value, 4) : std::memcpy(address, &value, 8);
}

// `volatile` is how a kernel says that a race is meant.
#define HOOKS(size)                                                                                 \
  EXPORT void __tsan_read##size(void* address) { check(address, size, Use::kRead); }                \
  EXPORT void __tsan_write##size(void* address) { check(address, size, Use::kWrite); }              \
  EXPORT void __tsan_volatile_read##size(void* address) { check(address, size, Use::kRead, true); } \
  EXPORT void __tsan_volatile_write##size(void* address) { check(address, size, Use::kWrite, true); }

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
EXPORT void __tsan_read_range(void* address, Address size) { check(address, size, Use::kRead); }
EXPORT void __tsan_write_range(void* address, Address size) { check(address, size, Use::kWrite); }
EXPORT void __tsan_init() {}

}  // namespace emulator
