// What a kernel knows about a call. Python reads these declarations too: see planning/declarations.py.
#pragma once
#include "portable.h"

constexpr int kNoLimit = 0x7fffffff;
constexpr i64 kAbsent = -1;
constexpr int kMaxStrides = 8, kMaxMaps = 32;
constexpr int kContradicted = -0x7fffffff - 1;

using Flag = int;  // 0 or 1.

enum class Storage : int { FLOAT32, FLOAT16, BFLOAT16, FLOAT64, INT8, UINT8, INT16, INT32, INT64 };
enum class BoxFormat : int { XYXY, CXCYWH, XYWH, CXCYWHR };
enum class Activation : int { NONE, SIGMOID, SOFTMAX };
enum class NanRule : int {
  DROP_ROW,
  DROP_SCORE,  // and, for a box that is not finite, only its own class
  RANK_FIRST,  // only with one score a row, and no filter
};
// Where a candidate's class comes from.
enum class LabelRule : int {
  COLUMN,     // its score's column
  CLASS_ID,   // `ids`, truncated; a negative id is padding
  TRUNCATED,  // `ids`, truncated; any sign
  EXACT,      // `ids`, only ever compared for equality
};
// What becomes of a box whose corners are the wrong way round. ZERO_AREA keeps them and gives it area 0, and
// takes a centre box's area from its stored size.
enum class CornerRule : int { AS_GIVEN, REORDERED, ZERO_AREA };
// How a box is told relative to its cell. YOLOV5 goes by doubled sigmoids.
enum class Coding : int { SIDES, SIZE, LOG_SIZE, YOLOV5 };
enum class ScoreKind : int { ANY, PROBABILITIES, LOGITS };
enum class Contradiction : int {
  NONE,
  LOGITS,
  PROBABILITIES,
  FRACTIONS,
  PIXELS,
  DECODED,
  CLASSES,
  KEYPOINTS
};
enum class Overlap : int { IOU, IOS, DIOU, PROBIOU };
// The last two rewrite `boxes`, which must be boxsieve's own float32 corners.
enum class Method : int { GREEDY, NONE, SOFT_GAUSSIAN, SOFT_LINEAR, BLEND, ENCLOSE, FUSE };

// Elements addressed by image, row and column. Strides are in bytes; address 0 means absent.
struct View {
  const char* address;
  i64 image_stride, row_stride, column_stride;
  Storage storage;
  int column_count;
  float scale, zero_point;

  __device__ const char* at(int image, int row, int column = 0) const {
    return address + image * image_stride + row * row_stride + column * column_stride;
  }
};

// Some columns of one grid's rows. The view's rows are the cells of a line.
struct Map {
  View view;
  i64 line_stride, anchor_stride;
};

struct CellGrid {
  int column_count, cell_count, anchor_count;
  float x_step, y_step;  // pixels from one cell to the next
  float unit;            // of a box's numbers, in pixels, unless there are `anchor_sizes`

  __device__ int row_count() const { return cell_count * anchor_count; }
};

// One allocation that holds every output, `width` entries an image, at these offsets or kAbsent.
struct Results {
  char* address;
  i64 width;
  i64 counts, valid_counts, invalid_counts, truncated;
  i64 boxes, scores, classes, indices, extras, keypoints, wide_indices, float_classes;
};

struct Job {
  View scores, objectness, ids, boxes, anchors, extras;
  View row_counts;                        // per image: only this many rows are read
  View row_numbers;                       // per row: the index to report
  View score_thresholds, iou_thresholds;  // per class, as columns
  View wanted_classes;                    // ascending
  View photos;                            // per image and axis (row): padding, gain, side
  View score_bounds;                      // per row of a merge: the most that its score is reported as
  View anchor_sizes;                      // per grid (image) and anchor (row): width, height
  Results results;
  i64 box_class_stride, angle_offset, background, id_limit;
  int image_count, row_count;
  int capacity;  // the most candidates that one image can have
  int images_per_box_set, keypoint_count, keypoint_dims;

  // Select
  Activation activation;
  NanRule nan_rule;
  LabelRule label_rule;
  Flag has_background, multi_label, trust_objectness;
  Flag takes_root;           // of a class score times its objectness
  Flag drops_outside_photo;  // a box that lies wholly outside `photos` is no candidate
  float score_threshold;     // NaN: no filter
  float screen;              // a stored score (times objectness) that is at most this cannot pass
  ScoreKind expected_scores;
  float least_extent, most_extent;  // bounds of a likely box's largest coordinate; unchecked if both are 0

  // Decode
  BoxFormat box_format;
  CornerRule corner_rule;
  float x_scale, y_scale, keypoint_x_scale, keypoint_y_scale;
  Flag y_first;
  float variances[4];
  Coding coding;
  float cell_offset, keypoint_offset;  // in cells
  float keypoint_x_gain, keypoint_y_gain;
  Flag keypoints_in_box;  // as fractions of it, from its corner
  Flag visibility_is_logit;
  Flag anchors_first;  // rows run by anchor, line and cell; otherwise by line, cell and anchor
  int grid_count;
  Flag has_maps;  // then the views of the next five roles give only their presence and column count
  // The first of `maps` that is each role's; it has one for each grid. `sizes_maps` is the same as
  // `boxes_maps`, unless those hold only a box's centre.
  int scores_maps, objectness_maps, boxes_maps, sizes_maps, extras_maps;

  // Suppress
  Method method;
  Overlap overlap;
  Flag class_agnostic;
  float iou_threshold;
  float least_iou;  // suppression implies an upright IoU above this; negative: not even contact
  float decay_rate;
  int max_detections, max_per_class, max_candidates;
  int source_count;  // of a fusion
  float total_weight;

  CellGrid grids[kMaxStrides];
  Map maps[kMaxMaps];
};

// What select found in one image. Zero between calls: gather clears it, which saves a launch.
struct Tally {
  u64 worst_key;
  int valid_count, invalid_count;
  u64 outside_key_complement;  // of the best box that only lying outside the photo ruled out
};
