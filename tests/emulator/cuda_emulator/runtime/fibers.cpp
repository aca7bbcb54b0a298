// Everything that depends on the processor: stacks, the switch between them, and the float mode.
// swapcontext() would cost a system call a switch.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

#include "runtime.h"

#if defined(__x86_64__)
asm(R"(
    .text
    .globl switch_context
    .hidden switch_context
switch_context:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");
constexpr int kFrameWords = 8;
constexpr int kReturnWord = 6;
constexpr unsigned long kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero
static unsigned long float_mode() { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(unsigned long mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
asm(R"(
    .text
    .p2align 2
    .globl switch_context
    .hidden switch_context
switch_context:
    sub sp, sp, #160
    stp x19, x20, [sp, #0];  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #0];  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
)");
constexpr int kFrameWords = 20;
constexpr int kReturnWord = 11;
constexpr unsigned long kFlushBits = 1ul << 24;  // FPCR.FZ
static unsigned long float_mode() { return __builtin_aarch64_get_fpcr(); }
static void set_float_mode(unsigned long mode) { __builtin_aarch64_set_fpcr(mode); }
#else
#error "The CUDA emulator runs on x86-64 and AArch64."
#endif

namespace emulator {
namespace {

constexpr Address kGuardBytes = 64 << 10;  // A whole number of pages, whatever their size.
constexpr Address kStackBytes = 320 << 10;
constexpr Address kSlotBytes = 64 << 10;

}  // namespace

Span map_stacks() {
  const Address size = kSlotBytes + kMaxThreads * kStackBytes;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) {
    std::perror("The CUDA emulator could not map its stacks");
    std::abort();
  }
  for (Address stack = kSlotBytes; stack < size; stack += kStackBytes) {
    mprotect(static_cast<char*>(memory) + stack, kGuardBytes, PROT_NONE);
  }
  return {reinterpret_cast<Address>(memory), size};
}

Context new_context(unsigned stack, void (*entry)()) {
  // Tops at equal offsets would all compete for the same few cache sets and TLB sets.
  const Address stagger = stack * (4096 + 320) % (64 << 10);
  const Address top = launch.stacks.begin + kSlotBytes + (stack + 1) * kStackBytes - stagger;
  void** frame = reinterpret_cast<void**>(top) - kFrameWords;
  frame[kReturnWord] = reinterpret_cast<void*>(entry);
  return frame;
}

bool flush_subnormals(bool flush) {
  const unsigned long mode = float_mode();
  set_float_mode(flush ? mode | kFlushBits : mode & ~kFlushBits);
  return mode & kFlushBits;
}

}  // namespace emulator
