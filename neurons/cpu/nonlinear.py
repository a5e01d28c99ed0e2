"""Activation functions and their slopes, on SIMD vectors. All of them pass a NaN on."""

import math

from neurons.activations import ACTIVATIONS, SELU_ALPHA, SELU_SCALE
from neurons.cpu.runtime.kernel import Floats, inline
from neurons.cpu.runtime.simd import Vector, erfc, is_double, nearest, power_of_two, where

IDENTITY, RELU, LEAKY_RELU, TANH, HARD_TANH, SIGMOID, GELU, SILU, SELU = range(len(ACTIVATIONS))
LOG2_HIGH = 0.693359375  # few enough bits that whole multiples of it are exact
LOG2_LOW = -2.1219444005469058e-4  # the rest of log 2
TAYLOR = tuple(1 / math.factorial(n) for n in range(14))


@inline
def _exponentials(x: Vector) -> tuple[Vector, Vector]:
    """exp(x) and exp(x) - 1, each to full precision, for x <= 0."""
    floor = -708.0 if is_double(x) else -87.0
    x = where(x < floor, floor, x)
    twos = nearest(x * (1 / math.log(2)))
    rest = x - twos * LOG2_HIGH - twos * LOG2_LOW
    degree = 13 if is_double(x) else 7
    series = rest * TAYLOR[degree]
    for n in range(degree - 1, 0, -1):
        series = rest * (series + TAYLOR[n])
    scale = power_of_two(twos)
    return scale * series + scale, scale * series + (scale - 1)


@inline
def _normal(x: Vector, size: Vector) -> tuple[Vector, Vector]:
    """The normal distribution function and its density; `size` is abs(x)."""
    bell = _exponentials(-0.5 * x * x)[0]
    density = bell * (1 / math.sqrt(2 * math.pi))
    if is_double(x):
        return 0.5 * erfc(x * -math.sqrt(0.5)), density
    # Abramowitz and Stegun, formula 26.2.17: within 7.5e-8.
    t = 1 / (1 + 0.2316419 * size)
    tail = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * tail))
    return where(x > 0, 1 - tail, tail), density


@inline
def activate(code: int, constants: Floats, x: Vector) -> tuple[Vector, Vector]:
    """The function's value at x, and its slope."""
    one = where(x == x, 1, x)
    if code == RELU:
        return where(x <= 0, 0, x), where(x <= 0, 0, one)
    if code == IDENTITY:
        return x, one
    if code == LEAKY_RELU:
        slope = where(x <= 0, constants[0], one)
        return slope * x, slope
    if code == HARD_TANH:
        below, above = x <= constants[0], x >= constants[1]
        value = where(below, constants[0], where(above, constants[1], x))
        return value, where(below, 0, where(above, 0, one))
    size = where(x < 0, 0 - x, x)
    if code == GELU:
        share, density = _normal(x, size)
        return x * share, share + x * density
    decay, drop = _exponentials(size * (-2 if code == TANH else -1))
    if code == SELU:
        scale = SELU_SCALE * SELU_ALPHA
        return where(x > 0, SELU_SCALE * x, scale * drop), where(x > 0, SELU_SCALE, scale * decay)
    upper = 1 / (1 + decay)
    bump = decay * upper * upper
    if code == TANH:
        return where(x < 0, drop, 0 - drop) * upper, 4 * bump
    sigmoid = where(x < 0, decay * upper, upper)
    if code == SIGMOID:
        return sigmoid, bump
    return x * sigmoid, sigmoid + x * bump
