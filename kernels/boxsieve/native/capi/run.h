// One call of a program: bind its inputs, sieve each image, and gather the results.
#pragma once
#include <array>

#include "../cpu/kernels.h"
#include "binding.h"
#include "photos.h"

class Run {
 public:
  using Addresses = std::array<void*, kFieldCount>;  // Null for a field that is not wanted.

  // Refuses inputs that the program does not fit. They must outlast the run.
  Run(const Program& program, std::span<const boxsieve_tensor> inputs)
      : program_(program), job_(program.rules) {
    const Binding binding(program, inputs);
    binding.fill_in(job_);
    most_bytes_ = std::max(0x1p31, 32.0 * double(binding.byte_count()));  // As in basics/control.py.
    if (program.photos) {
      photos_ = photo_table(*program.photos, binding.tensor(program.photos->input), box_size(job_) == 5);
      job_.photos = {reinterpret_cast<const char*>(photos_.data()), 24, 12, 4, Storage::FLOAT32, 3, 1, 0};
    }
    // Blending holds two doubles for each number of each kept box, before their count is known.
    const double kept = double(job_.image_count) * std::min(job_.capacity, job_.max_detections);
    if (job_.method == Method::BLEND && kept * 16 * (4 + 3.0 * job_.keypoint_count) > most_bytes_)
      refuse("blending could take too much memory; set a lower max_detections, or pass less input at a time");
    kept_.resize(job_.image_count);
  }
  Run(const Run&) = delete;

  const Job& job() const { return job_; }

  // Several threads may each sieve an image.
  void sieve(int image) {
    Watch never_stops([] { return false; });
    kept_[image] = usable_kernels()[0]->sieve(job_, image, never_stops);
  }

  int most_kept() const {
    int most = 0;
    for (const Kept& each : kept_) most = std::max(most, each.count);
    return most;
  }

  // The width that the library gives the results. Refused if they would be out of all proportion.
  i64 padded_width() const {
    const i64 width = job_.max_detections == kNoLimit ? most_kept() : job_.max_detections;
    const double words = box_size(job_) + 3.0 + job_.extras.column_count + 3.0 * job_.keypoint_count;
    // The first limit is that of planning/plan.py.
    if (width > std::max(1ll << 20, i64(job_.row_count) * job_.scores.column_count) ||
        4 * words * double(width) * job_.image_count > most_bytes_)
      refuse("the result would be too large, since it is padded to " + std::to_string(width) +
             " detections an image; lower max_detections, or pass less input at a time");
    return width;
  }

  // `width` is at least `most_kept`. Refuses values that contradict the head.
  void gather(Addresses addresses, i64 width) {
    std::vector<int> own_counts(addresses[0] ? 0 : job_.image_count);  // They tell of contradictions.
    if (!addresses[0]) addresses[0] = own_counts.data();
    Results& results = job_.results;
    results.address =
        reinterpret_cast<char*>(&results);  // Any origin will do that no output lies just before.
    results.width = width;
    results.wide_indices = results.float_classes = kAbsent;
    for (std::size_t field = 0; field < kFieldCount; ++field)
      results.*kFields[field].offset =
          addresses[field] ? intptr_t(addresses[field]) - intptr_t(results.address) : kAbsent;

    Watch never_stops([] { return false; });
    for (int image = 0; image < job_.image_count; ++image) {
      kept_[image].gather(job_, never_stops);
      const int count = static_cast<int*>(addresses[0])[image];
      if (count >= 0) continue;
      const std::size_t kind = count - kContradicted - 1;
      const bool is_worded = kind < program_.contradictions.size();
      refuse("image " + std::to_string(image) + " contradicts the head that the program was saved with" +
             (is_worded ? ": " + program_.contradictions[kind] : ""));
    }
  }

 private:
  const Program& program_;
  Job job_;
  double most_bytes_;
  std::vector<float> photos_;
  std::vector<Kept> kept_;
};
