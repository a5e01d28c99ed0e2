"""The functions that a back end applies unit by unit, beyond weighted sums."""

import zlib
from typing import Any, NamedTuple


class Signature(NamedTuple):
    arrays: int
    constants: int


# Of the arrays a and b, and the constants p and q.
FUNCTIONS = {
    "copy": Signature(1, 0),
    "product": Signature(2, 0),
    "quotient": Signature(2, 0),  # 0 where b is 0
    "root": Signature(1, 0),
    "sign": Signature(1, 0),
    "round": Signature(1, 0),  # to a whole number, and ties to the even one
    "clip": Signature(1, 2),  # to between p and q
    "significant": Signature(1, 1),  # a where |a| >= p, and otherwise 0
    "held": Signature(2, 0),  # b, but a where b is NaN
    "uniform": Signature(0, 2),  # random, between p and q
    "gaussian": Signature(0, 0),  # random, with unit variance
}
CODES = {name: code for code, name in enumerate(FUNCTIONS)}


class Draw(NamedTuple):
    """A random number is a hash of these and its unit's place, so no generator has a state."""

    seed: Any = None  # an array of one float64, which holds a whole number
    stream: int = 0  # tells apart the draws on one tape; below 2**31
    first: int = 0  # the place of the first unit


def stream_of(*names: object) -> int:
    """The same in every process, unlike `hash`."""
    return zlib.crc32(" ".join(map(str, names)).encode()) >> 1


class Pointwise(NamedTuple):
    function: str
    arrays: tuple[Any, ...] = ()
    constants: tuple[float, ...] = ()
    draw: Draw = Draw()

    def arguments(self) -> tuple[Any, ...]:
        """The function's code, a, b, p and q."""
        constants = (*map(float, self.constants), 0.0, 0.0)
        return CODES[self.function], *(*self.arrays, None, None)[:2], *constants[:2]
