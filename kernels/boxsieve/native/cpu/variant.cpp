// The CPU kernels, compiled once for each instruction set. The build hides every symbol but the table.
#include "kernels.h"
#include "masks.h"
#include "sieve.h"

namespace {

void sieve_into(const Job& job, int image, Watch& watch) {
  Buffer<u64> keys(job.capacity);
  gather_image(job, image, keys.data(), sieve_image(job, image, keys.data(), watch), watch);
}

Kept sieve(const Job& job, int image, Watch& watch) {
  Buffer<u64> keys(job.capacity);
  const Outcome outcome = sieve_image(job, image, keys.data(), watch);
  const int count = outcome.kept.count;
  return {count, [=, kept = std::vector(keys.data(), keys.data() + count)](const Job& job, Watch& watch) {
            gather_image(job, image, kept.data(), outcome, watch);
          }};
}

int pick_rows(const Job& job, u64* picks, Watch& watch) {
  const int count = sieve_image(job, 0, picks, watch).kept.count;
  for (int i = 0; i < count; ++i) picks[i] = u32(picks[i]);
  return count;
}

void mark_rows(const Job& job, int image, u64* marks, Watch& watch) {
  Buffer<u64> keys(job.capacity);
  Selection(job, image, keys.data(), marks, watch).run();
}

void copy_rows(const Job& job, int image, std::span<const int> rows, float* next) {
  for (const int row : rows) {
    const auto copy = [&](int first_map, int count) {
      if (!count) return;
      const Columns columns = map_columns(job, first_map, image, row);
      for (int column = 0; column < count; ++column) *next++ = columns[column];
    };
    const int size_count = job.sizes_maps == job.boxes_maps ? 0 : 2;
    copy(job.boxes_maps, job.boxes.column_count - size_count);
    copy(job.sizes_maps, size_count);
    copy(job.objectness_maps, job.objectness.column_count);
    copy(job.scores_maps, job.scores.column_count);
    copy(job.extras_maps, job.extras.column_count);
  }
}

void draw_mask(const MaskJob& job, int window, Watch& watch) {
  MaskPainter(job, job.windows[window]).paint(watch);
}

}  // namespace

// Nothing in this file may need initialising at run time: that would run on every processor.
extern "C" constinit const Kernels BOXSIEVE_TABLE = {BOXSIEVE_VARIANT, sieve_into, sieve,    pick_rows,
                                                     mark_rows,        copy_rows,  draw_mask};
