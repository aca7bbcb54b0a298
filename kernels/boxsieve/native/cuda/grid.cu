// Greedy suppression of spread-out boxes, all at once. Every box is hashed into a spatial grid. A box is
// dropped if a kept neighbour suppresses it, and kept if no better neighbour still can; until then its warp
// works on that neighbour. A kept box drops those that it suppresses, which spares them their own search. All
// verdicts are final and are greedy's own, so the timing of threads changes only who reaches them. A box that
// would take too long, as in a pile or a chain, stays open for the strips.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "grid.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;
constexpr int kLanesPerBox = BOXSIEVE_GRID_LANES;  // A warp settles its boxes in turn, with all its lanes.
constexpr int kMostSearches = 48;
constexpr int kLongestChain = 10;  // Of open boxes, each the best that would suppress the one before.

// Launch: a thread per rank of `span`. A box without area overlaps nothing, so it is kept here and stays out
// of the grid.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    count_buckets(const __grid_constant__ Job job, Scene scene, Grid grid) {
  const Place place = place_in_batch(job.image_count);
  const Levels least = least_levels(job, scene, place.image);
  if (!decode_rank(job, scene, place.image, place.item)) return;
  const i64 i = place.image * scene.span + place.item;
  const Shape shape = scene.shapes[i];
  const Footprint box(shape.hull);
  if (!box.is_solid()) {
    scene.fates[i] = kKept;
    return;
  }
  const int x_level = box.x.level(least.x), y_level = box.y.level(least.y);
  grid.summary->x.add(x_level);
  grid.summary->y.add(y_level);
  raise_to(grid.summary->pair_in_use(x_level, y_level), 1);
  const int bucket = grid.bucket_of(code_of_levels(group_of(job, place.image, shape), x_level, y_level) +
                                    code_of_cell(box.x.cell(x_level), box.y.cell(y_level)));
  grid.homes[i] = {bucket, atomicAdd(&grid.bucket_sizes[bucket], 1)};
}

// Launch: a thread per bucket. Gives each bucket a range of `members`, in no particular order.
extern "C" __global__ void __launch_bounds__(kThreads) allot_buckets(Grid grid) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ typename Scan::TempStorage storage;
  __shared__ int block_start;
  const int bucket = blockIdx.x * kThreads + threadIdx.x;
  int offset, total;
  Scan(storage).ExclusiveSum(grid.bucket_sizes[bucket], offset, total);
  if (threadIdx.x == 0) block_start = atomicAdd(&grid.summary->member_count, total);
  __syncthreads();
  grid.bucket_starts[bucket] = block_start + offset;
}

// Launch: a thread per rank.
extern "C" __global__ void __launch_bounds__(kThreads)
    fill_buckets(const __grid_constant__ Job job, Scene scene, Grid grid) {
  const Place place = place_in_batch(job.image_count);
  const i64 i = place.image * scene.span + place.item;
  if (place.item >= scene.span || scene.fates[i] != kOpen) return;
  const Home home = grid.homes[i];
  grid.members[grid.bucket_starts[home.bucket] + home.place] = int(i);
}

// What a search of a box's neighbours comes to: one of these, or the position of the best open box that would
// suppress it. The least of several lanes' findings is their joint one.
constexpr int kSuppressed = -2, kTooCrowded = -1, kClear = 0x7fffffff;

// A whole warp searches the neighbours of the box at position `i` of the scene. If none can suppress it, each
// lane drops the last box that it saw it suppress.
__device__ inline int search_neighbours(const Job& job, const Scene& scene, const Grid& grid, int image,
                                        int i, int& budget) {
  volatile u8* fates = scene.fates;  // Other warps are settling these as we read.
  const int first = int(image * scene.span);
  int finding = kClear, victim = -1;
  const bool saw_all = for_each_neighbour(job, grid, image, scene.shapes[i], budget, [&](int other) {
    const u8 fate = other != i && u32(other - first) < u32(scene.span) ? fates[other] : kDropped;
    if (fate != kDropped) {
      const Shape better = scene.shapes[min(i, other)], worse = scene.shapes[max(i, other)];
      if (suppresses(job, better, worse)) {
        if (other > i)
          victim = other;
        else
          finding = min(finding, fate == kKept ? kSuppressed : other);
      }
    }
    return !__any_sync(kAllLanes, finding == kSuppressed);
  });
  finding = min_over_warp(saw_all ? finding : min(finding, kTooCrowded));
  if (finding == kClear && victim >= 0) fates[victim] = kDropped;
  return finding;
}

// A whole warp works on the box `own` until it is settled, or until it gives up.
__device__ inline void settle(const Job& job, const Scene& scene, const Grid& grid, int image, int own,
                              int budget) {
  volatile u8* fates = scene.fates;
  int current = own, waiting = -1;  // `current` would suppress `waiting`.
  int chain_length = 0;
  for (int search = 0; search < kMostSearches && !__any_sync(kAllLanes, fates[own] != kOpen); ++search) {
    const int finding = search_neighbours(job, scene, grid, image, current, budget);
    if (finding == kTooCrowded) return;
    if (finding != kSuppressed && finding != kClear) {
      if (++chain_length == kLongestChain) return;
      waiting = current, current = finding;
      continue;
    }
    const bool is_kept = finding == kClear;
    if (lane_id() == 0) fates[current] = is_kept ? kKept : kDropped;
    if (lane_id() == 0 && is_kept && waiting >= 0) fates[waiting] = kDropped;
    current = is_kept || waiting < 0 ? own : waiting;
    waiting = -1, chain_length = 0;
    __syncwarp();  // The next search sees these fates.
  }
}

// What the threads of each box found. Once none is open, the counts of kept boxes are complete.
struct Outcome {
  int open_count, kept_count;
};

// Launch: kLanesPerBox threads for each rank from `first_rank`, which is a multiple of a strip. Adds to
// `outcomes`, an image each, and to `kept_per_strip`.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    settle_by_neighbours(const __grid_constant__ Job job, Scene scene, Grid grid, int first_rank, int budget,
                         Outcome* outcomes, int* kept_per_strip) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  static_assert(BOXSIEVE_STRIP % (kThreads / kLanesPerBox) == 0, "a block's ranks lie in one strip");
  const Place place = place_in_batch(job.image_count);
  const int rank = first_rank + place.block * (kThreads / kLanesPerBox) + threadIdx.x / kLanesPerBox;
  const int i = int(place.image * scene.span + rank);
  const volatile u8* fates = scene.fates;
  const auto own_fate = [&] {
    return threadIdx.x % kLanesPerBox == 0 && rank < scene.span ? fates[i] : kDropped;
  };
  for (u32 open = __ballot_sync(kAllLanes, own_fate() == kOpen); open; open &= open - 1)
    settle(job, scene, grid, place.image, __shfl_sync(kAllLanes, i, __ffs(open) - 1), budget);

  const u8 fate = own_fate();
  const int both = Reduce(storage).Sum((fate == kOpen) << 16 | (fate == kKept));
  if (threadIdx.x != 0) return;
  if (const int open_count = both >> 16) atomicAdd(&outcomes[place.image].open_count, open_count);
  if (const int kept_count = both & 0xffff) {
    atomicAdd(&outcomes[place.image].kept_count, kept_count);
    const int strip_count = ceil_div(int(scene.span), BOXSIEVE_STRIP);
    atomicAdd(&kept_per_strip[place.image * strip_count + rank / BOXSIEVE_STRIP], kept_count);
  }
}

// Launch: a block per strip, once no box is open. Lists each image's kept ranks in order.
extern "C" __global__ void __launch_bounds__(kThreads)
    list_settled(int image_count, Scene scene, const int* kept_per_strip, int* picks, int* kept_counts) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ typename Scan::TempStorage storage;
  const Place place = place_in_batch(image_count);
  const i64 first = place.image * scene.span;
  int earlier = 0, offset, count;
  for (int strip = threadIdx.x; strip < place.block; strip += kThreads)
    earlier += kept_per_strip[place.image * place.block_count + strip];
  Scan(storage).ExclusiveSum(earlier, offset, count);
  for (int done = 0; done < BOXSIEVE_STRIP; done += kThreads) {
    __syncthreads();  // The scan's storage is free.
    const int rank = place.block * BOXSIEVE_STRIP + done + threadIdx.x;
    const int is_kept = rank < scene.span && scene.fates[first + rank] == kKept;
    int total;
    Scan(storage).ExclusiveSum(is_kept, offset, total);
    if (is_kept) picks[first + count + offset] = rank;
    count += total;
  }
  if (place.block == place.block_count - 1 && threadIdx.x == 0) kept_counts[place.image] = count;
}
