"""The largest eigenvalue of a map that can only be applied, by Arnoldi's method.

Each application is a step of the engine, so this stops at a rough answer where ARPACK would go on.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from localpc.analysis.length_table import Floats

CHECKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
MOST_NUMBERS = 1e8  # in the basis, unless that would leave fewer than `FEWEST_VECTORS`
FEWEST_VECTORS = 16
EXHAUSTED = 1e-5  # a new direction this small beside the map's size is rounding


class Radius(NamedTuple):
    value: float
    settled: bool  # if not, the method ran out of room, and the true value is probably larger


def spectral_radius(
    apply: Callable[[Floats], Floats], size: int, tolerance: float, measured_from: float = 0.0
) -> Radius:
    """It has settled when doubling the work moves it by less than `tolerance`.

    That is a share of its distance to `measured_from`.
    """
    checks = [n for n in CHECKS if n <= max(MOST_NUMBERS / size, FEWEST_VECTORS)]
    basis, small = np.empty((checks[-1] + 1, size)), np.zeros((checks[-1] + 1, checks[-1]))
    start = np.random.default_rng(0).standard_normal(size)
    basis[0], found = start / np.linalg.norm(start), {}
    for n in range(1, checks[-1] + 1):
        with np.errstate(over="ignore", invalid="ignore"):
            image = apply(basis[n - 1])
            if not np.isfinite(image @ image):
                return Radius(np.inf, True)
        for _ in range(2):  # once leaves rounding that would bring old directions back
            overlaps = basis[:n] @ image
            image = image - overlaps @ basis[:n]
            small[:n, n - 1] += overlaps
        small[n, n - 1] = left = np.linalg.norm(image)
        exhausted = n == size or left <= EXHAUSTED * abs(small).max()
        if exhausted or n in checks:
            found[n] = radius = float(abs(np.linalg.eigvals(small[:n, :n])).max())
            moved = abs(radius - found[n // 2]) if n >= FEWEST_VECTORS and not exhausted else np.inf
            if exhausted or moved <= tolerance * abs(radius - measured_from):
                return Radius(radius, True)
        basis[n] = image / left
    return Radius(radius, False)
