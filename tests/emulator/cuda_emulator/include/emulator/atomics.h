// Atomics, for the types CUDA has them for.
#pragma once

#define EMULATOR_ATOMIC(name, T, updated, ...)                                                  \
  EMULATOR_INLINE T name(T* address, ##__VA_ARGS__, T value) {                                  \
    const T old = emulator::reuse_bits<T>(emulator::begin_atomic(address, sizeof(T)));          \
    emulator::end_atomic(address, sizeof(T), emulator::reuse_bits<emulator::Bits, T>(updated)); \
    return old;                                                                                 \
  }

#define EMULATOR_INTEGER_ATOMICS(T)                        \
  EMULATOR_ATOMIC(atomicAdd, T, 0ull + old + value)        \
  EMULATOR_ATOMIC(atomicExch, T, value)                    \
  EMULATOR_ATOMIC(atomicMin, T, value < old ? value : old) \
  EMULATOR_ATOMIC(atomicMax, T, value > old ? value : old) \
  EMULATOR_ATOMIC(atomicAnd, T, (old & value))             \
  EMULATOR_ATOMIC(atomicOr, T, old | value)                \
  EMULATOR_ATOMIC(atomicXor, T, old ^ value)               \
  EMULATOR_ATOMIC(atomicCAS, T, old == expected ? value : old, T expected)

EMULATOR_INTEGER_ATOMICS(int)
EMULATOR_INTEGER_ATOMICS(unsigned)
EMULATOR_INTEGER_ATOMICS(unsigned long long)
EMULATOR_ATOMIC(atomicSub, int, 0ull + old - value)
EMULATOR_ATOMIC(atomicSub, unsigned, old - value)
EMULATOR_ATOMIC(atomicMin, long long, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, long long, value > old ? value : old)
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicExch, float, value)
