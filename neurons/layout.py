"""Users see torch's layouts. Kernels keep channels last, so that a vector spans channels."""

import math
from typing import Any, TypeAlias

from numpy.typing import NDArray

from neurons.layers import Shape

# For each number of axes: the order in which torch's (out, in, H, W) are stored.
WeightAxes: TypeAlias = dict[int, tuple[int, ...]]
BY_POSITION: WeightAxes = {3: (1, 2, 0), 6: (0, 1, 4, 5, 3, 2)}  # a locally connected layer's
OUTPUTS_LAST: WeightAxes = {1: (0,), 2: (1, 0), 4: (2, 3, 1, 0), **BY_POSITION}
OUTPUTS_FIRST: WeightAxes = {1: (0,), 2: (0, 1), 4: (0, 2, 3, 1), **BY_POSITION}


def stored_shape(shape: Shape) -> Shape:
    """One sample's shape: (C, H, W) becomes (H, W, C)."""
    return (*shape[1:], shape[0]) if len(shape) == 3 else shape


def pixels_and_channels(stored: Shape) -> tuple[int, int]:
    """A stored sample as a matrix. Its transpose is the sample flattened as torch does it."""
    channels = stored[-1] if len(stored) == 3 else 1
    return math.prod(stored) // channels, channels


def reshaping(before: Shape, after: Shape) -> tuple[int, int]:
    """The matrix whose transpose flattens a stored sample, or unflattens one."""
    return pixels_and_channels(before) if len(after) == 1 else pixels_and_channels(after)[::-1]


def stored_batch(batch: NDArray[Any]) -> NDArray[Any]:
    return batch.transpose(0, 2, 3, 1) if batch.ndim == 4 else batch


def public_batch(batch: NDArray[Any]) -> NDArray[Any]:
    return batch.transpose(0, 3, 1, 2) if batch.ndim == 4 else batch
