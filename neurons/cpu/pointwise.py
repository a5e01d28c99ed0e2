"""The functions of `neurons.pointwise`, and sums over a sample's units."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurons.cpu.runtime.kernel import Doubles, Floats, Kernel, blocks, inline
from neurons.cpu.runtime.simd import at
from neurons.cpu.runtime.tape import Tape
from neurons.pointwise import CODES, Pointwise

BLOCK = 8192  # numbers in one item
COPY, PRODUCT, QUOTIENT, ROOT, SIGN, ROUND, CLIP, SIGNIFICANT, HELD, UNIFORM, _ = CODES.values()


def apply(tape: Tape, out: NDArray[Any], what: Pointwise, verdict: Any = None) -> None:
    code, a, b, *constants = what.arguments()
    gate = np.zeros(1) if verdict is None else verdict
    tape.add(
        _apply, blocks(out.size, BLOCK), out, out.size, code, a, b, constants, *what.draw, gate
    )


@inline
def _scrambled(bits: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@inline
def _share(bits: Any) -> Any:
    """The low 32 bits as a number strictly between 0 and 1."""
    return (np.float64(bits & np.uint64(0xFFFFFFFF)) + 0.5) / 4294967296.0


@inline
def _of_arrays(code: int, out: Floats, count: int, a: Floats, b: Floats, p: Any, q: Any) -> None:
    for i in range(count):
        x = a[i]
        if code == PRODUCT:
            x *= b[i]
        elif code == QUOTIENT:
            x = x / b[i] if b[i] != 0 else b[i]
        elif code == ROOT:
            x = np.sqrt(x)
        elif code == SIGN:
            x = np.sign(x)
        elif code == ROUND:
            x = np.rint(x)
        elif code == CLIP:
            x = p if x < p else q if x > q else x
        elif code == SIGNIFICANT:
            x = x - x if abs(x) < p else x
        elif code == HELD:
            x = x if math.isnan(b[i]) else b[i]
        out[i] = x


@Kernel
def _apply(
    item: int, out: Floats, size: int, code: int, a: Floats, b: Floats, constants: Floats,
    seed: Doubles, stream: int, first: int, verdict: Doubles,
) -> None:  # fmt: skip
    if verdict[0]:
        return
    start, count = item * BLOCK, min(BLOCK, size - item * BLOCK)
    part, p, q = at(out, start), constants[0], constants[1]
    if code < UNIFORM:
        _of_arrays(code, part, count, at(a, start), at(b, start), p, q)
        return
    key = _scrambled(_scrambled(np.uint64(seed[0])) + np.uint64(stream))
    for i in range(count):
        bits = _scrambled(key + np.uint64(first + start + i) * np.uint64(0x9E3779B97F4A7C15))
        if code == UNIFORM:
            part[i] = p + (q - p) * _share(bits)
        else:
            radius = math.sqrt(-2 * math.log(_share(bits)))
            part[i] = radius * math.cos(2 * math.pi * _share(bits >> np.uint64(32)))


def total(tape: Tape, out: NDArray[Any], values: NDArray[Any]) -> None:
    tape.add(_total, len(out), out, out[0].size, values, values[0].size)


@Kernel
def _total(item: int, out: Floats, receivers: int, values: Floats, senders: int) -> None:
    result = 0.0
    for i in range(senders):
        result += values[item * senders + i]
    for i in range(receivers):
        out[item * receivers + i] = result
