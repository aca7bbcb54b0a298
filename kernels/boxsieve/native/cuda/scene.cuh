// The fully ranked candidates of a batch of large images. The host's twin is in structs.py.
#pragma once
#include "shape.cuh"

// A fate only ever moves from open to one of the others.
constexpr u8 kDropped = 0, kOpen = 1, kKept = 2;

// The arrays have `span` entries an image, in rank order, of which ranked_counts[image] are in use.
struct Scene {
  u64* keys;
  Shape* shapes;
  u8* fates;
  int* class_counts;  // Kept boxes of the candidate's class so far.
  const int* ranked_counts;
  i64 span;
};
