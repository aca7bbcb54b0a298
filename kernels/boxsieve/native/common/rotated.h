// The area that two rotated boxes share.
//
// In the smaller box's frame that box is upright, and the shared area is the integral of clamp(x) dy along
// the other's outline, over the y range of the upright one. This is continuous in every input, so shared
// edges and corners need no special cases, and it needs no list of vertices.
#pragma once
#include "shapes.h"

// The mean of clamp(x, -bound, bound) as x runs evenly between two values.
__device__ inline float mean_clamped(float from, float to, float bound) {
  const float low = from < to ? from : to, high = from < to ? to : from;
  const float first = clamp(low, -bound, bound), last = clamp(high, -bound, bound);
  if (first == last) return first;
  const float below = first - low, inside = last - first, above = high - last;
  return (bound * (above - below) + inside * ((first + last) * 0.5f)) / ((below + above) + inside);
}

__device__ inline float edge_integral(const RotatedShape& frame, float x0, float y0, float x1, float y1) {
  const float from = clamp(y0, -frame.half_height, frame.half_height);
  const float to = clamp(y1, -frame.half_height, frame.half_height);
  if (from == to) return 0.0f;
  const float x_from = x0 + (from - y0) / (y1 - y0) * (x1 - x0);
  const float x_to = x1 + (to - y1) / (y1 - y0) * (x1 - x0);
  return mean_clamped(x_from, x_to, frame.half_width) * (to - from);
}

__device__ inline float rotated_intersection(const RotatedShape& kept, const RotatedShape& candidate) {
  const bool kept_is_smaller = kept.area <= candidate.area;
  const RotatedShape frame = kept_is_smaller ? kept : candidate, other = kept_is_smaller ? candidate : kept;
  const Turn f = frame.turn, o = other.turn;
  const float dx = other.x - frame.x, dy = other.y - frame.y;
  const float x = dx * f.cosine + dy * f.sine, y = dy * f.cosine - dx * f.sine;
  const float cosine = o.cosine * f.cosine + o.sine * f.sine, sine = o.sine * f.cosine - o.cosine * f.sine;
  const float ux = other.half_width * cosine, uy = other.half_width * sine;
  const float vx = -(other.half_height * sine), vy = other.half_height * cosine;

  // A separating axis gives exactly 0, where the integral would leave a rounding error.
  const float c = fabsf(cosine), s = fabsf(sine);
  if (fabsf(x) >= frame.half_width + (fabsf(ux) + fabsf(vx)) ||
      fabsf(y) >= frame.half_height + (fabsf(uy) + fabsf(vy)) ||
      fabsf(x * cosine + y * sine) >= other.half_width + (frame.half_width * c + frame.half_height * s) ||
      fabsf(y * cosine - x * sine) >= other.half_height + (frame.half_width * s + frame.half_height * c))
    return 0.0f;

  const float x0 = (x + ux) + vx, y0 = (y + uy) + vy, x1 = (x - ux) + vx, y1 = (y - uy) + vy;
  const float x2 = (x - ux) - vx, y2 = (y - uy) - vy, x3 = (x + ux) - vx, y3 = (y + uy) - vy;
  const float area = (edge_integral(frame, x0, y0, x1, y1) + edge_integral(frame, x1, y1, x2, y2)) +
                     (edge_integral(frame, x2, y2, x3, y3) + edge_integral(frame, x3, y3, x0, y0));
  return clamp(area, 0.0f, frame.area);
}

// Each box as a Gaussian with the variance of its rectangle: 1 less their Hellinger distance. Every sum is of
// positive terms, so that thin boxes lose nothing to cancellation.
__device__ inline float gaussian_overlap(const RotatedShape& a, const RotatedShape& b) {
  if (!(a.half_width > 0.0f && a.half_height > 0.0f && b.half_width > 0.0f && b.half_height > 0.0f))
    return 0.0f;
  const auto square = [](float value) { return value * value; };
  const auto spread = [&](const RotatedShape& box) {
    const float dx = a.x - b.x, dy = a.y - b.y;
    return square(box.half_height * (dx * box.turn.cosine + dy * box.turn.sine)) +
           square(box.half_width * (dy * box.turn.cosine - dx * box.turn.sine));
  };
  const float cosine = a.turn.cosine * b.turn.cosine + a.turn.sine * b.turn.sine;
  const float sine = a.turn.sine * b.turn.cosine - a.turn.cosine * b.turn.sine;
  const float own_a = a.half_width * a.half_height, own_b = b.half_width * b.half_height;
  const float aligned = square(a.half_width * b.half_height) + square(b.half_width * a.half_height);
  const float crossed = square(a.half_width * b.half_width) + square(a.half_height * b.half_height);
  const float determinant =
      (square(own_a) + square(own_b)) + (aligned * square(cosine) + crossed * square(sine));
  const float likeness =
      exact_exp(-0.75f * (spread(a) + spread(b)) / determinant) * sqrtf(4.0f * own_a * own_b / determinant);
  return 1.0f - sqrtf(1.0f - (likeness > 1.0f ? 1.0f : likeness));
}
