// What a kernel knows about a call. The twin of planning/job.py, which documents each field.
#pragma once
#include "portable.h"

constexpr int kNoLimit = 0x7fffffff;
constexpr i64 kAbsent = -1;
constexpr int kMaxStrides = 8, kMaxMaps = 32;
constexpr int kContradicted = -0x7fffffff - 1;

enum class Storage : int { FLOAT32, FLOAT16, BFLOAT16, FLOAT64, INT8, UINT8, INT16, INT32, INT64 };
enum class BoxFormat : int { XYXY, CXCYWH, XYWH, CXCYWHR };
enum class Activation : int { NONE, SIGMOID, SOFTMAX };
enum class NanRule : int { DROP_ROW, DROP_SCORE, RANK_FIRST };
enum class LabelRule : int { COLUMN, CLASS_ID, TRUNCATED, EXACT };
enum class CornerRule : int { AS_GIVEN, REORDERED, ZERO_AREA };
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
enum class Method : int { GREEDY, NONE, SOFT_GAUSSIAN, SOFT_LINEAR, BLEND, ENCLOSE, FUSE };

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

struct Map {
  View view;
  i64 line_stride, anchor_stride;
};

struct CellGrid {
  int column_count, cell_count, anchor_count;
  float x_step, y_step, unit;

  __device__ int row_count() const { return cell_count * anchor_count; }
};

struct Results {
  char* address;
  i64 width;
  i64 counts, valid_counts, invalid_counts, truncated;
  i64 boxes, scores, classes, indices, extras, keypoints, wide_indices, float_classes;
};

struct Job {
  View scores, objectness, ids, boxes, anchors, extras, row_counts, row_numbers;
  View score_thresholds, iou_thresholds, wanted_classes, photos, score_bounds, anchor_sizes;
  Results results;
  i64 box_class_stride, angle_offset, background, id_limit;
  int image_count, row_count, capacity, images_per_box_set, keypoint_count, keypoint_dims;

  Activation activation;
  NanRule nan_rule;
  LabelRule label_rule;
  int has_background, multi_label, trust_objectness, takes_root, drops_outside_photo;
  float score_threshold, screen;
  ScoreKind expected_scores;
  float least_extent, most_extent;

  BoxFormat box_format;
  CornerRule corner_rule;
  float x_scale, y_scale, keypoint_x_scale, keypoint_y_scale;
  int y_first;
  float variances[4];
  Coding coding;
  float cell_offset, keypoint_offset, keypoint_x_gain, keypoint_y_gain;
  int keypoints_in_box, visibility_is_logit, anchors_first, grid_count;
  int has_maps, scores_maps, objectness_maps, boxes_maps, sizes_maps, extras_maps;

  Method method;
  Overlap overlap;
  int class_agnostic;
  float iou_threshold, least_iou, decay_rate;
  int max_detections, max_per_class, max_candidates, source_count;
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
