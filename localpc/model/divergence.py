"""Stops a diverging batch before it changes a weight.

The back end itself holds three sizes to their bounds and lets the update through or not, so a GPU
need not stop in the middle of a batch to ask.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurons.backend import Array, Tape
from neurons.graph import Graph
from neurons.plasticity import Plasticity
from schedules.executor import Outcome
from schedules.inference import Inference
from schedules.losses import Loss
from schedules.sweeps import Wave

BLOW_UP = 1e6  # growth that counts as divergence


class DivergenceError(FloatingPointError, ValueError):
    """Values grew without bound. The message says what to lower."""


def check_outputs(outputs: NDArray[Any]) -> None:
    if not np.isfinite(outputs).all():
        raise DivergenceError(
            "the outputs overflowed: standardise the inputs, or train again with a lower lr or rate"
        )


class _Bound(NamedTuple):
    """Factors of three squared lengths, and the most that their sum may be."""

    miss: float = 0  # of the feed-forward output less the target, for each sample
    errors: float = 0  # of the settled errors, for each sample
    changes: float = 0  # of all the gradients and batch statistics
    most: float = math.inf


class Guard:
    """`turns` is the number of updates in a batch. `updates` counts the batches."""

    def __init__(
        self, plasticity: Plasticity, graph: Graph, inference: Inference, loss: Loss, turns: int = 1
    ) -> None:
        self.updates = 0
        self._plasticity, self._inference, self._loss = plasticity, inference, loss
        self._settles = bool(graph.hidden) and not isinstance(inference.schedule, Wave)
        self._stiffest = max((graph.module(name).precision for name in graph.hidden), default=1)
        self._backend = plasticity.changes.backend
        self.first_miss = math.inf
        self._bounds = self._wanted(learn=False)
        self._table = self._backend.zeros((len(self._bounds), 4), np.float64)
        self._backend.upload(self._table, np.array(list(self._bounds.values())))
        self._readings = self._backend.zeros((turns, 4), np.float64)  # the sizes, then the verdict

    def record(self, tape: Tape, outcome: Outcome) -> Array:
        """Measure, judge, and update. Gives the verdict."""
        backend, readings = (
            self._backend,
            self._readings[outcome.turn : outcome.turn + 1].reshape(-1),
        )
        sizes, verdict = readings[:3], readings[3:]
        miss = backend.scratch("miss", outcome.answer.shape)
        backend.mix(tape, miss, [(1.0, outcome.answer), (-1.0, outcome.target)])
        backend.sum_squares(tape, sizes[0:1], [(len(miss) ** -0.5, miss)])
        backend.sum_squares(tape, sizes[1:2], outcome.errors)
        changes = self._plasticity.changes.arrays.values()
        backend.sum_squares(tape, sizes[2:3], [(1.0, array) for array in changes])
        backend.judge(tape, verdict, sizes, self._table)
        self._plasticity.record(tape, verdict, outcome.turn)
        return verdict

    def arm(self, learn: bool) -> None:
        """Set the bounds for the next batch. Unless it is to `learn`, only overflow is an error."""
        if (wanted := self._wanted(learn)) != self._bounds:
            self._backend.upload(self._table, np.array(list(wanted.values())))
            self._bounds = wanted

    def check(self) -> float:
        """Raise if the batch diverged. Otherwise give the squared length of its errors."""
        readings = self._backend.download(self._readings, np.asarray).tolist()
        for *_, verdict in readings:
            if verdict and (symptom := list(self._bounds)[int(verdict) - 1]) != "only looking":
                raise DivergenceError(self._advice(symptom))
        miss, errors, _, verdict = readings[-1]
        if not verdict:
            if not self.updates:
                self.first_miss = miss
            self.updates += 1
        return float(errors)

    def _wanted(self, learn: bool) -> dict[str, _Bound]:
        """By symptom, with causes before their effects."""
        largest = float(np.finfo(self._backend.dtype).max)
        growth = BLOW_UP**2 * max(self.first_miss, 1.0) if learn else math.inf
        settled = _Bound(errors=1, most=largest)
        if not self._settles:
            settled = _Bound()
        elif learn and self._inference.rate * self._stiffest >= self._inference.rule.unstable_rate:
            settled = _Bound(most=-1)
        elif learn:  # the errors start as the miss, or as a difference of probabilities
            miss = 0 if self._loss.needs_probabilities else -BLOW_UP
            settled = _Bound(miss=miss, errors=1, most=BLOW_UP)
        return {
            "the outputs overflowed": _Bound(miss=1, most=largest),
            "the outputs grew a million times": _Bound(miss=1, most=growth),
            "the errors grow instead of settling": settled,
            # The optimiser squares each gradient, so the squares must fit as well.
            "the gradients overflowed": _Bound(errors=1, changes=1, most=largest),
            "only looking": _Bound(most=0 if learn else -1),
        }

    def _advice(self, symptom: str) -> str:
        suspects = [f"lr (now {self._plasticity.optimizer.lr:g})"] if self.updates else []
        if "settling" in symptom:
            stage, suspects = "inference", [f"rate (now {self._inference.rate:g})", *suspects]
        else:
            stage, suspects = "training", [*suspects, "the scale of the data or of the weights"]
        return (
            f"{stage} diverged at update {self.updates + 1}: {symptom}; "
            f"lower {', or '.join(suspects)}"
        )
