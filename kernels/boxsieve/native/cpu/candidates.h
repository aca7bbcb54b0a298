// One image's candidates. Scores are listed as they pass, and then all their boxes are checked together.
#pragma once
#include "../common/contradictions.h"
#include "../common/select.h"
#include "boxes.h"
#include "buffer.h"
#include "watch.h"

// A bit for each row.
class RowSet {
 public:
  explicit RowSet(int row_count) : word_count_(row_count / 64 + 1), words_(word_count_) {
    std::fill_n(words_.data(), word_count_, 0);
  }
  bool has(int row) const { return words_[row >> 6] >> (row & 63) & 1; }
  void add(int row) { words_[row >> 6] |= 1ull << (row & 63); }

  template <class Visit>
  void for_each(Visit visit) const {
    for (int word = 0; word < word_count_; ++word)
      for_each_bit(words_[word], [&](int bit) { visit(word * 64 + bit); });
  }

 private:
  int word_count_;
  Buffer<u64> words_;
};

class Candidates {
 public:
  // `matters`, unless null, gets a bit for each row that is a candidate or invalid.
  Candidates(const Job& job, int image, u64* keys, u64* matters)
      : job_(job), image_(image), keys_(keys), end_(keys), matters_(matters), invalid_(job.row_count) {}

  // A row without objectness or softmax.
  Row plain_row(int row) const { return {image_, row, 1.0f, 0.0f, 0.0f}; }

  void add(u64 key) { *end_++ = key; }

  void offer(const Row& row, int column, float score) {
    if (passes<false>(job_, row, column, score)) add(key_at(job_, row, column, score));
  }

  void offer_best(const Row& row, u64 key) {
    if (key != kNoKey) offer(row, column_of(job_, key), score_of(key));
  }

  // Under `multi_label` offers a stored score. Otherwise returns its key, if it may be its row's best.
  u64 examine(const Row& row, int column, float stored) {
    const float score = score_from(job_, row, stored);
    if (isnan(score) && job_.nan_rule == NanRule::DROP_ROW) add_invalid(row.row);
    if (!competes(job_, row, column, score)) return kNoKey;
    if (!job_.multi_label) return key_at(job_, row, column, score);
    offer(row, column, score);
    return kNoKey;
  }

  [[gnu::noinline]] void add_invalid(int row) {
    invalid_count_ += !invalid_.has(row);
    invalid_.add(row);
    if (matters_) mark(row);
  }

  Tally finish(Watch& watch) {
    const auto is_out = [&](u64 key) { return key == kNoKey || invalid_.has(row_of(job_, key)); };
    if (!check_boxes(watch) || invalid_count_) end_ = std::remove_if(keys_, end_, is_out);
    if (matters_) mark_rows();
    return {0, int(end_ - keys_), invalid_count_, ~outside_key_};
  }

 private:
  // Puts kNoKey for each key that its box rules out, and returns whether there was none.
  bool check_boxes(Watch& watch) {
    const bool is_plain = has_plain_boxes(job_);
    bool all_admitted = true;
    RowSet admitted(job_.row_count);
    for (i64 first = 0; first < end_ - keys_; first += kBlockSize) {
      u64* const keys = keys_ + first;
      const int size = int(std::min<i64>(kBlockSize, end_ - keys));
      const u64 unchecked =
          is_plain ? PlainBoxes(job_, image_, keys, size).needing_check(job_, image_) : lowest_bits(size);
      for_each_bit(unchecked, [&](int i) {
        const int row = row_of(job_, keys[i]);
        if (invalid_.has(row) || admitted.has(row)) return;
        if (Findings found; !admit_box(job_, plain_row(row), column_of(job_, keys[i]), keys[i], found)) {
          if (found.invalid && job_.nan_rule != NanRule::DROP_SCORE) add_invalid(row);
          outside_key_ = std::min(outside_key_, found.outside_key);
          keys[i] = kNoKey, all_admitted = false;
        } else if (!job_.box_class_stride) {
          admitted.add(row);
        }
      });
      watch.spend(size);
    }
    return all_admitted;
  }

  void mark(int row) { matters_[row >> 6] |= 1ull << (row & 63); }

  // A prefilter leaves every row of an image that contradicts its head, so that the call is still refused.
  void mark_rows() {
    u64 best_key = kNoKey;
    for (const u64* key = keys_; key < end_; ++key)
      mark(row_of(job_, *key)), best_key = std::min(best_key, *key);
    if (check_scores(job_, image_, best_key) != Contradiction::NONE)
      for (int row = 0; row < job_.row_count; ++row) mark(row);
  }

  const Job& job_;
  const int image_;
  u64 *const keys_, *end_, *const matters_;
  RowSet invalid_;
  int invalid_count_ = 0;
  u64 outside_key_ = kNoKey;
};
