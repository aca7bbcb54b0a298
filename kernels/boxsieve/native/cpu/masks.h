// One mask, a bit a pixel. Only the cells under its window are ever computed. CUDA twin: masks.cu.
#pragma once
#include <algorithm>
#include <vector>

#include "../common/masks.h"
#include "vectors.h"
#include "watch.h"

class MaskStrip {
 public:
  MaskStrip(const MaskJob& job, const MaskWindow& window, int first_column, int width)
      : job_(job), window_(window), first_column_(first_column), width_(width), columns_(width) {
    for (int column = 0; column < width; ++column)
      columns_[column] = cells_around(job, window, first_column + column);
    logits_.resize(columns_.back().second - columns_.front().first + 1);
    upper_.pixels.resize((width + kStep - 1) / kStep * kStep);  // Zeros past the end are never on.
    lower_.pixels.resize(upper_.pixels.size());
  }

  void paint(Watch& watch) {
    const int row_bytes = (width_ + 7) / 8;
    u8* bits = job_.bits + window_.start + first_column_ / 8;
    for (int row = 0; row < window_.height; ++row, bits += window_.row_bytes()) {
      const Between lines = lines_around(job_, window_, row);
      if (lower_.number == lines.first && upper_.number != lines.first) std::swap(upper_, lower_);
      stretch(upper_, lines.first, watch), stretch(lower_, lines.second, watch);
      const float *upper = upper_.pixels.data(), *lower = lower_.pixels.data();
      for (int byte = 0; byte < row_bytes; byte += kStep / 8) {
        u32 on = 0;
        for (int lane = 0; lane < kStep;
             lane += kLanesOf<float>, upper += kLanesOf<float>, lower += kLanesOf<float>)
          on |= positive_lanes(blend(floats_at(upper), floats_at(lower), lines.fraction)) << lane;
        if (byte + kStep / 8 <= row_bytes)
          std::memcpy(bits + byte, &on, kStep / 8);
        else
          std::memcpy(bits + byte, &on, row_bytes - byte);
      }
      watch.spend(1 + row_bytes / 16);
    }
  }

 private:
  static constexpr int kStep = 32;

  // A line of the prototypes' logits, at each column of the strip.
  struct Line {
    int number = -1;
    std::vector<float> pixels;
  };

  static Vector<float> floats_at(const float* at) {
    return read<Vector<float>>(reinterpret_cast<const char*>(at));
  }

  void stretch(Line& line, int number, Watch& watch) {
    if (line.number == number) return;
    line.number = number;
    with_storage(job_.prototypes, [&](auto stored) { sum_channels<decltype(stored)::value>(number); });
    const int first = columns_.front().first;
    for (int column = 0; column < width_; ++column) {
      const Between cells = columns_[column];
      line.pixels[column] =
          blend(logits_[cells.first - first], logits_[cells.second - first], cells.fraction);
    }
    watch.spend(i64(logits_.size()) * job_.coefficients.column_count / 16 + width_ / 32);
  }

  template <Storage kStorage>
  void sum_channels(int line) {
    const View prototypes = job_.prototypes;
    const char* at = cell_at(job_, window_, line, columns_.front().first);
    const int count = int(logits_.size());
    float* const logits = logits_.data();
    std::fill_n(logits, count, 0.0f);
    for (int channel = 0; channel < job_.coefficients.column_count; ++channel, at += job_.channel_stride) {
      const float coefficient = coefficient_of(job_, window_, channel);
      int cell = 0;
      if (kStorage == Storage::FLOAT32 && prototypes.column_stride == 4) {
        for (; cell + kLanesOf<float> <= count; cell += kLanesOf<float>) {
          const Vector<float> sums =
              floats_at(logits + cell) + coefficient * read<Vector<float>>(at + 4 * cell);
          std::memcpy(logits + cell, &sums, sizeof(sums));
        }
      }
      for (; cell < count; ++cell)
        logits[cell] = add_channel<kStorage>(prototypes, at + cell * prototypes.column_stride, coefficient,
                                             logits[cell]);
    }
  }

  const MaskJob& job_;
  const MaskWindow window_;
  const int first_column_, width_;
  std::vector<Between> columns_;
  std::vector<float> logits_;
  Line upper_, lower_;
};

// In strips, so that a very wide mask needs little memory and can be stopped within a row.
struct MaskPainter {
  const MaskJob& job;
  const MaskWindow& window;

  void paint(Watch& watch) const {
    constexpr int kStripWidth = 4096;
    for (int first = 0; first < window.width; first += kStripWidth)
      MaskStrip(job, window, first, std::min(kStripWidth, window.width - first)).paint(watch);
  }
};
