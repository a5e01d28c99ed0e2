"""Queries: clamp some modules or units, let the rest settle, and read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardware.counting.ledger import Ledger
from localpc.model.batches import checked_targets, checked_values
from localpc.model.divergence import DivergenceError
from localpc.training.counting import Counting
from neurons.checks import instance, number, whole
from neurons.plasticity import SGD
from neurons.weights import Weights
from schedules.compiler import Question, query_program
from schedules.constraints.state import ConstraintState
from schedules.executor import Executor
from schedules.inference import Inference
from schedules.losses import Loss
from schedules.program import Program, Slot

Values = Mapping[str, ArrayLike]
Arrays = dict[str, NDArray[Any]]
LAPS = (10, 8, 6, 4, 2)  # steps between two looks at the residual; even, so `alternating` holds
MOST_RISE = 10  # settling lowers the energy, so a rise of this many times is divergence


@dataclass(frozen=True)
class Answer:
    """`answer["input"]` is that module's settled state."""

    states: Mapping[str, NDArray[Any]] = field(repr=False)
    predictions: Mapping[str, NDArray[Any]] = field(repr=False)
    steps: int
    rate: float
    residual: float  # the largest force on a free unit in the last step
    converged: bool  # whether that is within the tolerance
    energy: float  # half the sum of the squared errors, for each sample
    ledger: Ledger | None = None

    def __getitem__(self, module: str) -> NDArray[Any]:
        return self.states[module]


class Querying:
    """Keeps the last question's executor, since questions tend to be asked again."""

    def __init__(self, constraint_state: ConstraintState, weights: Weights, loss: Loss) -> None:
        self._constraint_state, self._weights, self._loss = constraint_state, weights, loss
        self._graph = constraint_state.constraints.graph
        self._last: tuple[Any, Executor, dict[str, Slot]] | None = None

    def __call__(
        self,
        clamp: Values,
        initial: Values,
        inference: Inference,
        tolerance: float,
        count: bool,
        seed: int,
    ) -> Answer:
        number("tolerance", tolerance, at_least=0)
        most = whole("steps", inference.steps)
        clamps, starts = self._checked("clamp", clamp), self._checked("initial", initial)
        question, given = self._question(clamps, starts)
        lap = next((steps for steps in LAPS if most % steps == 0), most)
        key = question, replace(inference, steps=lap)
        if not self._last or self._last[0] != key:
            program, readings = self._program(*key)
            executor = Executor(
                self._graph, program, self._weights, constraint_state=self._constraint_state
            )
            self._last = key, executor, readings
        _, executor, readings = self._last
        executor.start(given, seed)
        moving = [
            n for n, slot in readings.items() if n not in question.clamped and slot.name == "state"
        ]
        steps, highest = lap, MOST_RISE * self._energy(executor, "first_error") + 1
        while True:
            residual, energy = self._residual(executor, moving, clamps), self._energy(executor)
            if not energy <= highest:
                raise DivergenceError(
                    f"the query diverged within {steps} steps; lower rate (now {inference.rate:g})"
                )
            if residual <= tolerance or steps == most:
                break
            executor.again(seed + steps)
            steps += lap
        ledger = None
        if count:
            (short, _), (long, _) = (
                self._program(replace(question, measured=False), replace(inference, steps=each))
                for each in (lap, steps)
            )
            counting = Counting(
                self._constraint_state, self._weights, long, (SGD(), None), lap=short
            )
            counting.run(given, seed)
            for done in range(lap, steps, lap):
                counting.again(seed + done)
            ledger = counting.ledger()
        states = {name: executor.read(slot) for name, slot in readings.items()}
        predictions = {n: executor.read(Slot(n, "prediction")) for n in self._graph.predicted}
        settling = steps, inference.rate, residual, residual <= tolerance, energy
        return Answer(states, predictions, *settling, ledger)

    def _program(self, question: Question, inference: Inference) -> tuple[Program, dict[str, Slot]]:
        program, readings = query_program(self._graph, inference, self._loss, question)
        return self._constraint_state.constraints.imposed_on(program), readings

    def _checked(self, what: str, values: Values) -> Arrays:
        instance(what, values, Mapping, 'name each module, as in {"input": x}')
        graph, dtype, checked = self._graph, self._weights.backend.dtype, {}
        for name, given in values.items():
            shape, array = graph.shapes[graph.module(name).name], np.asarray(given)
            if name == graph.output and array.ndim == 1 and array.dtype.kind != "f":
                array = checked_targets(array, len(array), shape, self._loss, dtype)
            checked[name] = checked_values(
                f"{what}[{name!r}]", array, shape, dtype, what == "clamp"
            )
        return checked

    def _question(self, clamps: Arrays, starts: Arrays) -> tuple[Question, dict[Slot, Any]]:
        graph, sizes = self._graph, {len(each) for each in (*clamps.values(), *starts.values())}
        if len(sizes) != 1:
            raise ValueError(
                f"clamp: its arrays and those of initial have {sorted(sizes) or 'no'} samples; "
                "give at least one array, and the same number of samples in each"
            )
        partly = frozenset(name for name, array in clamps.items() if np.isnan(array).any())
        clamped = frozenset(clamps.keys() - partly)
        if both := clamped & starts.keys():
            raise ValueError(f"initial: {min(both)} is clamped, so it has no start; leave it out")
        if graph.output in clamped:
            target = clamps[graph.output]
            checked_targets(target, len(target), graph.output_shape, self._loss, target.dtype)
        elif graph.output in partly and self._loss.needs_probabilities:
            raise ValueError("clamp: under loss 'ce' the outputs are tied; clamp all or none")
        given = {Slot(n, "clamp" if n in partly else "state"): array for n, array in clamps.items()}
        given |= {Slot(name, "initial"): array for name, array in starts.items()}
        return Question(clamped, partly, frozenset(starts)), given

    def _residual(self, executor: Executor, moving: list[str], clamps: Arrays) -> float:
        largest = [0.0]
        for name in moving:
            force = np.abs(executor.read(Slot(name, "residual")))
            largest.append((force[np.isnan(clamps[name])] if name in clamps else force).max())
        return float(np.max(largest))

    def _energy(self, executor: Executor, errors: str = "error") -> float:
        energy = 0.0
        for module in self._graph.modules:  # an input without errors reads as zeros
            error = executor.read(Slot(module.name, errors)).astype(np.float64)
            energy += float(np.vdot(error, error)) / (2 * len(error) * module.precision)
        return energy
