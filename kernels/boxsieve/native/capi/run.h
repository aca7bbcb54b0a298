// One call of a program: bind its inputs, sieve each image, and gather the results.
#pragma once
#include <array>

#include "../cpu/kernels.h"
#include "program.h"
#include "tensor.h"

class Run {
 public:
  using Addresses = std::array<void*, kFieldCount>;  // Null for a field that is not wanted.

  // Refuses inputs that the program does not fit. They must outlast the run.
  Run(const Program& program, std::span<const boxsieve_tensor> inputs);
  Run(const Run&) = delete;

  const Job& job() const { return job_; }

  // Several threads may each sieve an image.
  void sieve(int image);

  int most_kept() const;

  // The width that the library gives the results. Refused if they would be out of all proportion.
  i64 padded_width() const;

  // `width` is at least `most_kept`. Refuses values that contradict the head.
  void gather(Addresses addresses, i64 width);

 private:
  const Program& program_;
  Job job_;
  double most_bytes_;
  std::vector<float> photos_;
  std::vector<Kept> kept_;
};
