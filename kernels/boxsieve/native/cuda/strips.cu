// Greedy suppression of large images, a strip of ranks at a time: the whole GPU tests the strip against
// the boxes kept so far, then one block per image settles what is left of it. Memory is linear.
#include "scene.cuh"
#include "tiles.cuh"

// Launch: a thread per rank of `span`.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS)
    decode_ranked(const __grid_constant__ Job job, Scene scene, int* kept_counts) {
  const Place place = place_in_batch(job.image_count);
  if (place.item == 0) kept_counts[place.image] = 0;
  if (place.item >= scene.span) return;
  const i64 i = place.image * scene.span + place.item;
  const bool ranked = place.item < scene.ranked_counts[place.image];
  scene.fates[i] = ranked ? kOpen : kDropped;
  scene.class_counts[i] = 0;
  if (ranked) scene.shapes[i] = shape_of(job, place.image, scene.keys[i]);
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
  if (!has_class_limit(job)) return 0;
  for (int step = kWarp / 2; step; step /= 2) classmates += __shfl_xor_sync(kAllLanes, classmates, step);
  return classmates;
}

// Launch: a warp per rank of the strip that starts at `first_rank`.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 4)
    screen_strip(const __grid_constant__ Job job, Scene scene, int first_rank, const Shape* kept,
                 const int* kept_counts) {
  const Place place = place_in_batch(job.image_count);
  const int rank = first_rank + place.item / kWarp, kept_count = kept_counts[place.image];
  const i64 first = place.image * scene.span, i = first + rank;
  if (rank >= scene.span || kept_count >= job.max_detections || scene.fates[i] != kOpen) return;
  const Shape candidate = scene.shapes[i];
  const int class_count = screen_candidate(job, candidate, kept + first, kept_count);
  __syncwarp();  // Every lane has read the fate.
  if (lane_id() != 0) return;
  if (class_count == kSuppressed || class_count >= job.max_per_class)
    scene.fates[i] = kDropped;
  else
    scene.class_counts[i] = class_count;
}

// Launch: one block per image, after screen_strip on the same strip.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    settle_strip(const __grid_constant__ Job job, Scene scene, int first_rank, Shape* kept,
                 int* kept_counts) {
  __shared__ Stage stage;
  __shared__ int open_ranks[BOXSIEVE_STRIP];
  __shared__ typename Scan::TempStorage scan_storage;
  const int image = blockIdx.x, kept_before = kept_counts[image];
  const i64 first = image * scene.span;

  int open_count = 0;
  for (int round = 0; round < BOXSIEVE_STRIP; round += kThreads) {
    const int rank = first_rank + round + threadIdx.x;
    const int is_open = rank < scene.span && scene.fates[first + rank] == kOpen;
    int offset, total;
    Scan(scan_storage).ExclusiveSum(is_open, offset, total);
    if (is_open) open_ranks[open_count + offset] = rank;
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
