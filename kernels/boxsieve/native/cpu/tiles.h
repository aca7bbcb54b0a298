// Kept boxes in tiles, which a candidate is screened against a vector at a time.
#pragma once
#include <cmath>

#include "../common/shapes.h"
#include "vectors.h"

constexpr int kTileLanes = kLanesOf<float>;
constexpr int kVacant = -1;

// Equal for rivals and seldom for others.
inline int group_of(const Job& job, const UprightShape& shape) {
  return job.class_agnostic ? 0 : int((shape.label ^ shape.label >> 31) & 0x7fffffff);
}

// An IoU above t is a shared area above t / (1 + t) of the areas' sum. NaN lets every rival by.
inline float least_share(const Job& job) {
  return job.least_iou >= 0.0f ? job.least_iou / (1.0f + job.least_iou) : NAN;
}

// A box as the screen sees it. Two are suspects if their hulls share more than the sum of their quotas.
struct Outline {
  float4 hull;
  float quota;
  int group;

  Outline(const Job& job, const UprightShape& shape, float share)
      : hull(shape.hull), quota((hull.z - hull.x) * (hull.w - hull.y) * share), group(group_of(job, shape)) {}
};

struct Tile {
  Vector<float> x1 = {}, y1 = {}, x2 = {}, y2 = {}, quotas = {};
  Vector<int> groups = splat(kVacant), positions = {};

  void set(int lane, const Outline& box, int position) {
    x1[lane] = box.hull.x, y1[lane] = box.hull.y, x2[lane] = box.hull.z, y2[lane] = box.hull.w;
    quotas[lane] = box.quota, groups[lane] = box.group, positions[lane] = position;
  }

  u32 vacancies() const { return lane_bits(groups == kVacant); }

  // All ones in the lanes that might suppress `box`.
  Vector<int> suspects(const Outline& box) const { return overlapping(box) & (groups == box.group); }

  // Of any group, and perhaps vacant.
  Vector<int> overlapping(const Outline& box) const {
    const Vector<float> width = smaller(x2, splat(box.hull.z)) - larger(x1, splat(box.hull.x));
    const Vector<float> height = smaller(y2, splat(box.hull.w)) - larger(y1, splat(box.hull.y));
    // Clamped as an integer, since the units that compare floats are busy.
    const auto shared_width = Vector<float>(larger(Vector<int>(width), Vector<int>{}));
    return ~(shared_width * height <= quotas + box.quota);
  }
};
