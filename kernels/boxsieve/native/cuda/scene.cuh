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

// Sets up one rank, if the span has it. Returns whether a candidate holds it.
__device__ inline bool decode_rank(const Job& job, const Scene& scene, int image, int rank) {
  if (rank >= scene.span) return false;
  const i64 i = image * scene.span + rank;
  const bool ranked = rank < scene.ranked_counts[image];
  scene.fates[i] = ranked ? kOpen : kDropped;
  scene.class_counts[i] = 0;
  if (ranked) scene.shapes[i] = shape_of(job, image, scene.keys[i]);
  return ranked;
}
