// One image through select, rank and suppress, and then through gather.
#pragma once
#include "blend.h"
#include "soft.h"

struct Outcome {
  Tally tally;
  Survivors kept;
  std::vector<WeightedMean> means = {};  // Under Method::BLEND.
};

template <class Shape>
Survivors suppress(const Job& job, int image, std::span<u64> keys, Watch& watch) {
  if (job.method == Method::SOFT_GAUSSIAN || job.method == Method::SOFT_LINEAR)
    return suppress_softly<Shape>(job, image, keys, watch);
  return suppress_greedily<Shape, false>(job, image, keys, watch);
}

// `keys` has room for the job's capacity, and ends with the kept ones at its front.
inline Outcome sieve_image(const Job& job, int image, u64* keys, Watch& watch) {
  const Tally tally = Selection(job, image, keys, nullptr, watch).run();
  const std::span<u64> valid(keys, tally.valid_count);
  if (job.method == Method::BLEND) {
    Outcome outcome = {tally, {}};
    outcome.kept = suppress_blending(job, image, valid, outcome.means, watch);
    return outcome;
  }
  if (job.method == Method::ENCLOSE || job.method == Method::FUSE)
    return {tally, suppress_greedily<UprightShape, true>(job, image, valid, watch)};
  if (job.box_format == BoxFormat::CXCYWHR) return {tally, suppress<RotatedShape>(job, image, valid, watch)};
  return {tally, suppress<UprightShape>(job, image, valid, watch)};
}

// The bytes of 0, 0.0 and -1 are all alike.
inline void pad_slots(const Job& job, i64 first, i64 count, Watch& watch) {
  constexpr i64 kBytesAtOnce = 1 << 20, kBytesPerUnit = 128;  // Most of the time goes on fresh pages.
  const Results& results = job.results;
  const auto fill = [&](i64 output, i64 words, int byte) {
    if (output == kAbsent) return;
    for (i64 at = first * words * 4, end = at + count * words * 4; at < end; at += kBytesAtOnce) {
      const i64 size = std::min(kBytesAtOnce, end - at);
      std::memset(results.address + output + at, byte, size);
      watch.spend(size / kBytesPerUnit);
    }
  };
  fill(results.boxes, job.box_format == BoxFormat::CXCYWHR ? 5 : 4, 0);
  fill(results.scores, 1, 0);
  fill(results.classes, 1, 0xff);
  fill(results.float_classes, 1, 0);
  fill(results.indices, 1, 0xff);
  fill(results.wide_indices, 2, 0xff);
  fill(results.extras, job.extras.column_count, 0);
  fill(results.keypoints, 3 * job.keypoint_count, 0);
}

[[gnu::flatten]] inline void gather_image(const Job& job, int image, const u64* keys, const Outcome& outcome,
                                          Watch& watch) {
  const i64 first = image * job.results.width;
  const int count = outcome.kept.count;
  const bool wants_extras = job.results.extras != kAbsent || job.results.keypoints != kAbsent;
  const int channels = wants_extras ? job.extras.column_count : 0;
  for (int i = 0; i < count; ++i) {
    gather_detection(job, image, keys[i], first + i);
    for (int channel = 0; channel < channels; ++channel)
      gather_extra(job, image, keys[i], first + i, channel);
    watch.spend(1 + channels);
  }
  gather_means(job, image, outcome.means, watch);
  pad_slots(job, first + count, job.results.width - count, watch);
  gather_counts(job, image, keys, count, outcome.tally, outcome.kept.any_left);
}
