// A saved program, as loaded. planning/saved.py writes the text, and docs/embedding.md describes it.
#pragma once
#include <optional>
#include <string_view>

#include "fields.h"

// In an input's shape, the sizes that each call chooses.
constexpr i64 kAnyImages = -1, kAnyRows = -2;

struct Input {
  std::string label;  // In messages.
  Shape shape;
  Storage storage;  // Any float stands for any other.
  float scale = 1, zero_point = 0;
};

// How far along which axis of an input the next image, row or column lies.
struct Step {
  int axis = 0;
  i64 length = 0;
};

// A view without the addresses and strides that only a call has.
struct Source {
  int input, column_count;
  Shape start;
  Step image, row, column, line, anchor, box_class;
  std::optional<Shape> angle_start;  // Of rotated boxes.
};

// One source for all rows, one for each grid, or none.
using Sources = std::vector<Source>;

enum class Resize { LETTERBOX, TOP_LEFT, STRETCH };

struct PhotoRule {
  int input;
  Resize resize;
  double input_height, input_width;
};

// Nothing changes it once it is loaded.
struct Program {
  explicit Program(std::string_view text);
  Program(const Program&) = delete;  // `rules` points into its tables.

  Job rules = {};
  std::vector<Input> inputs;
  i64 image_count = 0, row_count = 0;
  Shape allowed_row_counts;  // Empty if any will do.
  Sources scores, objectness, ids, boxes, sizes, anchors, extras, row_counts;
  std::optional<PhotoRule> photos;
  std::vector<float> score_thresholds, iou_thresholds, anchor_sizes;
  std::vector<int> wanted_classes;
  std::vector<std::string> contradictions;  // What to say of each, but NONE.
};
