"""Kernels that change weights: the optimisers, the normalisation, and the verdict they obey."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurons.backend import CONSTANT
from neurons.cpu.runtime.kernel import Doubles, Floats, Kernel, blocks, inline
from neurons.cpu.runtime.simd import at
from neurons.cpu.runtime.tape import Tape

BLOCK = 8192  # weights in one item


def judge(tape: Tape, verdict: NDArray[Any], sizes: NDArray[Any], bounds: NDArray[Any]) -> None:
    tape.add(_judge, 1, verdict, sizes, len(sizes), bounds, len(bounds))


@Kernel
def _judge(
    item: int, verdict: Doubles, sizes: Doubles, count: int, bounds: Doubles, rows: int
) -> None:
    verdict[0] = 0
    for row in range(rows):
        bound, total = at(bounds, row * (count + 1)), 0.0
        for i in range(count):
            if bound[i] != 0:
                total += bound[i] * sizes[i]
        if not total <= bound[count]:
            verdict[0] = row + 1
            return


def update(
    tape: Tape,
    kernel: str,
    weights: NDArray[Any],
    gradient: NDArray[Any],
    memory: Sequence[NDArray[Any]],
    scalars: NDArray[Any],
    limit: tuple[float, bool] | None,
    verdict: NDArray[Any],
) -> None:
    items = blocks(weights.size, BLOCK)
    sums = np.zeros((items, 2))
    first, second = [*memory, None, None][:2]
    arguments = (weights, weights.size, gradient, len(memory), first, second, scalars)
    tape.add(_OPTIMIZERS[kernel], items, *arguments, limit is not None, sums, verdict)
    if limit:
        _scale_to(tape, weights, sums, limit, verdict)


def rescale(
    tape: Tape, weights: NDArray[Any], limit: tuple[float, bool], verdict: Any = None
) -> None:
    sums = np.zeros((blocks(weights.size, BLOCK), 2))
    tape.add(_measure, len(sums), weights, weights.size, sums)
    _scale_to(tape, weights, sums, limit, np.zeros(1) if verdict is None else verdict)


def _scale_to(
    tape: Tape,
    weights: NDArray[Any],
    sums: NDArray[Any],
    limit: tuple[float, bool],
    verdict: NDArray[Any],
) -> None:
    factor = np.ones(1, weights.dtype)
    tape.add(_find_factor, 1, factor, sums, len(sums), weights.size, [limit[0]], limit[1])
    tape.add(_scale, len(sums), weights, weights.size, factor, verdict)


@inline
def _add_up(weights: Floats, count: int, sums: Doubles) -> None:
    total = squares = 0.0
    for i in range(count):
        weight = np.float64(weights[i])
        total += weight
        squares += weight * weight
    sums[0], sums[1] = total, squares


@Kernel
def _adamw(
    item: int, weights: Floats, size: int, gradient: Floats, memory: int, mean: Floats,
    square: Floats, scalars: Floats, measure: int, sums: Doubles, verdict: Doubles,
) -> None:  # fmt: skip
    if verdict[0]:
        return
    start, count = item * BLOCK, min(BLOCK, size - item * BLOCK)
    w, g, m, v = at(weights, start), at(gradient, start), at(mean, start), at(square, start)
    step, keep, first, second, eps = scalars[0], scalars[1], scalars[2], scalars[3], scalars[4]
    for i in range(count):
        new_mean = m[i] + first * (g[i] - m[i])
        new_square = v[i] + second * (g[i] * g[i] - v[i])
        m[i], v[i] = new_mean, new_square
        w[i] = keep * w[i] - step * new_mean / (math.sqrt(new_square) + eps)
    if measure:
        _add_up(w, count, at(sums, 2 * item))


@Kernel
def _sgd(
    item: int, weights: Floats, size: int, gradient: Floats, memory: int, velocity: Floats,
    unused: Floats, scalars: Floats, measure: int, sums: Doubles, verdict: Doubles,
) -> None:  # fmt: skip
    if verdict[0]:
        return
    start, count = item * BLOCK, min(BLOCK, size - item * BLOCK)
    w, g, v = at(weights, start), at(gradient, start), at(velocity, start)
    lr, decay, momentum = scalars[0], scalars[1], scalars[2]
    for i in range(count):
        change = g[i] + decay * w[i]
        if memory:
            change = v[i] = change + momentum * v[i]
        w[i] -= lr * change
    if measure:
        _add_up(w, count, at(sums, 2 * item))


_OPTIMIZERS = {"adamw": _adamw, "sgd": _sgd}


@Kernel
def _measure(item: int, weights: Floats, size: int, sums: Doubles) -> None:
    _add_up(at(weights, item * BLOCK), min(BLOCK, size - item * BLOCK), at(sums, 2 * item))


@Kernel
def _find_factor(
    item: int, factor: Floats, sums: Doubles, parts: int, size: int, wanted: Doubles, clip: int
) -> None:
    mean = mean_square = 0.0
    for i in range(parts):
        mean += sums[2 * i] / size
        mean_square += sums[2 * i + 1] / size
    variance = mean_square - mean * mean
    ratio = wanted[0] / math.sqrt(variance) if variance > CONSTANT * mean_square else 1.0
    factor[0] = min(ratio, 1.0) if clip else ratio


@Kernel
def _scale(item: int, weights: Floats, size: int, factor: Floats, verdict: Doubles) -> None:
    if verdict[0]:
        return
    part, ratio = at(weights, item * BLOCK), factor[0]
    for i in range(min(BLOCK, size - item * BLOCK)):
        part[i] *= ratio
