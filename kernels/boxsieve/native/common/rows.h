// Where a row's values lie: in the job's own views, or in the map of the grid that its cell belongs to.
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

// Rows run through each grid in turn, and within one by anchor, line and cell.
__device__ inline Cell cell_of(const Job& job, int row) {
  int grid = 0;
  for (; grid + 1 < job.grid_count && row >= job.grid_cells[grid] * job.anchors_per_cell; ++grid)
    row -= job.grid_cells[grid] * job.anchors_per_cell;
  const int cell = row % job.grid_cells[grid];
  return {grid, row / job.grid_cells[grid], cell % job.grid_columns[grid], cell / job.grid_columns[grid]};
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

__device__ inline Columns scores_of(const Job& job, int image, int row) {
  if (!has_maps(job)) return {job.scores, image, row};
  const Cell cell = cell_of(job, row);
  const Map& map = job.maps[cell.grid];
  return {map.scores, image, cell.x, cell.anchor * map.anchor_stride + cell.y * map.scores_line_stride};
}

__device__ inline Columns box_columns_of(const Job& job, int image, int row) {
  if (!has_maps(job)) return {job.boxes, image, row};
  const Cell cell = cell_of(job, row);
  const Map& map = job.maps[cell.grid];
  return {map.boxes, image, cell.x, cell.anchor * map.anchor_stride + cell.y * map.boxes_line_stride};
}

__device__ inline float stored_score(const Job& job, int image, int row, int column) {
  return has_maps(job) ? scores_of(job, image, row)[column]
                       : load(job.scores, job.scores.at(image, row, column));
}

__device__ inline float stored_objectness(const Job& job, int image, int row) {
  return has_maps(job) ? box_columns_of(job, image, row)[4]
                       : load(job.objectness, job.objectness.at(image, row));
}

__device__ inline float stored_extra(const Job& job, int image, int row, int channel) {
  return has_maps(job) ? scores_of(job, image, row)[job.scores.column_count + channel]
                       : load(job.extras, job.extras.at(image, row, channel));
}

__device__ inline i64 row_number(const Job& job, int image, int row) {
  return job.row_numbers.address ? load_integer(job.row_numbers, job.row_numbers.at(image, row)) : row;
}
