// Greedy suppression of large images, a strip of ranks at a time: the whole GPU tests the strip against
// the boxes kept so far, then one block per image settles what is left of it. Memory is linear.
#include "scene.cuh"
#include "tiles.cuh"

// Some of each image's ranks, in order: `counts` of them, in `span` entries an image. Null stands for all.
struct RankList {
  const int* ranks;
  const int* counts;

  // The position in the scene of the image's k-th, or -1 past the last.
  __device__ i64 position(const Scene& scene, int image, int k) const {
    const i64 first = image * scene.span;
    if (k >= (ranks ? counts[image] : scene.span)) return -1;
    return first + (ranks ? ranks[first + k] : k);
  }
};

// Launch: a thread per rank of `span`.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    decode_ranked(const __grid_constant__ Job job, Scene scene, int* kept_counts) {
  const Place place = place_in_batch(job.image_count);
  if (place.item == 0) kept_counts[place.image] = 0;
  decode_rank(job, scene, place.image, place.item);
}

// Drops the open boxes that one which the grid kept suppresses, so that the strips need only their own.
// Launch: for each block of open boxes from `first_open`, `kept_blocks` blocks with a thread per kept box.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    screen_open(const __grid_constant__ Job job, Scene scene, RankList open, int first_open, RankList kept,
                int kept_blocks) {
  const Place place = place_in_batch(job.image_count);
  const i64 own =
      kept.position(scene, place.image, place.block % kept_blocks * BOXSIEVE_THREADS + threadIdx.x);
  if (own < 0) return;
  const Shape shape = scene.shapes[own];
  const int first = first_open + place.block / kept_blocks * BOXSIEVE_THREADS;
  const int end = min(first + BOXSIEVE_THREADS, open.counts[place.image]);
#pragma unroll 2
  for (int k = first; k < end; ++k) {
    const i64 i = open.position(scene, place.image, k);
    if (i > own && suppresses(job, shape, scene.shapes[i])) scene.fates[i] = kDropped;
  }
}

constexpr int kTestsPerVote = 8;
constexpr int kSuppressed = -1;

// A whole warp tests one candidate against the kept boxes. Returns kSuppressed, or else how many of them
// are of its class (0 where no limit needs to know).
__device__ inline int screen_candidate(const Job& job, const Shape& candidate, const Shape* kept,
                                       int kept_count) {
  int classmates = 0;
  for (int first = 0; first < kept_count; first += kWarp * kTestsPerVote) {
    bool suppressed = false;
    for (int i = first + lane_id(); i < min(kept_count, first + kWarp * kTestsPerVote); i += kWarp) {
      const Shape other = kept[i];
      classmates += other.label == candidate.label;
      suppressed |= suppresses(job, other, candidate);
    }
    if (__any_sync(kAllLanes, suppressed)) return kSuppressed;
  }
  return has_class_limit(job) ? sum_over_warp(classmates) : 0;
}

// Launch: a warp for each of the strip's candidates, which are those of `open` from `first_open`.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 4)
    screen_strip(const __grid_constant__ Job job, Scene scene, RankList open, int first_open,
                 const Shape* kept, const int* kept_counts) {
  const Place place = place_in_batch(job.image_count);
  const int kept_count = kept_counts[place.image];
  const i64 first = place.image * scene.span,
            i = open.position(scene, place.image, first_open + place.item / kWarp);
  if (i < 0 || kept_count >= job.max_detections || scene.fates[i] != kOpen) return;
  const Shape candidate = scene.shapes[i];
  const int class_count = screen_candidate(job, candidate, kept + first, kept_count);
  __syncwarp();  // Every lane has read the fate.
  if (lane_id() != 0) return;
  if (class_count == kSuppressed || class_count >= job.max_per_class)
    scene.fates[i] = kDropped;
  else
    scene.class_counts[i] = class_count;
}

// Launch: one block per image, after screen_strip on the same strip, unless it is the first.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    settle_strip(const __grid_constant__ Job job, Scene scene, RankList open, int first_open, Shape* kept,
                 int* kept_counts) {
  __shared__ Stage stage;
  __shared__ int open_ranks[BOXSIEVE_STRIP];
  __shared__ typename Scan::TempStorage scan_storage;
  const int image = blockIdx.x, kept_before = first_open ? kept_counts[image] : 0;
  const i64 first = image * scene.span;

  int open_count = 0;
  for (int round = 0; round < BOXSIEVE_STRIP; round += kThreads) {
    const i64 i = open.position(scene, image, first_open + round + threadIdx.x);
    const int is_open = i >= 0 && scene.fates[i] == kOpen;
    int offset, total;
    Scan(scan_storage).ExclusiveSum(is_open, offset, total);
    if (is_open) open_ranks[open_count + offset] = int(i - first);
    open_count += total;
    __syncthreads();  // The scan's storage is free, and the ranks are listed.
  }

  int kept_count = kept_before;
  for (int done = 0; done < open_count && kept_count < job.max_detections; done += kStaged) {
    const int count = min(kStaged, open_count - done);
    const int* ranks = open_ranks + done;
    if (int(threadIdx.x) < count) {
      stage.shapes[threadIdx.x] = scene.shapes[first + ranks[threadIdx.x]];
      stage.class_counts[threadIdx.x] = scene.class_counts[first + ranks[threadIdx.x]];
    }
    kept_count = suppress_staged(job, stage, count, kept + first, kept_before, kept_count,
                                 [&](int staged, int) { scene.fates[first + ranks[staged]] = kKept; });
  }
  if (threadIdx.x == 0) kept_counts[image] = kept_count;
}
