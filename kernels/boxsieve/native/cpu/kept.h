// The boxes kept so far, and the search for one that suppresses a candidate.
//
// While they are few, a search sweeps their tiles. Then cells hash to chains of tiles, and the table is
// rebuilt each time that they have grown by a factor.
#pragma once
#include <utility>
#include <vector>

#include "../common/overlap.h"
#include "boxes.h"
#include "buffer.h"
#include "cells.h"
#include "tiles.h"
#include "watch.h"

// A bit for each candidate of a block.
struct Screening {
  u64 open, clear;  // Not known to be suppressed; not suppressed by any of the first `kept_count` boxes.
  int kept_count;

  int cleared_for(int i) const { return clear >> i & 1 ? kept_count : 0; }
};

template <class Shape>
class KeptBoxes {
 public:
  static constexpr int kNone = -1;

  KeptBoxes(const Job& job, int most, Watch& watch)
      : job_(job),
        shapes_(most),
        most_(most),
        share_(least_share(job)),
        watch_(watch),
        // Under a negative threshold boxes suppress without touching, so cells are of no use. Nor do they
        // repay their making just before the limit.
        next_rebuild_(job.least_iou >= 0.0f && most > 2 * kMostSwept ? kMostSwept : kNoLimit) {
    tiles_.reserve(std::min(most, 2 * kMostSwept) / kTileLanes + 1);
  }

  const Shape& operator[](int position) const { return shapes_[position]; }
  bool has_cells() const { return bucket_count_ > 0; }

  void add(const Shape& shape) {
    shapes_[count_] = shape;
    if (!has_cells() && count_ % kTileLanes == 0) add_tile();
    enter(count_++);
    if (count_ == next_rebuild_) rebuild();
  }

  [[gnu::noinline]] void replace(int position, const Shape& shape) {
    if (has_cells())
      for_each_home(shapes_[position], [&](int bucket) {
        for (int tile = bucket; tile != kNone; tile = next_[tile])
          tiles_[tile].groups = tiles_[tile].positions == position ? splat(kVacant) : tiles_[tile].groups;
      });
    shapes_[position] = shape;
    enter(position);
  }

  // The kept box that suppresses `shape`, or kNone. With `kBest` it is the one with the best claim: under
  // fusion the largest overlap, and after that the earliest. The first `cleared` are known not to.
  template <bool kBest>
  int find_suppressor(const Shape& shape, int cleared) {
    const Outline box(job_, shape, share_);
    int best = kNone;
    float best_claim = -1.0f;
    const auto settles = [&](const Tile& tile) {
      for (u32 suspects = lane_bits(tile.suspects(box)); suspects; suspects &= suspects - 1) {
        const int position = tile.positions[std::countr_zero(suspects)];
        const float overlap = rival_overlap(position, shape);
        if (overlap > shape.iou_threshold) {
          const float claim = job_.method == Method::FUSE ? overlap : 0.0f;
          if (!kBest || claim > best_claim || (claim == best_claim && position < best))
            best = position, best_claim = claim;
          if (!kBest) return true;
        }
        watch_.spend(1);
      }
      return false;
    };
    if (has_cells() && search_cells(Core(shape.hull, job_.least_iou), box.group, settles)) return best;
    for (std::size_t tile = has_cells() ? 0 : cleared / kTileLanes; tile < tiles_.size(); ++tile)
      if (settles(tiles_[tile])) break;
    watch_.spend(tiles_.size());
    return best;
  }

  // Tries one suspect against each shape of a block, in passes that do not branch on them. That settles most
  // of those that are suppressed.
  [[gnu::noinline, gnu::flatten]] Screening screen(const Shape* shapes, int count) const {
    int suspects[kBlockSize];
    if (has_cells())
      suspect_by_cells(shapes, count, suspects);
    else if (job_.class_agnostic || (job_.label_rule == LabelRule::COLUMN && job_.scores.column_count == 1))
      suspect_by_sweep<&Tile::overlapping>(shapes, count, suspects);
    else
      suspect_by_sweep<&Tile::suspects>(shapes, count, suspects);
    u64 suspected = 0, open = 0;
    for (int i = count - 1; i >= 0; --i) suspected = suspected * 2 + (suspects[i] != kNone);
    for_each_bit(suspected, [&](int i) {
      open |= u64(!(rival_overlap(suspects[i], shapes[i]) > shapes[i].iou_threshold)) << i;
    });
    const u64 clear = ~suspected & lowest_bits(count);
    return {open | clear, has_cells() ? 0 : clear, count_};
  }

 private:
  static constexpr int kMostSwept =
      32 * kTileLanes;  // Beyond about this many, cells are quicker than a sweep.
  static constexpr int kGrowth = 8;
  static constexpr double kBoxesPerBucket = kTileLanes * 0.5;  // When the table is due to be rebuilt.

  float rival_overlap(int position, const Shape& shape) const {
    const Shape& kept = shapes_[position];
    return are_rivals(job_, kept, shape) ? overlap_of(job_, kept, shape) : NAN;
  }

  [[gnu::noinline]] void add_tile() { tiles_.emplace_back(); }

  int bucket_at(u64 seed, i64 column, i64 row) const {
    return int(u64(hash_cell(seed, column, row)) * bucket_count_ >> 32);
  }

  // Of lanes that each hold a position or kNone.
  static int any_position(Vector<int> positions) {
    return positions[std::countr_zero(lane_bits(positions != kNone) | 1u << (kTileLanes - 1))];
  }

  template <auto kTest>
  void suspect_by_sweep(const Shape* shapes, int count, int* suspects) const {
    for (int i = 0; i < count; ++i) {
      const Outline box(job_, shapes[i], share_);
      Vector<int> found = {};  // Complements, so that 0 stands for kNone.
      for (const Tile& tile : tiles_) found = smaller(found, (tile.*kTest)(box) & ~tile.positions);
      suspects[i] = any_position(~found);
    }
    watch_.spend(count + tiles_.size());
  }

  // Looks only in the first tiles of the cell at each shape's centre. The shapes' cache misses overlap.
  void suspect_by_cells(const Shape* shapes, int count, int* suspects) const {
    int tiles[kBlockSize];
    for (int i = 0; i < count; ++i) {
      const float4 hull = shapes[i].hull;
      const i64 column = cell_at((double(hull.x) + hull.z) * 0.5 * x_scale_.cells_per_unit);
      const i64 row = cell_at((double(hull.y) + hull.w) * 0.5 * y_scale_.cells_per_unit);
      tiles[i] = bucket_at(seed_of(group_of(job_, shapes[i]), 0, 0), column, row);
#pragma GCC unroll 8
      for (std::size_t line = 0; line < sizeof(Tile); line += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(&tiles_[tiles[i]]) + line);
    }
    u64 looking = lowest_bits(count);
    for (int depth = 0; depth < 3; ++depth) {
      for_each_bit(std::exchange(looking, 0), [&](int i) {
        const Tile& tile = tiles_[tiles[i]];
        suspects[i] = any_position(~tile.suspects(Outline(job_, shapes[i], share_)) | tile.positions);
        tiles[i] = next_[tiles[i]];
        looking |= u64((suspects[i] == kNone) & (tiles[i] != kNone)) << i;
        __builtin_prefetch(&shapes_[suspects[i] + (suspects[i] == kNone)]);
      });
    }
  }

  // Returns whether it finished. It gives up where a sweep would be cheaper.
  template <class Settles>
  bool search_cells(const Core& core, int group, Settles settles) {
    if (!core.is_solid()) return true;
    double cells_left = bucket_count_ / 2;
    watch_.spend(levels_.size());
    for (const Level& level : levels_) {
      if (!level.x.may_match(core.x, job_.least_iou) || !level.y.may_match(core.y, job_.least_iou)) continue;
      const CellRange columns = level.x.cells(core.x), rows = level.y.cells(core.y);
      if ((cells_left -= columns.size() * rows.size()) < 0) return false;
      const u64 seed = seed_of(group, level.x.step, level.y.step);
      for (i64 row = rows.first; row <= rows.last; ++row)
        for (i64 column = columns.first; column <= columns.last; ++column)
          for (int tile = bucket_at(seed, column, row); tile != kNone; tile = next_[tile]) {
            if (settles(tiles_[tile])) return true;
            watch_.spend(1);
          }
    }
    return true;
  }

  // Visits the buckets in which `shape` belongs. A box without area overlaps nothing, and belongs in none.
  template <class Visit>
  void for_each_home(const Shape& shape, Visit visit) {
    const Core core(shape.hull, job_.least_iou);
    if (!core.is_solid()) return;
    const int wide = x_scale_.exponent_of(core.x), high = y_scale_.exponent_of(core.y);
    Level& level = level_at(step_for(wide, high), step_for(high, wide));
    level.x.hold(core.x), level.y.hold(core.y);
    const CellRange columns = level.x.cells(core.x), rows = level.y.cells(core.y);
    const u64 seed = seed_of(group_of(job_, shape), level.x.step, level.y.step);
    for (i64 row = rows.first; row <= rows.last; ++row)
      for (i64 column = columns.first; column <= columns.last; ++column) visit(bucket_at(seed, column, row));
  }

  Level& level_at(int x_step, int y_step) {
    for (Level& level : levels_)
      if (level.x.step == x_step && level.y.step == y_step) return level;
    return levels_.emplace_back(Level{{x_scale_, x_step}, {y_scale_, y_step}});
  }

  [[gnu::noinline, gnu::flatten]] void enter(int position) {
    const Shape& shape = shapes_[position];
    const Outline box(job_, shape, share_);
    if (!has_cells()) return tiles_[position / kTileLanes].set(position % kTileLanes, box, position);
    for_each_home(shape, [&](int tile) {
      while (!tiles_[tile].vacancies()) {
        if (next_[tile] == kNone) next_[tile] = int(tiles_.size()), add_tile(), next_.push_back(kNone);
        tile = next_[tile];
        watch_.spend(1);
      }
      tiles_[tile].set(std::countr_zero(tiles_[tile].vacancies()), box, position);
    });
  }

  // A float's bits are nearly its logarithm, so their mean gives a typical size.
  void suit_cells_to_boxes() {
    double x_sum = 0, y_sum = 0, solid_count = 0;
    for (int position = 0; position < count_; ++position) {
      const Core core(shapes_[position].hull, job_.least_iou);
      if (!core.is_solid()) continue;
      x_sum += double(std::bit_cast<i64>(2 * core.x.reach)),
          y_sum += double(std::bit_cast<i64>(2 * core.y.reach));
      ++solid_count;
    }
    const auto scale = [&](double sum) {
      return Scale{1 / (Scale::kCoresPerCell * std::bit_cast<double>(i64(sum / solid_count)))};
    };
    if (solid_count) x_scale_ = scale(x_sum), y_scale_ = scale(y_sum);
  }

  [[gnu::noinline]] void rebuild() {
    next_rebuild_ = count_ > most_ / (2 * kGrowth) ? kNoLimit : count_ * kGrowth;
    suit_cells_to_boxes();
    bucket_count_ = int(std::min(next_rebuild_, most_) / kBoxesPerBucket);
    tiles_ = std::vector<Tile>();  // Freed first, so that two tables are never held at once.
    tiles_.reserve(bucket_count_ + bucket_count_ / 2);
    tiles_.resize(bucket_count_);
    next_.assign(bucket_count_, kNone);
    levels_.clear();
    for (int position = 0; position < count_; ++position) enter(position), watch_.spend(1);
  }

  const Job& job_;
  Buffer<Shape> shapes_;
  const int most_;
  const float share_;
  Watch& watch_;
  int count_ = 0, next_rebuild_, bucket_count_ = 0;
  std::vector<Tile> tiles_;  // With cells, tile b starts the chain of bucket b.
  std::vector<int> next_;
  std::vector<Level> levels_;
  Scale x_scale_, y_scale_;
};
