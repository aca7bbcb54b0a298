// Method::BLEND, after greedy suppression and gather. CPU twin: cpu/blend.h.
#include "../common/blend.h"
#include "scene.cuh"

// Launch: a warp for each rank from `first_rank`. Sets leaders[image][rank] to the position among the image's
// detections of the one that the candidate is a member of, or to kNoLeader.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    find_leaders(const __grid_constant__ Job job, Scene scene, int first_rank, const int* kept_ranks,
                 const int* kept_counts, int* leaders) {
  const Place place = place_in_batch(job.image_count);
  const int rank = first_rank + place.block * (BOXSIEVE_THREADS / kWarp) + threadIdx.x / kWarp;
  if (rank >= scene.ranked_counts[place.image]) return;
  const i64 first = place.image * scene.span;
  const int kept_count = min(kept_counts[place.image], job.max_detections);
  const int leader = find_leader(job, scene.shapes + first, rank, kept_ranks + first, kept_count);
  if (lane_id() == 0) leaders[first + rank] = leader;
}

// Launch: a warp for each blended number of each detection from `first_leader`. Its lanes decode members
// together, and then all add them in rank order.
extern "C" __global__ void __launch_bounds__(BOXSIEVE_THREADS, 2)
    blend_members(const __grid_constant__ Job job, Scene scene, int first_leader, int end_leader,
                  const int* kept_ranks, const int* kept_counts, const int* leaders) {
  const Place place = place_in_batch(job.image_count);
  const int warp = place.block * (BOXSIEVE_THREADS / kWarp) + threadIdx.x / kWarp;
  const int leader = first_leader + warp / blended_count(job), number = warp % blended_count(job);
  if (leader >= min(end_leader, kept_counts[place.image])) return;
  const i64 first = place.image * scene.span;
  const int count = scene.ranked_counts[place.image];

  WeightedMean mean;
  for (int tile = kept_ranks[first + leader]; tile < count; tile += kWarp) {
    const int rank = tile + lane_id();
    const bool is_member = rank < count && leaders[first + rank] == leader;
    const u64 key = is_member ? scene.keys[first + rank] : kNoKey;
    const float value = is_member ? value_to_blend(job, place.image, key, number) : 0.0f;
    for (u32 members = __ballot_sync(kAllLanes, is_member); members; members &= members - 1) {
      const float score = __shfl_sync(kAllLanes, score_of(key), __ffs(members) - 1);
      mean.add(score, __shfl_sync(kAllLanes, value, __ffs(members) - 1));
    }
  }
  if (lane_id() == 0) put_blended(job, place.image, place.image * job.results.width + leader, number, mean);
}
