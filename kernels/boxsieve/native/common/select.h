// Select's rules: what a row's scores are, and which of them are candidates.
#pragma once
#include "decode.h"
#include "keys.h"

enum class RowKind { ORDINARY, PADDING, INVALID };

// An ordinary row, with the terms that its scores share.
struct Row {
  int image, row;
  float objectness, softmax_peak, softmax_sum;
};

// What some or all of a row's scores hold: the best key, or under `multi_label` how many pass.
struct Findings {
  u64 best_key = kNoKey, outside_key = kNoKey;
  int passing_count = 0;
  bool invalid = false;
};

__device__ inline float objectness_of(const Job& job, int image, int row) {
  if (!job.objectness.address) return 1.0f;
  const float stored = stored_objectness(job, image, row);
  return job.activation == Activation::NONE ? stored : sigmoid(stored);
}

__device__ inline float score_of_product(const Job& job, float product) {
  return has_grids(job) && job.takes_root ? sqrtf(product < 0.0f ? 0.0f : product) : product;
}

__device__ inline RowKind classify_row(const Job& job, int image, int row) {
  if (row >= job.row_count || row >= rows_in_use(job, image)) return RowKind::PADDING;
  if (job.trust_objectness && score_of_product(job, objectness_of(job, image, row)) <= job.score_threshold)
    return RowKind::PADDING;
  if (job.label_rule == LabelRule::COLUMN) return RowKind::ORDINARY;
  if (job.label_rule == LabelRule::EXACT && job.ids.storage >= Storage::INT8) return RowKind::ORDINARY;
  const float id = load(job.ids, job.ids.at(image, row));
  if (isnan(id)) return RowKind::INVALID;
  if (job.label_rule != LabelRule::CLASS_ID) return RowKind::ORDINARY;
  if (id < 0.0f) return RowKind::PADDING;
  return label_of(job, image, row, 0) < job.id_limit ? RowKind::ORDINARY : RowKind::INVALID;
}

__device__ inline Row read_row(const Job& job, int image, int row) {
  Row terms = {image, row, objectness_of(job, image, row), 0.0f, 0.0f};
  if (job.activation != Activation::SOFTMAX) return terms;
  // Summed in column order by one thread, because another order would round differently.
  const Columns logits = scores_of(job, image, row);
  terms.softmax_peak = logits[0];
  for (int column = 1; column < job.scores.column_count; ++column)
    terms.softmax_peak = greater(terms.softmax_peak, logits[column]);
  for (int column = 0; column < job.scores.column_count; ++column)
    terms.softmax_sum += exact_exp(logits[column] - terms.softmax_peak);
  return terms;
}

// A stored score can pass, or make its row invalid, only if its product with this is not at most job.screen.
__device__ inline float screen_factor(const Job& job, float objectness) {
  return job.activation == Activation::NONE || isnan(objectness) ? objectness : 1.0f;
}

__device__ inline float score_from(const Job& job, const Row& row, float stored) {
  float score = stored;
  if (job.activation == Activation::SIGMOID) score = sigmoid(score);
  if (job.activation == Activation::SOFTMAX) score = exact_exp(score - row.softmax_peak) / row.softmax_sum;
  return score_of_product(job, score * row.objectness);
}

__device__ inline float score_at(const Job& job, const Row& row, int column) {
  return score_from(job, row, stored_score(job, row.image, row.row, column));
}

__device__ inline bool is_wanted(const View& wanted, i64 label) {
  int low = 0, high = wanted.column_count;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (read<int>(wanted.at(0, 0, middle)) < label)
      low = middle + 1;
    else
      high = middle;
  }
  return low < wanted.column_count && read<int>(wanted.at(0, 0, low)) == label;
}

__device__ inline bool competes(const Job& job, const Row& row, int column, float score) {
  if (isnan(score) && job.nan_rule != NanRule::RANK_FIRST) return false;
  return !job.has_background || label_of(job, row.image, row.row, column) != job.background;
}

// The CPU checks boxes later, many at a time.
template <bool kChecksBox = true>
__device__ inline bool passes(const Job& job, const Row& row, int column, float score) {
  const i64 label = label_of(job, row.image, row.row, column);
  if (score <= for_class(job.score_thresholds, job.score_threshold, label)) return false;
  if (job.wanted_classes.address && !is_wanted(job.wanted_classes, label)) return false;
  return !kChecksBox || job.nan_rule != NanRule::DROP_SCORE ||
         is_finite(decode_box(job, row.image, row.row, column));
}

__device__ inline u64 key_at(const Job& job, const Row& row, int column, float score) {
  return make_key(score, u32(row.row) * job.scores.column_count + column);
}

// Whether the box of a score that passes leaves it a candidate. If not, `found` says why.
__device__ inline bool admit_box(const Job& job, const Row& row, int column, u64 key, Findings& found) {
  const Box box = decode_box(job, row.image, row.row, column);
  if (!is_finite(box)) {
    found.invalid = true;
    return false;
  }
  if (!job.drops_outside_photo || !lies_outside_photo(job, row.image, box)) return true;
  found.outside_key = BetterKey()(found.outside_key, key);
  return false;
}

// Adds a score that got through the screen to `found`. Returns whether it passes under `multi_label`.
__device__ inline bool examine_score(const Job& job, const Row& row, int column, float score,
                                     Findings& found) {
  found.invalid |= isnan(score) && job.nan_rule == NanRule::DROP_ROW;
  if (!competes(job, row, column, score)) return false;
  if (!job.multi_label) {
    found.best_key = BetterKey()(found.best_key, key_at(job, row, column, score));
    return false;
  }
  if (!passes(job, row, column, score)) return false;
  const bool is_new_box = found.passing_count == 0 || job.box_class_stride;
  if (is_new_box && !admit_box(job, row, column, key_at(job, row, column, score), found)) return false;
  ++found.passing_count;
  return true;
}

// Whether a row's best class is a candidate.
__device__ inline bool admit_best(const Job& job, const Row& row, Findings& found) {
  const u64 key = found.best_key;
  if (key == kNoKey) return false;
  const int column = int(u32(key) - u32(row.row) * job.scores.column_count);
  return passes(job, row, column, score_of(key)) && admit_box(job, row, column, key, found);
}
