// Greedy suppression within one block, a tile of 32 ranked candidates at a time.
// CPU twin: cpu/suppress.py.
#pragma once
#include "overlap.cuh"
#include "rank.cuh"

constexpr int kStaged = kThreads / 2;  // Candidates decoded at once. More would not fit when rotated.
constexpr int kTestsPerVote = 8;
constexpr int kSuppressed = -1;

struct Stage {
  Shape shapes[kStaged];
  int class_counts[kStaged];  // Kept boxes of the candidate's class, or kSuppressed.
  u32 suppressors[kWarp];     // Per candidate of the tile: the earlier ones that would suppress it,
  u32 classmates[kWarp];      // and those of its class.
  int kept_count;
};

__device__ inline bool has_class_limit(const Job& job) { return job.max_per_class != kNoLimit; }

// A whole warp tests one candidate against kept[first..end). Returns kSuppressed, or else how many of
// those boxes are of its class (0 where no limit needs to know).
__device__ inline int test_against_kept(const Job& job, const Shape& candidate, const Shape* kept, int first,
                                        int end) {
  int classmates = 0;
  for (; first < end; first += kWarp * kTestsPerVote) {
    bool suppressed = false;
    for (int i = first + lane_id(); i < min(end, first + kWarp * kTestsPerVote); i += kWarp) {
      const Shape other = kept[i];
      classmates += other.label == candidate.label;
      suppressed |= job.method != Method::NONE && suppresses(job, other, candidate);
    }
    if (__any_sync(kAllLanes, suppressed)) return kSuppressed;
  }
  if (!has_class_limit(job)) return 0;
  for (int step = kWarp / 2; step; step /= 2) classmates += __shfl_xor_sync(kAllLanes, classmates, step);
  return classmates;
}

// A whole warp relates one candidate to the kept boxes and to those before it in its tile.
__device__ inline void examine_candidate(const Job& job, Stage& stage, int tile, int member,
                                         const Shape* kept, int first_kept, int kept_count) {
  const Shape candidate = stage.shapes[tile + member];
  const int class_count = test_against_kept(job, candidate, kept, first_kept, kept_count);
  u32 suppressors = 0, classmates = 0;
  if (class_count != kSuppressed) {
    const bool earlier = lane_id() < member;
    const Shape other = stage.shapes[tile + (earlier ? lane_id() : member)];
    suppressors =
        __ballot_sync(kAllLanes, earlier && job.method != Method::NONE && suppresses(job, other, candidate));
    if (has_class_limit(job))
      classmates = __ballot_sync(kAllLanes, earlier && other.label == candidate.label);
  }
  if (lane_id() != 0) return;
  int& total = stage.class_counts[tile + member];
  total = class_count == kSuppressed ? kSuppressed : total + class_count;
  stage.suppressors[member] = suppressors;
  stage.classmates[member] = classmates;
}

// One warp, a lane per candidate, returns the mask of those kept. Each round settles every candidate whose
// fate no longer depends on an open one, and the first open one never does.
__device__ inline u32 resolve_tile(const Job& job, const Stage& stage, int tile, int size) {
  const int lane = lane_id();
  const int class_count = lane < size ? stage.class_counts[tile + lane] : kSuppressed;
  bool is_open = class_count != kSuppressed;
  const u32 suppressors = is_open ? stage.suppressors[lane] : 0,
            classmates = is_open ? stage.classmates[lane] : 0;
  const auto survives = [&](u32 rivals) {
    return !(suppressors & rivals) && class_count + __popc(classmates & rivals) < job.max_per_class;
  };
  u32 kept = 0;
  while (const u32 open = __ballot_sync(kAllLanes, is_open)) {
    const bool is_kept = is_open && survives(kept | open);
    kept |= __ballot_sync(kAllLanes, is_kept);
    is_open = is_open && !is_kept && survives(kept);
  }
  return kept;
}

// Suppresses stage.shapes[0..count) against kept[first_kept..kept_count) and each other, appends the
// survivors up to max_detections, and returns the new kept count. Calls on_kept(staged, position) for each.
// The caller fills shapes and class_counts; this starts and ends with a barrier.
template <class OnKept>
__device__ inline int suppress_staged(const Job& job, Stage& stage, int count, Shape* kept, int first_kept,
                                      int kept_count, OnKept on_kept) {
  const int warp = threadIdx.x / kWarp;
  __syncthreads();
  for (int tile = 0; tile < count && kept_count < job.max_detections; tile += kWarp) {
    const int size = min(kWarp, count - tile);
    for (int member = warp; member < size; member += kThreads / kWarp)
      examine_candidate(job, stage, tile, member, kept, first_kept, kept_count);
    __syncthreads();  // The tile's masks are complete.
    if (warp == 0) {
      const u32 survivors = resolve_tile(job, stage, tile, size);
      const int position = kept_count + __popc(survivors & lanes_below());
      if ((survivors >> lane_id() & 1) && position < job.max_detections) {
        kept[position] = stage.shapes[tile + lane_id()];
        on_kept(tile + lane_id(), position);
      }
      if (lane_id() == 0) stage.kept_count = min(kept_count + __popc(survivors), job.max_detections);
    }
    __syncthreads();  // The kept list has grown.
    kept_count = stage.kept_count;
  }
  __syncthreads();
  return kept_count;
}
