// The best candidates of each frame, which many blocks rank and relate so that one block can settle them
// without testing a pair. The host's twin of `Window` is in structs.py.
#pragma once
#include "rank.cuh"
#include "shape.cuh"

// The window holds an image's `count` keys below `bound`.
struct WindowExtent {
  u64 bound;
  i64 count;
};

// The candidates of one tile of 32 ranks that would suppress a later one, if they were kept.
struct alignas(8) Threat {
  u32 lanes;
  int tile;
};

// The arrays have `size` entries an image, in rank order. `size` is at most kChunk, and 0 for no window.
struct Window {
  WindowExtent* extents;
  u64* keys;
  Shape* shapes;
  int* threat_counts;
  Threat* threats;  // Each rank has room for every tile, but lists only those that threaten it.
  i64 size;

  __device__ Threat* threats_to(i64 i) const { return threats + i * ceil_div(int(size), kWarp); }
};
