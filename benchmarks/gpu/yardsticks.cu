// Keeps the stream busy, so that the host can enqueue what is timed before the device gets to it.
// Launch: one thread.
extern "C" __global__ void spin(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
}

// Reads every word once and does as little as it can with it. Launch: any shape.
extern "C" __global__ void read_all(const uint4* __restrict__ words, long long count, unsigned* sink) {
  const long long stride = static_cast<long long>(gridDim.x) * blockDim.x;
  unsigned digest = 0;
#pragma unroll 4
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
    const uint4 word = words[i];
    digest ^= word.x ^ word.y ^ word.z ^ word.w;
  }
  if (digest == 0x9e3779b9u) *sink = digest;  // Hardly ever, but the loads cannot be optimised away.
}

extern "C" __global__ void do_nothing() {}
