"""The engine beside the reference: gradients on real batches, then a few steps of training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from localpc.bridges.pytorch.interpreter import Interpreter
from localpc.bridges.pytorch.reference import Reference, has_equations
from localpc.bridges.pytorch.twin import Twin
from localpc.training.trainer import Trainer

TOLERANCE = {"float64": 1e-9, "float32": 1e-2, "tf32": 1e-2, "bf16": 1e-1}
# Some gradients are zero in theory, and standard PC's deep ones are differences of nearly equal
# states. Rounding would look large beside those, so no array counts as smaller than this share
# of the largest.
FLOOR = {"float64": 1e-4, "float32": 1e-2}
LAST_PLACE = {"tf32": 2.0**-12, "bf16": 2.0**-9}  # scaled so that the jitter is one such place
JITTER = 4  # units in the last place
MARGIN = 10  # how many times the effect of the jitter still counts as rounding

Batch: TypeAlias = tuple[NDArray[Any], NDArray[Any]]
Results: TypeAlias = dict[str, dict[str, NDArray[Any]]]


@dataclass(frozen=True)
class Comparison:
    what: str
    error: float
    worst: str  # the array with that error
    # How far the reference itself moves in the engine's type, with its last digits jittered.
    # It is measured only if some error is above the tolerance.
    rounding: float | None = None


@dataclass(frozen=True)
class Validation:
    comparisons: list[Comparison]
    tolerance: float
    computed_on: str
    reference: str  # what torch computed

    @property
    def max_relative_error(self) -> float:
        return max(comparison.error for comparison in self.comparisons)

    @property
    def passed(self) -> bool:
        """Whether every error is within the tolerance."""
        return all(comparison.error <= self.tolerance for comparison in self.comparisons)

    @property
    def within_rounding(self) -> bool:
        """Whether rounding explains every error that is not."""
        return all(
            c.error <= max(self.tolerance, MARGIN * (c.rounding or 0)) for c in self.comparisons
        )


def compare(trainer: Trainer, batches: Iterable[Batch]) -> Validation:
    """Trains a trainer that has not yet stepped, and the reference beside it, on `batches`."""
    batches, dtype = list(batches), trainer.net.dtype
    kind = Reference if has_equations(trainer) else Interpreter
    reference, twin = kind(trainer), kind(trainer, dtype.name)
    names, floor = trainer.net.weights.learned, FLOOR[dtype.name]
    ours, exact = _results(trainer, names, batches), _results(reference, names, batches)
    tolerance = TOLERANCE.get(trainer.precision, TOLERANCE[dtype.name])
    result = Validation(
        _differences(ours, exact, floor), tolerance, trainer.computes_on, kind.about
    )
    if result.passed:
        return result

    rng, unit = np.random.default_rng(0), LAST_PLACE.get(trainer.precision, np.finfo(dtype).eps)

    def jitter(shape: Sequence[int]) -> NDArray[Any]:
        return 1 + JITTER * float(unit) * rng.uniform(-1, 1, shape)

    for parameter in twin.parameters:
        parameter.data *= torch.from_numpy(jitter(parameter.shape))
    if dtype == np.float32:  # Winograd's rounding also differs from pixel to pixel
        batches = [(x * jitter(x.shape), y) for x, y in batches]
    rounding = _differences(_results(twin, names, batches), exact, floor)
    pairs = zip(result.comparisons, rounding, strict=True)
    return replace(result, comparisons=[replace(found, rounding=own.error) for found, own in pairs])


def _results(side: Trainer | Twin, names: list[str], batches: list[Batch]) -> Results:
    results = {
        f"gradients of batch {index + 1}": dict(zip(names, side.gradients(x, y), strict=True))
        for index, (x, y) in enumerate(batches)
    }
    for x, y in batches:
        side.step(x, y)
    state = side.net.state() if isinstance(side, Trainer) else side.state()
    results[f"weights after {len(batches)} updates"] = state
    results["outputs after them"] = {"output": side.predict(batches[0][0])}
    return results


def _differences(found: Results, exact: Results, floor: float) -> list[Comparison]:
    """For each array, the length of the difference over the length of the reference."""
    comparisons = []
    for what, arrays in exact.items():
        lengths = np.array([np.linalg.norm(array) for array in arrays.values()])
        gaps = np.array([np.linalg.norm(found[what][name] - arrays[name]) for name in arrays])
        errors = gaps / np.maximum(lengths, max(floor * lengths.max(), np.finfo(float).tiny))
        comparisons.append(Comparison(what, float(errors.max()), list(arrays)[errors.argmax()]))
    return comparisons
