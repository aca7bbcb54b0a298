// The arithmetic of weighted box fusion. A merge has one image, whose boxes are boxsieve's own float32
// corners.
#pragma once
#include "overlap.h"

__device__ inline float* corners_of(const Job& job, u64 key) {
  return reinterpret_cast<float*>(const_cast<char*>(job.boxes.at(0, row_of(job, key))));
}

__device__ inline float* bound_of(const Job& job, u64 key) {
  return reinterpret_cast<float*>(const_cast<char*>(job.score_bounds.at(0, row_of(job, key))));
}

// A member's box is not read again, so its first corner tells the host whose group it joined.
__device__ inline void record_leader(const Job& job, u64 leader, u64 member) {
  *corners_of(job, member) = __int_as_float(row_of(job, leader));
}

// A group's bound is the best of the members'. For one thread at a time.
__device__ inline void join_group(const Job& job, u64 leader, u64 member) {
  record_leader(job, leader, member);
  if (job.score_bounds.address)
    *bound_of(job, leader) = greater(*bound_of(job, leader), *bound_of(job, member));
}

// Doubles, so that no sum of float32 products overflows.
struct Cluster {
  double corner_sums[4], weight_sum, score_sum;
  int size, leader_rank;
};
static_assert(sizeof(Cluster) == 56, "the host sizes workspaces by this");

__device__ inline void add_member(Cluster& cluster, float score, float4 hull) {
  const double weight = clamp(score, 0.0f, 3e38f);
  cluster.corner_sums[0] += weight * hull.x;
  cluster.corner_sums[1] += weight * hull.y;
  cluster.corner_sums[2] += weight * hull.z;
  cluster.corner_sums[3] += weight * hull.w;
  cluster.weight_sum += weight;
  cluster.score_sum += clamp(score, -3e38f, 3e38f);
  ++cluster.size;
}

__device__ inline void move_to_mean(const Cluster& cluster, UprightShape& fused) {
  if (cluster.weight_sum == 0.0) return;
  const auto mean = [&](int side) { return float(cluster.corner_sums[side] / cluster.weight_sum); };
  fused.hull = make_float4(mean(0), mean(1), mean(2), mean(3));
  fused.area = (fused.hull.z - fused.hull.x) * (fused.hull.w - fused.hull.y);
}

// Writes the fused box over that of the cluster's first member, and returns that member's new key.
__device__ inline u64 finish_cluster(const Job& job, const Cluster& cluster, float4 hull, u64 leader) {
  float* corners = corners_of(job, leader);
  corners[0] = hull.x, corners[1] = hull.y, corners[2] = hull.z, corners[3] = hull.w;
  const int votes = cluster.size < job.source_count ? cluster.size : job.source_count;
  return make_key(float(cluster.score_sum / cluster.size * votes / job.total_weight), u32(leader));
}
