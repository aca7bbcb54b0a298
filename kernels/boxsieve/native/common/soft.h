// Soft-NMS's rule: what keeping one box does to another.
#pragma once
#include "overlap.h"

__device__ inline float decayed(const Job& job, float score, float overlap, float iou_threshold) {
  if (job.method == Method::SOFT_GAUSSIAN)
    score *= exact_exp(job.decay_rate * overlap * overlap);
  else if (overlap > iou_threshold)
    score *= 1.0f - overlap;
  return fabsf(score) < 0x1p-126f ? 0.0f : score;  // Scores in a pile decay this far, and a GPU flushes them.
}

// The candidate's key once `picked` is kept, or kNoKey if that ends it.
template <class Shape>
__device__ inline u64 key_after(const Job& job, const Shape& picked, const Shape& candidate, u64 key,
                                int& class_count) {
  if (has_class_limit(job) && picked.label == candidate.label && ++class_count >= job.max_per_class)
    return kNoKey;
  const float overlap = are_rivals(job, picked, candidate) ? overlap_of(job, picked, candidate) : 0.0f;
  if (!(overlap > 0.0f)) return key;
  const float score = decayed(job, score_of(key), overlap, candidate.iou_threshold);
  const bool stays = score > for_class(job.score_thresholds, job.score_threshold, candidate.label);
  return stays ? make_key(score, u32(key)) : kNoKey;
}
