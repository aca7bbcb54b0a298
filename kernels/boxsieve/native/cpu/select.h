// Select: reads every score once and lists a key for each candidate. CUDA twin: select.cu.
//
// A vector screen runs along whichever axis is contiguous. Only what gets through it is examined exactly.
#pragma once
#include <cmath>

#include "candidates.h"
#include "screen.h"

// Rows whose scores one view holds, numbered from `first` by `step` in their image.
struct RowRun {
  View scores, objectness;
  int first, count, step = 1;

  int row(int position) const { return first + position * step; }
};

class Selection {
 public:
  Selection(const Job& job, int image, u64* keys, u64* matters, Watch& watch)
      : job_(job), image_(image), watch_(watch), candidates_(job, image, keys, matters) {}

  Tally run() {
    if (job_.has_maps) {
      select_in_maps();
    } else if (job_.nan_rule == NanRule::RANK_FIRST && job_.scores.storage == Storage::FLOAT32 &&
               job_.scores.column_count == 1 && (!job_.ids.address || job_.ids.storage >= Storage::INT8)) {
      take_every_score();
    } else {
      select_in({job_.scores, job_.objectness, 0, job_.row_count});
    }
    return candidates_.finish(watch_);
  }

 private:
  static constexpr int kLanes = kLanesOf<float>;
  static constexpr float kLowest = -3e38f;

  // One column of values that are stored as those of `like` are.
  template <class T>
  static View column_view(const T* values, const View& like) {
    return {
        reinterpret_cast<const char*>(values), 0, sizeof(T), 0, like.storage, 1, like.scale, like.zero_point};
  }

  void take_every_score() {
    const View scores = job_.scores;
    for (int row = 0; row < job_.row_count; ++row)
      candidates_.add(make_key(read<float>(scores.at(image_, row)), row));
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

  // From here on, a run's views begin at the image.
  void select_in(RowRun run) {
    run.scores.address = run.scores.at(image_, 0);
    if (run.objectness.address) run.objectness.address = run.objectness.at(image_, 0);
    with_storage(run.scores, [&](auto stored) { select<decltype(stored)::value>(run); });
  }

  template <Storage kStorage>
  void select(const RowRun& run) {
    const View& scores = run.scores;
    const bool can_screen = !isnan(job_.screen) && run.count >= std::max(kLanes, kLinesAtOnce);
    if (can_screen && run.objectness.address && run.objectness.storage == kStorage &&
        (is_flat<kStorage>(scores, run.count) || rows_fill_vectors<kStorage>(scores)))
      return select_by_objectness<kStorage>(run);
    const bool rows_are_alike =
        !run.objectness.address && job_.label_rule == LabelRule::COLUMN && !job_.row_counts.address;
    if (!can_screen || !rows_are_alike || !is_flat<kStorage>(scores, run.count)) {
      for (int row = 0; row < run.count; ++row) examine_row<kStorage>(run, row);
      return;
    }
    const bool highest_stored_wins =
        !job_.multi_label && job_.activation == Activation::NONE && !job_.takes_root && !job_.has_background;
    if (highest_stored_wins && scores.row_stride == sizeof(Stored<kStorage>))
      select_class_by_class<kStorage>(run);
    else
      select_score_by_score<kStorage>(run);
  }

  // A class's scores lie side by side, so a vector of rows at a time learns its best score and class.
  template <Storage kStorage>
  [[gnu::noinline, gnu::flatten]] void select_class_by_class(const RowRun& run) {
    const View scores = run.scores;
    const Band<kStorage> band(scores, -INFINITY, job_.screen);
    constexpr int kStretch = kStretchOf<Stored<kStorage>>;
    const int last = run.count - kLanes;  // The last vector overlaps the one before it.
    Buffer<float> best(run.count + kStretch);
    Buffer<int> columns(run.count);
    RowSet begun(run.count / kStretch + 1);  // The stretches of rows for which `best` is set.
    const auto begin = [&](int stretch) {
      if (begun.has(stretch)) return;
      begun.add(stretch);
      for (int k = 0; k < kStretch; k += kLanes) write(&best[stretch * kStretch + k], splat(-INFINITY));
    };
    begin(last / kStretch);
    const Lines lines = {scores.address, scores.column_stride, run.count, scores.column_count};
    for_each_stretch(band, lines, watch_, [&](int column, i64 first, int size) {
      begin(int(first / kStretch));
      for (i64 next = first; next < first + size; next += kLanes) {
        const int row = int(std::min<i64>(next, last));
        const Vector<float> now = load_vector<kStorage>(scores, scores.at(0, row, column));
        const Vector<float> before = vector_at(&best[row]);
        const Vector<int> wins = (now > before) | (now != now);  // NaN wins, and stays.
        write(&best[row], wins ? now : before);
        write(&columns[row], wins ? splat(column) : vector_at(&columns[row]));
      }
    });
    const auto is_low = [&](Vector<float> values) { return values <= job_.screen; };
    begun.for_each([&](int stretch) {
      const int first = stretch * kStretch;
      const char* at = reinterpret_cast<const char*>(&best[first]);
      for_each_bit(failures_among<Storage::FLOAT32>({}, at, kStretch, is_low), [&](int k) {
        const int row = first + k;
        if (isnan(best[row])) return examine_row<kStorage>(run, row);
        candidates_.offer(candidates_.plain_row(run.row(row)), columns[row], best[row]);
      });
      watch_.spend(kStretch / 4);
    });
  }

  template <Storage kStorage>
  [[gnu::noinline, gnu::flatten]] void select_score_by_score(const RowRun& run) {
    const int row_count = job_.multi_label ? 0 : run.count;
    RowSet seen(row_count);
    Buffer<u64> best(row_count);
    const auto examine = [&](int row, int column, const char* at) {
      const u64 key =
          candidates_.examine(candidates_.plain_row(run.row(row)), column, load_as<kStorage>(run.scores, at));
      if (job_.multi_label) return;
      best[row] = seen.has(row) ? std::min(best[row], key) : key;
      seen.add(row);
    };
    for_each_outside<kStorage>(run.scores, run.count, -INFINITY, job_.screen, watch_, examine);
    seen.for_each([&](int row) { candidates_.offer_best(candidates_.plain_row(run.row(row)), best[row]); });
  }

  // A dim row's objectness is so low that the row matters only if one of its scores is far out of the
  // ordinary.
  template <Storage kStorage>
  [[gnu::noinline]] void select_by_objectness(const RowRun& run) {
    const View scores = run.scores, objectness = run.objectness;
    const bool is_plain = job_.activation == Activation::NONE;
    const float low = is_plain ? kLowest : -INFINITY, high = is_plain ? 1.0f : INFINITY;
    const Band<kStorage> ordinary(scores, low, high);
    const bool reads_dim_rows = !job_.trust_objectness && !ordinary.holds_everything();
    const bool reads_by_row = reads_dim_rows && rows_fill_vectors<kStorage>(scores);
    RowSet examined(run.count);
    const auto add = [&](int row, int, const char*) { examined.add(row); };
    if (reads_dim_rows && !reads_by_row)
      for_each_outside<kStorage>(scores, run.count, low, high, watch_, add);

    Buffer<Stored<kStorage>> copies(run.count);  // The objectness, side by side for the screen.
    // Rows this far apart are read together. A few are read twice.
    const int gap = run.count / kLinesAtOnce;
    for (int first = 0; first < run.count - (kLinesAtOnce - 1) * gap; ++first) {
      const Lines rows = {scores.at(0, first), gap * scores.row_stride, scores.column_count, kLinesAtOnce};
      if (reads_by_row && !(is_plain && rows_are_probabilities<kStorage>(rows)) &&
          !rows_are_inside(ordinary, rows))
        for (int k = 0; k < kLinesAtOnce; ++k) examined.add(first + k * gap);
      const char* at = objectness.at(0, first);
      auto* copy = &copies[first];
#pragma GCC unroll 8
      for (int k = 0; k < kLinesAtOnce; ++k, at += gap * objectness.row_stride, copy += gap) {
        if (!reads_by_row) __builtin_prefetch(at + 8 * objectness.row_stride);
        *copy = read<Stored<kStorage>>(at);
      }
      watch_.spend(1 + scores.column_count / 16);
    }
    for_each_outside<kStorage>(column_view(copies.data(), objectness), run.count, is_plain ? 0.0f : -INFINITY,
                               std::min(job_.screen, -kLowest), watch_, add);
    examined.for_each([&](int row) { examine_row<kStorage>(run, row); });
  }

  template <Storage kStorage>
  [[gnu::noinline, gnu::flatten]] void examine_row(const RowRun& run, int row_of_run) {
    const View& scores = run.scores;
    const int row = run.row(row_of_run), columns = scores.column_count;
    watch_.spend(columns);
    if (const RowKind kind = classify_row(job_, image_, row); kind != RowKind::ORDINARY) {
      if (kind == RowKind::INVALID) candidates_.add_invalid(row);
      return;
    }
    const Row terms = read_row(job_, image_, row);
    const float factor = screen_factor(job_, terms.objectness);
    const auto is_low = [&](auto stored) { return stored * factor <= job_.screen; };
    const bool in_vectors = scores.column_stride == sizeof(Stored<kStorage>) && columns >= kLanes;
    u64 best = kNoKey;
    for (int first = 0; first < columns; first += 64) {
      const int size = std::min(64, columns - first);
      const char* at = scores.at(0, row_of_run, first);
      for_each_bit(in_vectors ? failures_among<kStorage>(scores, at, size, is_low) : lowest_bits(size),
                   [&](int k) {
                     const float stored = load_as<kStorage>(scores, at + k * scores.column_stride);
                     if (!is_low(stored))
                       best = std::min(best, candidates_.examine(terms, first + k, stored));
                   });
    }
    candidates_.offer_best(terms, best);
  }

  const Job& job_;
  const int image_;
  Watch& watch_;
  Candidates candidates_;
};
