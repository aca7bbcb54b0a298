// Where a row's values lie: in the job's own views, or in the maps of the grid that its cell belongs to.
#pragma once
#include "storage.h"

#ifdef BOXSIEVE_NO_GRIDS
constexpr bool kMayHaveGrids = false;
#else
constexpr bool kMayHaveGrids = true;
#endif

__device__ inline bool has_grids(const Job& job) { return kMayHaveGrids && job.grid_count; }
__device__ inline bool has_maps(const Job& job) { return kMayHaveGrids && job.has_maps; }

struct Cell {
  int grid, anchor, x, y;
};

// Rows run through each grid in turn, and within one by line, cell and anchor, or with `anchors_first`.
__device__ inline Cell cell_of(const Job& job, int row) {
  int index = 0;
  for (; index + 1 < job.grid_count && row >= job.grids[index].row_count(); ++index)
    row -= job.grids[index].row_count();
  const CellGrid& grid = job.grids[index];
  int anchor = 0;
  if (grid.anchor_count > 1) {
    anchor = job.anchors_first ? row / grid.cell_count : row % grid.anchor_count;
    row = job.anchors_first ? row % grid.cell_count : row / grid.anchor_count;
  }
  return {index, anchor, row % grid.column_count, row / grid.column_count};
}

// The columns of one row of a view.
struct Columns {
  View view;

  __device__ Columns(const View& whole, int image, int row, i64 offset = 0) : view(whole) {
    view.address = whole.at(image, row) + offset;
  }
  __device__ const char* at(int column) const { return view.address + column * view.column_stride; }
  __device__ float operator[](int column) const { return load(view, at(column)); }
};

// `first` is one of the job's `*_maps`.
__device__ inline Columns map_columns(const Job& job, int first, int image, int row) {
  const Cell cell = cell_of(job, row);
  const Map& map = job.maps[first + cell.grid];
  return {map.view, image, cell.x, cell.anchor * map.anchor_stride + cell.y * map.line_stride};
}

__device__ inline Columns scores_of(const Job& job, int image, int row) {
  return has_maps(job) ? map_columns(job, job.scores_maps, image, row) : Columns(job.scores, image, row);
}

__device__ inline float stored_score(const Job& job, int image, int row, int column) {
  return has_maps(job) ? scores_of(job, image, row)[column]
                       : load(job.scores, job.scores.at(image, row, column));
}

__device__ inline float stored_objectness(const Job& job, int image, int row) {
  return has_maps(job) ? map_columns(job, job.objectness_maps, image, row)[0]
                       : load(job.objectness, job.objectness.at(image, row));
}

__device__ inline float stored_extra(const Job& job, int image, int row, int channel) {
  return has_maps(job) ? map_columns(job, job.extras_maps, image, row)[channel]
                       : load(job.extras, job.extras.at(image, row, channel));
}

// The columns that hold a box's `column`, which becomes its place among them: sizes may have their own maps.
__device__ inline Columns box_columns_of(const Job& job, int image, int row, int& column) {
  if (!has_maps(job)) return {job.boxes, image, row};
  const bool in_sizes = job.sizes_maps != job.boxes_maps && column >= 2;
  if (in_sizes) column -= 2;
  return map_columns(job, in_sizes ? job.sizes_maps : job.boxes_maps, image, row);
}

// Rows past this many are padding.
__device__ inline i64 rows_in_use(const Job& job, int image) {
  const View& counts = job.row_counts;
  if (!counts.address) return job.row_count;
  if (counts.storage >= Storage::INT8) {
    const i64 count = load_integer(counts, counts.at(image, 0));
    return count > 0 ? count : 0;
  }
  const float count = load(counts, counts.at(image, 0));
  return count > 0.0f ? i64(lesser(count, 3e9f)) : 0;
}

__device__ inline i64 row_number(const Job& job, int image, int row) {
  return job.row_numbers.address ? load_integer(job.row_numbers, job.row_numbers.at(image, row)) : row;
}
