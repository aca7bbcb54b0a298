// Kernels with a bug between blocks that `planted` switches on. Each is launched as kBlocks blocks of one
// thread over zeroed `words`, and without its bug leaves kBlocks in words[0].
constexpr int kBlocks = 32;

#define KERNEL(name) extern "C" __global__ void name(int* words, int planted)
#define b int(blockIdx.x)

KERNEL(count_without_an_atomic) { planted ? ++words[0] : atomicAdd(words, 1); }

KERNEL(blocks_store_different_values) { words[0] = kBlocks - planted * b; }

// One pair of blocks, so that a seed runs either the reader or the writer first.
KERNEL(read_of_another_blocks_word) {
  if (b == 0) words[1] = 1;
  if (b == 1) words[0] = kBlocks + words[planted ? 1 : 2] / 2;
}

KERNEL(plain_read_of_a_counter) {
  words[1 + b] = words[planted ? 0 : 63];
  words[1 + b] += *static_cast<volatile int*>(words);
  atomicAdd(words, 1);
}

KERNEL(counter_cleared_while_in_use) {
  if (b == 0) words[planted ? 0 : 1] = 0;
  atomicAdd(words, 1);
}

KERNEL(bytes_of_neighbours_overlap) {
  char* bytes = reinterpret_cast<char*>(words + 1);
  bytes[b] = b;
  bytes[b + planted] = b;
  atomicAdd(words, 1);
}

// The last block to finish adds up what all have left.
template <class Word>
__device__ void hand_over(int* words, bool fences) {
  Word* parts = words + 2;
  parts[b] = 1;
  if (fences) __threadfence();
  if (atomicAdd(&words[1], 1) != kBlocks - 1) return;
  for (int i = 0; i < kBlocks; ++i) words[0] += parts[i];
}

KERNEL(hand_over_without_a_fence) { hand_over<int>(words, !planted); }

KERNEL(volatile_hand_over_without_a_fence) { hand_over<volatile int>(words, !planted); }

KERNEL(store_after_the_fence) {
  hand_over<int>(words, true);
  if (planted) words[2 + b] = 1;
}

// Has no bug: however late a store is, it is there when the launch ends, and an atomic finds it.
KERNEL(volatile_stores_arrive) {
  volatile char* bytes = reinterpret_cast<volatile char*>(words + 1);
  bytes[b] = 1;
  volatile int* own = words + 16 + b;
  *own = 1;
  if (b % 2) atomicAdd(words + 16 + b, 1);
}
