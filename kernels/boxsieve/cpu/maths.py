"""exp and sincos from float32 operations alone. Keep every operation in step with maths.cuh."""

import numpy as np

from boxsieve.cpu.jit import HALF, ONE, ZERO, Float, f32, inlined, step
from boxsieve.cpu.memory import bits_float


@inlined
def clamp(value: Float, low: Float, high: Float) -> Float:
    return low if value < low else (high if value > high else value)


@step
def exact_exp(x: Float) -> Float:
    if x != x:
        return x
    if x < f32(-87):
        return ZERO
    x = min(x, f32(89))
    twos = np.rint(x * f32(1.44269504))
    r = (x - twos * f32(0.693359375)) + twos * f32(2.12194440e-4)
    series = f32(1.98412698e-4)
    series = series * r + f32(1.38888889e-3)
    series = series * r + f32(8.33333333e-3)
    series = series * r + f32(4.16666667e-2)
    series = series * r + f32(1.66666667e-1)
    series = series * r + HALF
    series = (series * (r * r) + r) + ONE
    half = int(twos) >> 1
    return (
        series
        * bits_float(np.int32((half + 127) << 23))
        * bits_float(np.int32((int(twos) - half + 127) << 23))
    )


@step
def sigmoid(x: Float) -> Float:
    return ONE / (ONE + exact_exp(-x))


@step
def exact_sincos(angle: Float) -> tuple[Float, Float]:
    if abs(angle) > f32(8192):
        angle = np.fmod(angle, f32(6.28318531))
    quarters = np.rint(angle * f32(0.636619772))
    r = ((angle - quarters * f32(1.5703125)) - quarters * f32(4.83751297e-4)) - quarters * f32(7.54978995e-8)
    r2 = r * r
    odd = ((f32(2.75573192e-6) * r2 - f32(1.98412698e-4)) * r2 + f32(8.33333333e-3)) * r2 - f32(1.66666667e-1)
    even = ((f32(-2.75573192e-7) * r2 + f32(2.48015873e-5)) * r2 - f32(1.38888889e-3)) * r2 + f32(
        4.16666667e-2
    )
    sine = odd * r2 * r + r
    cosine = (even * r2 - HALF) * r2 + ONE
    quadrant = int(quarters) & 3
    if quadrant == 0:
        return sine, cosine
    if quadrant == 1:
        return cosine, -sine
    return (-sine, -cosine) if quadrant == 2 else (-cosine, sine)
