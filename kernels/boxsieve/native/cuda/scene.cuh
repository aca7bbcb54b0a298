// The fully ranked candidates of a batch of large images.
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

constexpr int kNoLeader = -1;

// A whole warp finds the first of an image's `kept_ranks`, which ascend, that is `rank` or suppresses it.
// Returns its position in that list, or kNoLeader.
__device__ inline int find_leader(const Job& job, const Shape* shapes, int rank, const int* kept_ranks,
                                  int kept_count) {
  const Shape shape = shapes[rank];
  for (int first = 0; first < kept_count && kept_ranks[first] <= rank; first += kWarp) {
    const int kept = kept_ranks[min(first + lane_id(), kept_count - 1)];
    const bool leads = kept < rank ? suppresses(job, shapes[kept], shape) : kept == rank;
    if (const u32 leading = __ballot_sync(kAllLanes, leads)) return first + __ffs(leading) - 1;
  }
  return kNoLeader;
}
