// Select: reads every score once and lists a key for each candidate. CUDA twin: select.cu.
//
// A vector screen runs along whichever axis is contiguous. Only what gets through it is examined exactly.
#pragma once
#include <cmath>

#include "../common/contradictions.h"
#include "../common/select.h"
#include "buffer.h"
#include "screen.h"
#include "watch.h"

// Float32 corners, as torchvision's operators usually get them, need no decoding.
inline bool has_plain_corners(const Job& job) {
  return job.boxes.storage == Storage::FLOAT32 && job.boxes.column_stride == 4 &&
         job.box_format == BoxFormat::XYXY && !job.anchors.address && !job.grid_count && !job.y_first &&
         job.x_scale == 1.0f && job.y_scale == 1.0f && job.images_per_box_set == 1 &&
         job.scores.column_count == 1;
}

inline void prefetch_box(const Job& job, int image, int row) {
  for (int side = 0; side < 4; ++side)
    __builtin_prefetch(job.boxes.at(image / job.images_per_box_set, row, side));
}

// Rows whose scores one view holds, numbered from `first` by `step` in their image.
struct RowRun {
  View scores, objectness;
  int first, count, step = 1;

  int row(int position) const { return first + position * step; }
};

class Selection {
 public:
  // `matters`, unless null, is set for each row that is a candidate or invalid.
  Selection(const Job& job, int image, u64* keys, u8* matters, Watch& watch)
      : job_(job), image_(image), keys_(keys), matters_(matters), watch_(watch) {}

  Tally run() {
    if (job_.nan_rule == NanRule::RANK_FIRST && has_plain_corners(job_) &&
        job_.scores.storage == Storage::FLOAT32 && (!job_.ids.address || job_.ids.storage >= Storage::INT8)) {
      take_every_finite_box();
    } else if (job_.has_maps) {
      select_in_maps();
    } else {
      select_in({job_.scores, job_.objectness, 0, job_.row_count});
    }
    if (matters_) mark_rows();
    return {0, count_, invalid_count_, ~outside_key_};
  }

 private:
  static constexpr float kLowest = -3e38f;

  // A bit for each row of a run.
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
        for (u64 rows = words_[word]; rows; rows &= rows - 1) visit(word * 64 + std::countr_zero(rows));
    }

   private:
    int word_count_;
    Buffer<u64> words_;
  };

  void take_every_finite_box() {
    const char *score = job_.scores.at(image_, 0), *box = job_.boxes.at(image_, 0);
    const i64 score_stride = job_.scores.row_stride, box_stride = job_.boxes.row_stride;
    const int row_count = job_.row_count;
    u64* const keys = keys_;
    int count = 0;
    for (int row = 0; row < row_count; ++row, score += score_stride, box += box_stride) {
      const float4 sides = read<float4>(box);
      keys[count] = make_key(read<float>(score), row);
      count += !isnan((sides.x * 0.0f + sides.y * 0.0f) + (sides.z * 0.0f + sides.w * 0.0f));
    }
    count_ = count, invalid_count_ = row_count - count;
  }

  // A run is one anchor's cells of a map, or one line of them if the lines are padded. Where a cell's anchors
  // lie as evenly as its rows are numbered, it is all anchors' instead.
  void select_in_maps() {
    const bool has_objectness = job_.objectness.address;
    for (int index = 0, first = 0; index < job_.grid_count; first += job_.grids[index++].row_count()) {
      const CellGrid& grid = job_.grids[index];
      const Map& scores = job_.maps[job_.scores_maps + index];
      const Map& objectness = has_objectness ? job_.maps[job_.objectness_maps + index] : scores;
      const auto is_unpadded = [&](const Map& map) {
        return map.line_stride == grid.column_count * map.view.row_stride;
      };
      const auto is_even = [&](const Map& map) {
        return map.view.row_stride == grid.anchor_count * map.anchor_stride;
      };
      const int length = is_unpadded(scores) && is_unpadded(objectness) ? grid.cell_count : grid.column_count;
      const bool joins_anchors = !job_.anchors_first && is_even(scores) && is_even(objectness);
      for (int anchor = 0; anchor < (joins_anchors ? 1 : grid.anchor_count); ++anchor) {
        for (int cell = 0; cell < grid.cell_count; cell += length) {
          const int row = first + (job_.anchors_first ? anchor * grid.cell_count + cell
                                                      : cell * grid.anchor_count + anchor);
          RowRun run = {
              scores_of(job_, 0, row).view, {}, row, length, job_.anchors_first ? 1 : grid.anchor_count};
          if (has_objectness) run.objectness = map_columns(job_, job_.objectness_maps, 0, row).view;
          if (joins_anchors) {
            run.scores.row_stride = scores.anchor_stride,
            run.objectness.row_stride = objectness.anchor_stride;
            run.count *= grid.anchor_count, run.step = 1;
          }
          select_in(run);
        }
      }
    }
  }

  // A prefilter leaves every row of an image that contradicts its head, so that the call is still refused.
  void mark_rows() {
    u64 best_key = kNoKey;
    for (int i = 0; i < count_; ++i)
      matters_[row_of(job_, keys_[i])] = 1, best_key = std::min(best_key, keys_[i]);
    if (check_scores(job_, image_, best_key) != Contradiction::NONE) std::fill_n(matters_, job_.row_count, 1);
  }

  void select_in(const RowRun& run) {
    with_storage(run.scores, [&](auto stored) { select<decltype(stored)::value>(run); });
  }

  template <Storage kStorage>
  void select(const RowRun& run) {
    constexpr i64 kSize = sizeof(typename Band<kStorage>::Element);
    const View& scores = run.scores;
    const bool is_flat = scores.row_stride == kSize ||
                         (scores.column_stride == kSize && scores.row_stride == kSize * scores.column_count);
    const bool rows_are_alike =
        !run.objectness.address && job_.label_rule == LabelRule::COLUMN && !job_.row_counts.address;
    if (is_flat && rows_are_alike && !isnan(job_.screen))
      select_score_by_score<kStorage>(run);
    else
      select_row_by_row<kStorage>(run, is_flat);
  }

  // Calls visit(row of the run, column) for what may lie outside the band, in the order of memory.
  template <class AnyBand, class Visit>
  void for_each_outside(const RowRun& run, const AnyBand& band, Visit visit) {
    constexpr i64 kSize = sizeof(typename AnyBand::Element);
    const View& scores = run.scores;
    const u32 columns = scores.column_count;
    const bool along_rows = scores.row_stride == kSize;
    const i64 length = along_rows ? run.count : i64(run.count) * columns;
    for (int line = 0; line < (along_rows ? scores.column_count : 1); ++line) {
      const char* at = scores.at(image_, 0, line);
      for (i64 first = 0; first < length; first += kScreenedAtOnce) {
        const int size = int(std::min<i64>(kScreenedAtOnce, length - first));
        const int hit_count = list_outside(band, at + first * kSize, size, hits_);
        for (int hit = 0; hit < hit_count; ++hit) {
          const u32 position = u32(first + hits_[hit]);
          visit(along_rows ? position : position / columns, along_rows ? line : position % columns);
        }
        watch_.spend(hit_count + 16);
      }
    }
  }

  template <Storage kStorage>
  void select_score_by_score(const RowRun& run) {
    RowSet seen(run.count);
    Buffer<Findings> findings(run.count);
    const int first_key = count_, invalid_before = invalid_count_;
    for_each_outside(run, Band<kStorage>(run.scores, -INFINITY, job_.screen), [&](int row, int column) {
      if (!seen.has(row)) seen.add(row), findings[row] = {};
      examine(plain_row(run.row(row)), column, findings[row]);
    });
    if (!job_.multi_label && !job_.has_maps) seen.for_each([&](int row) { prefetch_box(job_, image_, row); });
    seen.for_each([&](int row) { finish_row(plain_row(run.row(row)), findings[row]); });
    if (job_.multi_label && invalid_count_ > invalid_before) {
      const auto is_invalid = [&](u64 key) {
        return findings[(row_of(job_, key) - run.first) / run.step].invalid;
      };
      count_ = int(std::remove_if(keys_ + first_key, keys_ + count_, is_invalid) - keys_);
    }
  }

  // A dim row's objectness is so low that it matters only if a score lies outside this band.
  template <Storage kStorage>
  Band<kStorage> band_of_dim_rows(const View& scores) const {
    return job_.activation == Activation::NONE ? Band<kStorage>(scores, kLowest, 1.0f)
                                               : Band<kStorage>(scores, -INFINITY, INFINITY);
  }

  template <Storage kStorage>
  void select_row_by_row(const RowRun& run, bool is_flat) {
    using T = typename Band<kStorage>::Element;
    const View scores = run.scores, objectness = run.objectness;
    const bool along_columns = scores.column_stride == sizeof(T) && scores.column_count >= kLanesOf<T>;
    const auto examine_row = [&](int row) { examine_whole_row<kStorage>(run, row, along_columns); };
    if (!objectness.address || objectness.storage != kStorage || !(along_columns || is_flat)) {
      for (int row = 0; row < run.count; ++row) examine_row(row);
      return;
    }

    const auto band = band_of_dim_rows<kStorage>(scores);
    const bool reads_dim_rows = !job_.trust_objectness && !band.holds_everything();
    RowSet odd(along_columns ? 0 : run.count);
    if (reads_dim_rows && !along_columns) for_each_outside(run, band, [&](int row, int) { odd.add(row); });
    const bool is_plain = job_.activation == Activation::NONE;
    const float least = is_plain ? 0.0f : -INFINITY, most = std::min(job_.screen, -kLowest);
    const char *object_at = objectness.at(image_, 0), *at = scores.at(image_, 0);
    const int row_count = run.count, columns = scores.column_count;
    for (int row = 0; row < row_count; ++row, object_at += objectness.row_stride, at += scores.row_stride) {
      const float stored = load_as<kStorage>(objectness, object_at);
      if (stored >= least && stored <= most) [[likely]] {
        if (!reads_dim_rows) {
          __builtin_prefetch(object_at + 32 * objectness.row_stride);
          continue;
        }
        if (along_columns
                ? (is_plain && are_probabilities<kStorage>(at, columns)) || all_inside(band, at, columns)
                : !odd.has(row))
          continue;
      }
      examine_row(row);
    }
    watch_.spend(row_count);
  }

  template <Storage kStorage>
  [[gnu::noinline]] void examine_whole_row(const RowRun& run, int row_of_run, bool along_columns) {
    const View& scores = run.scores;
    const int row = run.row(row_of_run), first_key = count_;
    watch_.spend(scores.column_count);
    if (const RowKind kind = classify_row(job_, image_, row); kind != RowKind::ORDINARY) {
      if (kind == RowKind::INVALID) count_invalid(row);
      return;
    }
    const Row terms = read_row(job_, image_, row);
    const float factor = screen_factor(job_, terms.objectness);
    const char* at = scores.at(image_, row_of_run);
    Findings found;
    const auto screen = [&](int column) {
      if (!(load_as<kStorage>(scores, at + column * scores.column_stride) * factor <= job_.screen))
        examine(terms, column, found);
    };
    const float quotient = job_.screen / factor, bound = quotient - fabsf(quotient) * 1e-6f;
    if (along_columns && scores.column_count <= kScreenedAtOnce && factor > 0 &&
        bound * factor <= job_.screen) {
      const int hit_count =
          list_outside(Band<kStorage>(scores, kLowest, bound), at, scores.column_count, hits_);
      for (int hit = 0; hit < hit_count; ++hit) screen(hits_[hit]);
    } else {
      for (int column = 0; column < scores.column_count; ++column) screen(column);
    }
    if (found.invalid) count_ = first_key;
    finish_row(terms, found);
  }

  Row plain_row(int row) const { return {image_, row, 1.0f, 0.0f, 0.0f}; }

  void examine(const Row& row, int column, Findings& found) {
    const float score = score_at(job_, row, column);
    if (examine_score(job_, row, column, score, found)) keys_[count_++] = key_at(job_, row, column, score);
  }

  void finish_row(const Row& row, Findings& found) {
    if (!found.invalid && admit_best(job_, row, found)) keys_[count_++] = found.best_key;
    outside_key_ = std::min(outside_key_, found.outside_key);
    if (found.invalid) count_invalid(row.row);
  }

  void count_invalid(int row) {
    ++invalid_count_;
    if (matters_) matters_[row] = 1;
  }

  const Job& job_;
  const int image_;
  u64* const keys_;
  u8* const matters_;
  Watch& watch_;
  int count_ = 0, invalid_count_ = 0;
  u64 outside_key_ = kNoKey;
  int hits_[kScreenedAtOnce];
};
