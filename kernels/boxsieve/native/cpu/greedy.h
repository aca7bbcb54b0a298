// Greedy suppression of one image's candidates, and the merges that absorb what it suppresses.
#pragma once
#include <span>

#include "../common/merge.h"
#include "kept.h"
#include "rank.h"
#include "select.h"

// What suppression leaves at the front of an image's keys.
struct Survivors {
  int count;
  bool any_left;  // It ended before it had seen every candidate.
};

// How many boxes of each class are kept, in a hash table that is never full.
class ClassCounts {
 public:
  explicit ClassCounts(int most) : last_(most ? std::bit_ceil(2ull * most) - 1 : 0), slots_(last_ + 1) {
    std::fill_n(slots_.data(), last_ + 1, Slot());
  }

  int& operator[](i64 label) {
    u64 slot = (u64(label) * 0x9e3779b97f4a7c15ull >> 32) & last_;
    while (slots_[slot].count && slots_[slot].label != label) slot = (slot + 1) & last_;
    slots_[slot].label = label;
    return slots_[slot].count;
  }

 private:
  struct Slot {
    i64 label;
    int count;
  };
  const u64 last_;
  Buffer<Slot> slots_;
};

// Apart from suppression's branches, the cache misses of many boxes overlap.
template <class Shape>
[[gnu::noinline, gnu::flatten]] void decode_shapes(const Job& job, int image, const u64* keys, int count,
                                                   Shape* shapes) {
  if constexpr (std::is_same_v<Shape, UprightShape>) {
    if (has_plain_boxes(job) && job.corner_rule != CornerRule::ZERO_AREA) {
      const PlainBoxes boxes(job, image, keys, count);
      for (int i = 0; i < count; ++i)
        shapes[i] = shape_of<Shape>(job, image, keys[i], {boxes.corners(i), 0, 0, 0});
      return;
    }
  }
  for (int i = 0; i < count; ++i) shapes[i] = decode_shape<Shape>(job, image, keys[i]);
}

inline void enclose(const Job& job, u64 leader, float4 hull) {
  float* corners = corners_of(job, leader);
  corners[0] = lesser(corners[0], hull.x), corners[1] = lesser(corners[1], hull.y);
  corners[2] = greater(corners[2], hull.z), corners[3] = greater(corners[3], hull.w);
}

// `kMerges`: a suppressed box joins the one with the best claim to it.
template <class Shape, bool kMerges>
[[gnu::flatten]] Survivors suppress_greedily(const Job& job, int image, std::span<u64> keys, Watch& watch) {
  const int end = std::min(int(keys.size()), job.max_candidates),
            most_kept = std::min(end, job.max_detections);
  const bool fuses = kMerges && job.method == Method::FUSE, compares = job.method != Method::NONE;
  Ranking ranking(keys.data(), int(keys.size()), watch);
  KeptBoxes<Shape> kept(job, compares ? most_kept : 0, watch);
  ClassCounts class_counts(has_class_limit(job) ? most_kept : 0);
  Buffer<Cluster> clusters(fuses ? most_kept : 0);
  Shape shapes[kBlockSize];
  int rank = 0, kept_count = 0;

  while (rank < end && kept_count < job.max_detections) {
    const int first = rank, size = std::min(kBlockSize, end - first);
    rank += size;
    if (kept.has_cells() && has_plain_boxes(job) && job.scores.column_count == 1) {
      // The next block's boxes arrive while this one is settled.
      const int ahead = rank + std::min(kBlockSize, end - rank);
      const char* boxes = job.boxes.at(image / job.images_per_box_set, 0);
      ranking.rank_until(ahead);
      for (int i = rank; i < ahead; ++i) __builtin_prefetch(boxes + u32(keys[i]) * job.boxes.row_stride);
    }
    ranking.rank_until(rank);
    watch.spend(size);
    decode_shapes(job, image, &keys[first], size, shapes);
    const Screening screened = kMerges ? Screening{lowest_bits(size), 0, 0} : kept.screen(shapes, size);
    for (u64 open = screened.open; open; open &= open - 1) {
      const int i = std::countr_zero(open);
      const Shape& shape = shapes[i];
      const u64 key = keys[first + i];
      if (has_class_limit(job) && class_counts[shape.label] >= job.max_per_class) continue;
      if (const int leader = kept.template find_suppressor<kMerges>(shape, screened.cleared_for(i));
          leader != kept.kNone) {
        if (kMerges) join_group(job, keys[leader], key);
        if (fuses) {
          Shape fused = kept[leader];
          add_member(clusters[leader], score_of(key), shape.hull);
          move_to_mean(clusters[leader], fused);
          kept.replace(leader, fused);
        } else if (kMerges) {
          enclose(job, keys[leader], shape.hull);
        }
        continue;
      }
      if (compares) kept.add(shape);
      if (fuses) add_member(clusters[kept_count] = {}, score_of(key), shape.hull);
      if (has_class_limit(job)) ++class_counts[shape.label];
      keys[kept_count++] = key;
      if (kept_count == job.max_detections) {
        rank = first + i + 1;
        break;
      }
    }
  }

  if (fuses) {
    for (int i = 0; i < kept_count; ++i) keys[i] = finish_cluster(job, clusters[i], kept[i].hull, keys[i]);
    Ranking(keys.data(), kept_count, watch).rank_until(kept_count);
  }
  return {kept_count, rank < int(keys.size())};
}
