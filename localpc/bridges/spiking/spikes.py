"""The spikes that a population fired."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Spikes(NamedTuple):
    """Of one population. The arrays have an entry for each spike."""

    module: str
    kind: str  # "activity" or "errors"
    size: int
    ticks: NDArray[Any]  # since the run began
    neurons: NDArray[Any]
    values: NDArray[Any]
