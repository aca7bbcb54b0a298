// Method::BLEND: greedy suppression that goes on past the limit, to find every member of the kept boxes.
// CUDA twin: blend.cu.
#pragma once
#include <vector>

#include "../common/blend.h"
#include "greedy.h"

// Appends blended_count(job) `means` for each kept box.
inline Survivors suppress_blending(const Job& job, int image, std::span<u64> keys,
                                   std::vector<WeightedMean>& means, Watch& watch) {
  const int end = std::min(int(keys.size()), job.max_candidates),
            most_kept = std::min(end, job.max_detections);
  const std::size_t number_count = blended_count(job);
  Ranking(keys.data(), int(keys.size()), watch).rank_until(end);
  KeptBoxes<UprightShape> kept(job, most_kept, watch);
  ClassCounts class_counts(has_class_limit(job) ? most_kept : 0);
  int kept_count = 0, last_kept_rank = -1;

  for (int rank = 0; rank < end; ++rank) {
    watch.spend(number_count);
    const u64 key = keys[rank];
    const UprightShape shape = decode_shape<UprightShape>(job, image, key);
    int leader = kept.find_suppressor<true>(shape, 0);
    if (leader == kept.kNone) {
      if (kept_count == most_kept) continue;
      if (has_class_limit(job)) {
        if (class_counts[shape.label] >= job.max_per_class) continue;
        ++class_counts[shape.label];
      }
      kept.add(shape);
      means.resize(means.size() + number_count);
      leader = kept_count++, last_kept_rank = rank;
      keys[leader] = key;
    }
    for (std::size_t number = 0; number < number_count; ++number)
      means[leader * number_count + number].add(score_of(key), value_to_blend(job, image, key, int(number)));
  }
  return {kept_count, last_kept_rank + 1 < int(keys.size())};
}

inline void gather_means(const Job& job, int image, std::span<const WeightedMean> means, Watch& watch) {
  const std::size_t number_count = blended_count(job);
  for (std::size_t i = 0; i < means.size(); ++i) {
    put_blended(job, image, image * job.results.width + i / number_count, int(i % number_count), means[i]);
    watch.spend(1);
  }
}
