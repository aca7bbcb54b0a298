// Decodes the boxes of a block of candidates in vectors, where a box is four numbers of its row.
#pragma once
#include "../common/shapes.h"
#include "vectors.h"

constexpr int kBlockSize = 64;  // Candidates that are decoded and screened together: a bit each in a word.

inline bool has_plain_boxes(const Job& job) {
  return !job.grid_count && !job.anchors.address && !job.box_class_stride &&
         job.box_format != BoxFormat::CXCYWHR;
}

class PlainBoxes {
 public:
  // Nothing waits for a load until all are under way, so their cache misses overlap.
  [[gnu::noinline]] PlainBoxes(const Job& job, int image, const u64* keys, int count) : count_(count) {
    const View boxes = job.boxes;
    const char* first = boxes.at(image / job.images_per_box_set, 0);
    const u32 columns = job.scores.column_count;
    i64 offsets[4];
    for (int k = 0; k < 4; ++k) offsets[k] = (k ^ (job.y_first != 0)) * boxes.column_stride;
    for (float* numbers : numbers_) write(numbers + (count - 1) / kLanes * kLanes, Floats{});
    with_storage(boxes, [&](auto stored) {
      for (int i = 0; i < count; ++i) {
        const char* at = first + (columns == 1 ? u32(keys[i]) : u32(keys[i]) / columns) * boxes.row_stride;
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k) numbers_[k][i] = load_as<decltype(stored)::value>(boxes, at + offsets[k]);
      }
    });
    for (int i = 0; i < count; i += kLanes) {
      const Four v = to_corners(job.box_format, scaled(job, vectors_at(i)));
      write(numbers_[0] + i, v.x), write(numbers_[1] + i, v.y);
      write(numbers_[2] + i, v.z), write(numbers_[3] + i, v.w);
    }
  }

  float4 corners(int i) const { return {numbers_[0][i], numbers_[1][i], numbers_[2][i], numbers_[3][i]}; }

  // A bit for each box that may not be finite, or may lie outside the photo.
  u64 needing_check(const Job& job, int image) const {
    u64 sound = 0;
    for (int i = 0; i < count_; i += kLanes) {
      const Four v = vectors_at(i);
      Vector<int> holds = ((v.x + v.y) + (v.z + v.w)) * 0.0f == 0.0f;
      if (job.drops_outside_photo) {
        const PhotoAxis x = photo_axis(job, image, 0), y = photo_axis(job, image, 1);
        holds &= (x.moved(larger(v.x, v.z)) > 0.0f) & (x.moved(smaller(v.x, v.z)) < x.side);
        holds &= (y.moved(larger(v.y, v.w)) > 0.0f) & (y.moved(smaller(v.y, v.w)) < y.side);
      }
      sound |= u64(lane_bits(holds)) << i;
    }
    return ~sound & lowest_bits(count_);
  }

 private:
  using Floats = Vector<float>;
  static constexpr int kLanes = kLanesOf<float>;

  struct Four {
    Floats x, y, z, w;
  };

  Four vectors_at(int i) const {
    const auto number = [&](int k) { return vector_at(numbers_[k] + i); };
    return {number(0), number(1), number(2), number(3)};
  }

  const int count_;
  alignas(Floats) float numbers_[4][kBlockSize];
};
