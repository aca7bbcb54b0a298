// Values that show a head to be wrong for its model. A few scores and boxes of each image are enough.
// basics/contradictions.py words them.
#pragma once
#include "decode.h"
#include "keys.h"

// Quantising can carry a probability a little outside [0, 1]. Nearly every logit lies far below.
constexpr float kLeastProbability = -0.5f, kMostProbability = 1.5f;
constexpr int kManyScores = 256;

// The scores of 2^bits rows that are spread evenly over an image.
__device__ inline float sampled_score(const Job& job, int image, int sample, int bits) {
  const i64 in_use = rows_in_use(job, image), row_count = in_use < job.row_count ? in_use : job.row_count;
  return stored_score(job, image, int(sample * row_count >> bits), sample % job.scores.column_count);
}

__device__ inline bool has_logits(const Job& job, int image, float best) {
  int outside_count = 0;
  BOXSIEVE_ROLLED
  for (int sample = 0; sample < 4 && sample - outside_count < 2; ++sample) {
    const float score = sampled_score(job, image, sample, 2);
    // Callers mask scores with -1, and rows that pad a list of detections may hold anything below 0.
    const bool is_low = score < kLeastProbability && score != -1.0f && job.label_rule == LabelRule::COLUMN;
    outside_count += isfinite(score) && (is_low || score > kMostProbability);
  }
  return outside_count > 2 || (isfinite(best) && best > kMostProbability);
}

// Zeros alone are a blank input. A few logits may well lie in [0, 1], but hardly just above 0.
__device__ inline bool has_probabilities(const Job& job, int image, float best) {
  const float bound = job.row_count * job.scores.column_count < kManyScores ? 0.02f : 1.0f;
  bool any_fraction = false;
  BOXSIEVE_ROLLED
  for (int sample = -1; sample < 32; ++sample) {
    const float score = sample < 0 ? best : sampled_score(job, image, sample, 5);
    if (score < 0.0f || score > 1.05f) return false;
    any_fraction |= score > 0.0f && score < bound;
  }
  return any_fraction;
}

// Stored as an integer, class 1 may come out a little under 1.
__device__ inline bool has_score_as_class(const Job& job, int image, int row) {
  if (job.label_rule != LabelRule::CLASS_ID) return false;
  const float id = load(job.ids, job.ids.at(image, row));
  return id > 0.0f && id < 1.0f && job.ids.storage < Storage::INT8;
}

// `best_key` may be kNoKey.
__device__ inline Contradiction check_scores(const Job& job, int image, u64 best_key) {
  if (job.expected_scores == ScoreKind::ANY || !job.row_count || !rows_in_use(job, image))
    return Contradiction::NONE;
  const float best =
      best_key == kNoKey ? 0.0f : stored_score(job, image, row_of(job, best_key), column_of(job, best_key));
  if (job.expected_scores == ScoreKind::LOGITS)
    return has_probabilities(job, image, best) ? Contradiction::PROBABILITIES : Contradiction::NONE;
  if (has_score_as_class(job, image, best_key == kNoKey ? 0 : row_of(job, best_key)))
    return Contradiction::CLASSES;
  return has_logits(job, image, best) ? Contradiction::LOGITS : Contradiction::NONE;
}

// Boxes and keypoints are scaled apart, and some exports give only the boxes as fractions.
__device__ inline Contradiction check_keypoints(const Job& job, int image, int row) {
  if (!job.keypoint_count || has_grids(job)) return Contradiction::NONE;
  const float x = stored_extra(job, image, row, 0) * job.keypoint_x_scale;
  return isfinite(x) && x > job.most_extent ? Contradiction::KEYPOINTS : Contradiction::NONE;
}

// From the best kept boxes, and the best box outside the photo. One box of a likely extent clears the head.
template <class Keys>
__device__ inline Contradiction check_boxes(const Job& job, int image, const Keys& kept, int kept_count,
                                            const Tally& tally) {
  Contradiction found = Contradiction::NONE;
  if (!(job.most_extent > 0.0f)) return found;
  const int count = kept_count < 16 ? kept_count : 16;
  const u64 outside_key = ~tally.outside_key_complement;
  // Decoding a large box twice makes it infinite, and so no candidate. Another row then tells.
  if (!count && tally.invalid_count && has_grids(job) && job.coding == Coding::LOG_SIZE) {
    const float4 last = grid_box(job, image, job.row_count - 1);
    if (last.z > job.most_extent && last.w > job.most_extent) return Contradiction::DECODED;
  }
  BOXSIEVE_ROLLED
  for (int i = 0; i < count + (outside_key != kNoKey); ++i) {
    const u64 key = i < count ? kept[i] : outside_key;
    const Box box = decode_box(job, image, row_of(job, key), column_of(job, key));
    const float4 v = box.sides;
    const float extent = greater(greater(fabsf(v.x), fabsf(v.y)), greater(fabsf(v.z), fabsf(v.w)));
    if (extent > job.most_extent)
      found = has_grids(job) ? Contradiction::DECODED : Contradiction::PIXELS;
    else if (extent >= job.least_extent)
      return check_keypoints(job, image, row_of(job, key));
    else if (box.width > 0.0f && box.height > 0.0f)
      found = Contradiction::FRACTIONS;
  }
  return found;
}

// The count that an image reports. If its values contradict the head, that is so far below zero that no
// slice or loop by it reaches a detection.
template <class Keys>
__device__ inline int reported_count(const Job& job, int image, const Keys& kept, int kept_count,
                                     const Tally& tally) {
  Contradiction found = check_scores(job, image, kept_count ? kept[0] : ~tally.outside_key_complement);
  if (found == Contradiction::NONE) found = check_boxes(job, image, kept, kept_count, tally);
  return found == Contradiction::NONE ? kept_count : kContradicted + int(found);
}
