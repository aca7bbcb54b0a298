// Merging one image's boxes from several sources. CPU twins: planning/source_table.py and cpu/greedy.h.
#include <cub/block/block_reduce.cuh>

#include "../common/merge.h"
#include "scene.cuh"

constexpr int kThreads = BOXSIEVE_THREADS;

struct Source {
  View boxes, scores, classes, bounds, keypoints, extras;
  float x, y, weight;
  int count;
};

__device__ inline u32 table_entry(const Source& source, int row, int column) {
  const auto moved = [&](const View& view, int axis) {
    return __float_as_uint(read<float>(view.at(0, row, column)) + (axis ? source.y : source.x));
  };
  const auto copied = [&](const View& view) { return read<u32>(view.at(0, row, column)); };
  const int box_width = source.boxes.column_count;
  if (column < box_width)
    return box_width == 4 || column < 2 ? moved(source.boxes, column % 2) : copied(source.boxes);
  if (column == box_width) return __float_as_uint(read<float>(source.scores.at(0, row)) * source.weight);
  if (column == box_width + 1) return read<u32>(source.classes.at(0, row));
  if (column == box_width + 2) return read<u32>(source.bounds.at(0, row));
  column -= box_width + 3;
  if (column < source.keypoints.column_count)
    return column % 3 < 2 ? moved(source.keypoints, column % 3) : copied(source.keypoints);
  column -= source.keypoints.column_count;
  return copied(source.extras);
}

// Launch: a thread per element of the source's rows of the table.
extern "C" __global__ void __launch_bounds__(kThreads)
    join_source(const __grid_constant__ Source source, u32* rows) {
  const int width =
      source.boxes.column_count + 3 + source.keypoints.column_count + source.extras.column_count;
  const i64 i = i64(blockIdx.x) * kThreads + threadIdx.x;
  if (i < i64(source.count) * width) rows[i] = table_entry(source, int(i / width), int(i % width));
}

// Floats order as their bits do when positive, and the other way round when negative.
__device__ inline void widen(float* side, float value, bool upwards) {
  const int bits = __float_as_int(value);
  if (bits >= 0)
    upwards ? atomicMax(reinterpret_cast<int*>(side), bits) : atomicMin(reinterpret_cast<int*>(side), bits);
  else
    upwards ? atomicMin(reinterpret_cast<u32*>(side), u32(bits))
            : atomicMax(reinterpret_cast<u32*>(side), u32(bits));
}

// Launch: a warp for each rank from `first_rank`, after greedy suppression.
// Grows the best kept box that suppresses a candidate.
extern "C" __global__ void __launch_bounds__(kThreads)
    enclose_suppressed(const __grid_constant__ Job job, Scene scene, int first_rank, const int* kept_ranks,
                       const int* kept_counts) {
  const int rank = first_rank + blockIdx.x * (kThreads / kWarp) + threadIdx.x / kWarp;
  if (rank >= scene.ranked_counts[0] || scene.fates[rank] == kKept) return;
  const int leader = find_leader(job, scene.shapes, rank, kept_ranks, kept_counts[0]);
  if (leader == kNoLeader || lane_id() != 0) return;
  const u64 key = scene.keys[kept_ranks[leader]];
  const float4 hull = scene.shapes[rank].hull;
  record_leader(job, key, scene.keys[rank]);
  float* corners = corners_of(job, key);
  widen(corners, hull.x, false);
  widen(corners + 1, hull.y, false);
  widen(corners + 2, hull.z, true);
  widen(corners + 3, hull.w, true);
  if (job.score_bounds.address) widen(bound_of(job, key), *bound_of(job, scene.keys[rank]), true);
}

// A key whose number is the cluster that overlaps `shape` most, of this thread's share, or kNoKey.
__device__ inline u64 best_claim(const Job& job, const Shape* fused, int cluster_count, const Shape& shape) {
  u64 best = kNoKey;
  for (int i = threadIdx.x; i < cluster_count; i += kThreads) {
    const float overlap = are_rivals(job, fused[i], shape) ? overlap_of(job, fused[i], shape) : 0.0f;
    if (overlap > shape.iou_threshold) best = BetterKey()(best, make_key(overlap, i));
  }
  return best;
}

// One block's part of a fusion, kept between launches.
struct FusionShare {
  int first_cluster, cluster_count;
  int next_rank, boxes_left;
};

// Starts as zeros.
struct Fusion {
  int finished_blocks, allotted_clusters;
  FusionShare shares[128];
};
static_assert(sizeof(Fusion) == 2056, "the host sizes workspaces by this");

__device__ inline void join_cluster(const Job& job, const Scene& scene, int rank, u64 claim, Shape* fused,
                                    Cluster* clusters, int& cluster_count) {
  const Shape shape = scene.shapes[rank];
  const int i = claim == kNoKey ? cluster_count++ : int(u32(claim));
  if (claim == kNoKey) fused[i] = shape, clusters[i] = {{}, 0.0, 0.0, 0, rank};
  add_member(clusters[i], score_of(scene.keys[rank]), shape.hull);
  if (claim != kNoKey) move_to_mean(clusters[i], fused[i]);
  join_group(job, scene.keys[clusters[i].leader_rank], scene.keys[rank]);
}

// Weighted box fusion. A box moves its cluster before the next is matched, so only classes run in parallel.
// Launch: up to 128 blocks, which deal the classes out; one if class-agnostic. A block stops once it has
// spent `budget`, at `step_cost` a box and 1 a cluster compared; launch again, with `resumes`, until all are
// finished. keys[rank] becomes the fused key where that box began a cluster, and otherwise one that ranks
// last.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    fuse_ranked(const __grid_constant__ Job job, Scene scene, Fusion* fusion, int resumes, i64 budget,
                int step_cost, Shape* fused, Cluster* clusters, u64* keys, int* kept_counts) {
  using Reduce = cub::BlockReduce<u64, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ FusionShare share;
  const int count = scene.ranked_counts[0];
  const auto is_ours = [&](int rank) {
    return rank < count && u32(scene.shapes[rank].label) % gridDim.x == blockIdx.x;
  };

  if (!resumes) {
    u64 own_count = 0;
    for (int rank = threadIdx.x; rank < count; rank += kThreads) own_count += is_ours(rank);
    own_count = Reduce(storage).Sum(own_count);
    if (threadIdx.x == 0)
      share = {atomicAdd(&fusion->allotted_clusters, int(own_count)), 0, 0, int(own_count)};
  } else if (threadIdx.x == 0) {
    share = fusion->shares[blockIdx.x];
  }
  __syncthreads();
  fused += share.first_cluster, clusters += share.first_cluster;
  int first = share.next_rank, boxes_left = share.boxes_left;
  if (resumes && !boxes_left) return;

  for (; boxes_left && budget > 0; first += kWarp) {
    // Every warp finds the same ranks.
    for (u32 ours = __ballot_sync(kAllLanes, is_ours(first + lane_id())); ours; ours &= ours - 1) {
      const int rank = first + __ffs(ours) - 1;
      const u64 own_claim = best_claim(job, fused, share.cluster_count, scene.shapes[rank]);
      budget -= step_cost + share.cluster_count, --boxes_left;
      __syncthreads();  // Every thread has read the clusters.
      const u64 claim = Reduce(storage).Reduce(own_claim, BetterKey());
      if (threadIdx.x == 0) {
        join_cluster(job, scene, rank, claim, fused, clusters, share.cluster_count);
        keys[rank] = kNoKey << 32 | rank;
      }
      __syncthreads();  // The clusters hold this box.
    }
  }
  if (threadIdx.x == 0)
    fusion->shares[blockIdx.x] = {share.first_cluster, share.cluster_count, first, boxes_left};
  if (boxes_left) return;

  for (int i = threadIdx.x; i < share.cluster_count; i += kThreads) {
    const int rank = clusters[i].leader_rank;
    keys[rank] = finish_cluster(job, clusters[i], fused[i].hull, scene.keys[rank]);
  }
  if (threadIdx.x != 0) return;
  atomicAdd(kept_counts, share.cluster_count);
  atomicAdd(&fusion->finished_blocks, 1);
}
