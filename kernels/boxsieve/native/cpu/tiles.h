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

struct Tile {
  Vector<float> x1 = {}, y1 = {}, x2 = {}, y2 = {};
  Vector<int> groups = splat(kVacant), positions = {};

  void set(int lane, float4 hull, int group, int position) {
    x1[lane] = hull.x, y1[lane] = hull.y, x2[lane] = hull.z, y2[lane] = hull.w;
    groups[lane] = group, positions[lane] = position;
  }

  Lanes<int> vacancies() const { return Lanes<int>(groups == kVacant); }
};

// An IoU above t is a shared area above t / (1 + t) of the areas' sum. NaN lets every rival by.
inline float least_share(const Job& job) {
  return job.least_iou >= 0.0f ? job.least_iou / (1.0f + job.least_iou) : NAN;
}

// A candidate, in every lane.
class Probe {
 public:
  Probe(float4 hull, int group, float share)
      : x1_(splat(hull.x)),
        y1_(splat(hull.y)),
        x2_(splat(hull.z)),
        y2_(splat(hull.w)),
        area_((x2_ - x1_) * (y2_ - y1_)),
        share_(splat(share)),
        group_(splat(group)) {}

  // The boxes of its group whose hulls share enough with its own.
  Lanes<int> suspects_in(const Tile& tile) const {
    const Floats width = least(tile.x2, x2_) - most(tile.x1, x1_);
    const Floats height = least(tile.y2, y2_) - most(tile.y1, y1_);
    const Floats areas = (tile.x2 - tile.x1) * (tile.y2 - tile.y1) + area_;
    return Lanes<int>(~(most(width, Floats{}) * height <= areas * share_) & (tile.groups == group_));
  }

 private:
  using Floats = Vector<float>;
  static Floats least(Floats a, Floats b) { return a < b ? a : b; }
  static Floats most(Floats a, Floats b) { return a > b ? a : b; }

  Floats x1_, y1_, x2_, y2_, area_, share_;
  Vector<int> group_;
};
