// Undoes the resize that turned each photo into the network's input. Twin: heads/photos.py.
#pragma once
#include <algorithm>
#include <array>

#include "program.h"
#include "tensor.h"

// Padding, gain and side.
inline std::array<double, 3> undo_resize(Resize resize, double side, double input_side, double fit) {
  if (resize == Resize::STRETCH) return {0, side / input_side, side};
  if (resize == Resize::TOP_LEFT) return {0, 1 / fit, side};
  const double resized = std::max(std::nearbyint(side * fit), 1.0);
  return {std::nearbyint((input_side - resized) / 2 - 0.1) + 0.0, side / resized, side};
}

// For each image, those three for x and then for y. `sizes` is int32 [B, 2].
inline std::vector<float> photo_table(const PhotoRule& rule, const Tensor& sizes, bool is_rotated) {
  std::vector<float> table;
  for (i64 image = 0; image < sizes.shape[0]; ++image) {
    const char* at = sizes.address + 4 * image * sizes.strides[0];
    const int height = read<int>(at), width = read<int>(at + 4 * sizes.strides[1]);
    if (std::min(height, width) < 1 || std::max(height, width) > 1 << 16)
      refuse("image_sizes must hold each photo's height and width, from 1 to 65536, got " +
             shown({height, width}));
    const double fit = std::min(rule.input_height / height, rule.input_width / width);
    const auto x = undo_resize(rule.resize, width, rule.input_width, fit);
    const auto y = undo_resize(rule.resize, height, rule.input_height, fit);
    if (is_rotated && rule.resize == Resize::STRETCH && x[1] != y[1])
      refuse("a photo of size " + shown({height, width}) +
             " was stretched unequally, so its rotated boxes are no rectangles; letterbox the photo");
    for (const double value : {x[0], x[1], x[2], y[0], y[1], y[2]}) table.push_back(float(value));
  }
  return table;
}
