// The CPU kernels as their hosts see them: a table of functions for each instruction set.
#pragma once
#include <functional>
#include <span>

#include "../common/masks.h"
#include "watch.h"

// What an image keeps, until the job has memory for its results.
struct Kept {
  int count;
  std::function<void(const Job&, Watch&)> gather;
};

// Each function does one image, or one mask. running/cpu/kernels.py describes the calls that they serve.
struct Kernels {
  const char* variant;
  void (*sieve_into)(const Job&, int image, Watch&);
  Kept (*sieve)(const Job&, int image, Watch&);
  int (*pick_rows)(const Job&, u64* picks, Watch&);
  void (*mark_rows)(const Job&, int image, u64* marks, Watch&);  // A bit for each row.
  void (*copy_rows)(const Job&, int image, std::span<const int> rows, float* table);
  void (*draw_mask)(const MaskJob&, int window, Watch&);
};

// Those that this processor can run, widest first. Exported for the Python module, and no part of boxsieve.h.
std::span<const Kernels* const> usable_kernels();
