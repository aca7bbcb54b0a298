"""The area that two rotated boxes share. The method is explained in the CUDA twin, rotated.cuh."""

from typing import NamedTuple

from boxsieve.cpu.decode import Box, Four
from boxsieve.cpu.jit import HALF, ZERO, Float, f32, step
from boxsieve.cpu.maths import clamp, exact_sincos

_MOST = f32(3e38)


class Pose(NamedTuple):
    x: Float
    y: Float
    half_width: Float
    half_height: Float
    sine: Float
    cosine: Float


@step
def hull_and_pose(box: Box) -> tuple[Four, Pose]:
    x, y, width, height = box.sides
    sine, cosine = exact_sincos(box.angle)
    pose = Pose(x, y, width * HALF, height * HALF, sine, cosine)
    x_reach = y_reach = ZERO
    if width > ZERO and height > ZERO:
        x_reach = pose.half_width * abs(cosine) + pose.half_height * abs(sine)
        y_reach = pose.half_width * abs(sine) + pose.half_height * abs(cosine)
    hull = (
        max(x - x_reach, -_MOST),
        max(y - y_reach, -_MOST),
        min(x + x_reach, _MOST),
        min(y + y_reach, _MOST),
    )
    return hull, pose


@step
def _edge_integral(frame: Pose, x0: Float, y0: Float, x1: Float, y1: Float) -> Float:
    start = clamp(y0, -frame.half_height, frame.half_height)
    end = clamp(y1, -frame.half_height, frame.half_height)
    if start == end:
        return ZERO
    x_start = x0 + (start - y0) / (y1 - y0) * (x1 - x0)
    x_end = x1 + (end - y1) / (y1 - y0) * (x1 - x0)
    low, high = (x_start, x_end) if x_start < x_end else (x_end, x_start)
    bound = frame.half_width
    first, last = clamp(low, -bound, bound), clamp(high, -bound, bound)
    if first == last:
        return first * (end - start)
    below, inside, above = first - low, last - first, high - last
    mean = (bound * (above - below) + inside * ((first + last) * HALF)) / ((below + above) + inside)
    return mean * (end - start)


@step
def rotated_intersection(frame: Pose, frame_area: Float, other: Pose) -> Float:
    """`frame` is the smaller box."""
    dx, dy = other.x - frame.x, other.y - frame.y
    x, y = dx * frame.cosine + dy * frame.sine, dy * frame.cosine - dx * frame.sine
    cosine = other.cosine * frame.cosine + other.sine * frame.sine
    sine = other.sine * frame.cosine - other.cosine * frame.sine
    ux, uy = other.half_width * cosine, other.half_width * sine
    vx, vy = -(other.half_height * sine), other.half_height * cosine

    c, s = abs(cosine), abs(sine)
    if (
        abs(x) >= frame.half_width + (abs(ux) + abs(vx))
        or abs(y) >= frame.half_height + (abs(uy) + abs(vy))
        or abs(x * cosine + y * sine) >= other.half_width + (frame.half_width * c + frame.half_height * s)
        or abs(y * cosine - x * sine) >= other.half_height + (frame.half_width * s + frame.half_height * c)
    ):
        return ZERO

    x0, y0, x1, y1 = (x + ux) + vx, (y + uy) + vy, (x - ux) + vx, (y - uy) + vy
    x2, y2, x3, y3 = (x - ux) - vx, (y - uy) - vy, (x + ux) - vx, (y + uy) - vy
    area = (_edge_integral(frame, x0, y0, x1, y1) + _edge_integral(frame, x1, y1, x2, y2)) + (
        _edge_integral(frame, x2, y2, x3, y3) + _edge_integral(frame, x3, y3, x0, y0)
    )
    return clamp(area, ZERO, frame_area)
