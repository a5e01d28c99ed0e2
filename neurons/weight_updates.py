"""Records how gradients change the weights: the optimiser, the normalisation and running means."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neurons.backend import Array, Tape
from neurons.evaluation import record_expression
from neurons.expressions import Argument, Expression, simplified
from neurons.graph import Graph
from neurons.plasticity import Normalize, Optimizer
from neurons.pointwise import Pointwise
from neurons.weights import STATISTICS, UNLEARNED, Weights


class UpdateFormulas(NamedTuple):
    """An optimiser's own `update`, written out."""

    stored: tuple[Argument, ...]  # the weight, and then its memory
    gradient: Argument
    scalars: tuple[Argument, ...]
    results: tuple[Expression, ...]  # a new value for each of `stored`

    @classmethod
    def of(cls, optimizer: Optimizer) -> "UpdateFormulas":
        weight, gradient = Argument("weight"), Argument("gradient")
        memory = tuple(Argument(f"memory {index}") for index in range(optimizer.memory))
        count = len(optimizer.scalars(optimizer.lr, 1))
        scalars = tuple(Argument(f"scalar {index}") for index in range(count))
        results = optimizer.update(weight, gradient, memory, scalars)
        results = [results] if isinstance(results, Expression) else results
        if len(results) != 1 + len(memory):
            raise ValueError(
                f"optimizer: {type(optimizer).__name__}.update gives {len(results)} values, and "
                f"its memory is {len(memory)}; give the weight, and then each number of the memory"
            )
        return cls((weight, *memory), gradient, scalars, tuple(map(simplified, results)))


class WeightUpdates:
    """Applies `changes` to `weights`, apart from the arrays that the graph has frozen."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        changes: Weights,
        optimizer: Optimizer,
        normalize: Normalize | None,
        projection_lr: Mapping[str, float],
        updates_per_batch: int,
    ) -> None:
        self._backend = backend = weights.backend
        self._weights, self._changes, self._optimizer = weights, changes, optimizer
        self._formulas = None if optimizer.tuned_kernel else UpdateFormulas.of(optimizer)
        self._updates_per_batch = updates_per_batch
        self.memory = [weights.blank(weights.arrays) for _ in range(optimizer.memory)]

        self._rates: dict[str, float] = {}  # of each array that learns
        self._running: dict[str, Array] = {}  # the scalars of each running statistic
        for owner in (name for name in graph.owners() if name not in graph.frozen):
            for placed in graph.layers_of(owner):
                for role in (r for r in placed.arrays if placed.key(r) in weights.arrays):
                    if role in STATISTICS:
                        self._running[placed.key(role)] = self._mean(placed.layer.running_share)
                    elif role not in UNLEARNED:
                        self._rates[placed.key(role)] = projection_lr.get(owner, optimizer.lr)
        for lr in projection_lr.values():
            replace(optimizer, lr=lr)  # which checks it against the decay
        table = updates_per_batch, len(optimizer.scalars(optimizer.lr, 1))
        self._scalars = {lr: backend.zeros(table) for lr in self._rates.values()}
        self._limits = {
            key: normalize.limit(fans)
            for key, fans in weights.fans.items()
            if normalize and key in self._rates
        }

    def normalize(self) -> None:
        tape = self._backend.tape()
        for key, limit in self._limits.items():
            self._backend.rescale(tape, self._weights.arrays[key], limit)
        tape()

    def prepare(self, batches_done: int, lr_scale: float) -> None:
        """Set the optimiser's scalars for each update of the next batch."""
        first = batches_done * self._updates_per_batch + 1
        steps = range(first, first + self._updates_per_batch)
        for lr, table in self._scalars.items():
            rows = [self._optimizer.scalars(lr * lr_scale, step) for step in steps]
            self._backend.upload(table, np.array(rows))

    def record(self, tape: Tape, verdict: Array, update: int) -> None:
        """One of a batch's updates, from 0. It takes place only if verdict[0] is 0."""
        backend, arrays, changes = self._backend, self._weights.arrays, self._changes.arrays
        for key, lr in self._rates.items():
            scalars = self._scalars[lr][update : update + 1].reshape(-1)
            memory, limit = [each.arrays[key] for each in self.memory], self._limits.get(key)
            if kernel := self._optimizer.tuned_kernel:
                backend.update(
                    tape, kernel, arrays[key], changes[key], memory, scalars, limit, verdict
                )
            else:
                self._record_formulas(tape, [arrays[key], *memory], changes[key], scalars, verdict)
                if limit:
                    backend.rescale(tape, arrays[key], limit, verdict)
        if update + 1 == self._updates_per_batch:  # a batch's statistics count once
            for key, scalars in self._running.items():
                backend.update(tape, "sgd", arrays[key], changes[key], [], scalars, None, verdict)

    def _mean(self, share: float) -> Array:
        """A running mean, w += share * (g - w), is SGD with lr -share and decay -1."""
        scalars = self._backend.zeros((3,))
        self._backend.upload(scalars, np.array([-share, -1, 0]))
        return scalars

    def _record_formulas(
        self, tape: Tape, stored: list[Array], gradient: Array, scalars: Array, verdict: Array
    ) -> None:
        backend, formulas = self._backend, self._formulas
        assert formulas
        arrays = dict(zip(formulas.stored, stored, strict=True)) | {formulas.gradient: gradient}
        for index, scalar in enumerate(formulas.scalars):
            arrays[scalar] = backend.scratch(f"optimiser's {scalar}", gradient.shape)
            backend.repeat(tape, arrays[scalar], scalars[index : index + 1])
        # Every formula reads the old values, so none is stored until all are worked out.
        drafts = [backend.scratch(f"new {name}", gradient.shape) for name in formulas.stored]
        for draft, result in zip(drafts, formulas.results, strict=True):
            record_expression(backend, tape, draft, result, arrays.__getitem__)
        for array, draft in zip(stored, drafts, strict=True):
            backend.apply(tape, array, Pointwise("copy", (draft,)), verdict)
