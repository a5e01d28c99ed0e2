"""The trainer: one batch at a time, infer and then learn."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardware.counting.ledger import Ledger
from localpc.batches import Inputs, checked_inputs, checked_targets, smallest_batch
from localpc.choices import choose_normalize, choose_optimizer, named
from localpc.costs.counting import Counting
from localpc.devices import choose_device
from localpc.divergence import BLOW_UP, Guard
from localpc.network import Network
from neurons.checks import instance, number, positive, whole
from neurons.plasticity import Normalize, Optimizer, Plasticity
from schedules.compiler import Inference, prediction_program, training_program
from schedules.executor import Executor, Learning
from schedules.losses import LOSSES, Loss
from schedules.rules import RULES, Rule
from schedules.shortcuts import chosen_shortcuts, shorten
from schedules.sweeps import SCHEDULES, Schedule

COMPILED = (
    *("net", "device", "precision", "inference", "loss", "normalize", "optimizer"),
    *("shortcuts", "program", "shortened"),
)


@dataclass(frozen=True)
class StepReport:
    """Of one batch, before its weight update."""

    loss: float
    energy: float  # half the sum of the settled errors' squares, for each sample
    outputs: NDArray[Any]
    ledger: Ledger | None = None  # if the step was counted


class Trainer:
    """Trains `net` in place. Settings that are left out take the rule's defaults.

    Names such as "meta" and "blocked" stand for objects such as `Meta()` and `Blocked()`.
    `normalize` is a scale, a `Normalize`, or None. `lr` replaces the optimiser's own.
    `precision` and `route` are for a GPU.
    """

    def __init__(
        self,
        net: Network,
        rule: str | Rule = "meta",
        schedule: str | Schedule | None = None,
        steps: int | None = None,
        rate: float | None = None,
        loss: str | Loss | None = None,
        device: str = "auto",
        *,
        normalize: float | str | Normalize | None = "default",
        optimizer: str | Optimizer | None = None,
        lr: float | None = None,
        shortcuts: bool | str | Collection[str] = True,
        precision: str = "strict",
        route: str = "fast",
    ) -> None:
        instance("net", net, Network, "make one with localpc.build or localpc.from_torch")
        self._device = choose_device(device, precision, route, net.dtype)
        self.net, self.device, self.precision = net, self._device.name, precision
        rule = named("rule", rule, RULES, Rule)
        defaults = rule.defaults
        schedule = defaults.schedule if schedule is None else schedule
        self.inference = Inference(
            rule,
            named("schedule", schedule, SCHEDULES, Schedule),
            whole("steps", defaults.steps if steps is None else steps, at_least=0),
            positive("rate", defaults.rate if rate is None else rate),
        ).on(net.graph)
        self.loss = named("loss", defaults.loss if loss is None else loss, LOSSES, Loss)
        if self.loss.needs_probabilities and len(net.graph.output_shape) != 1:
            raise ValueError(
                f"loss: 'ce' needs a flat output, not shape {net.graph.output_shape}; "
                "end the network with Flatten, or use loss 'mse'"
            )
        if self.loss.needs_probabilities and net.graph.output_shape == (1,):
            raise ValueError("loss: 'ce' needs an output for each class; use two, or loss 'mse'")
        self.normalize = choose_normalize(normalize, defaults.normalize)
        self.optimizer = choose_optimizer(optimizer, defaults.optimizer, lr=lr)
        self.shortcuts = chosen_shortcuts(shortcuts)
        self.program = training_program(net.graph, self.inference, self.loss)
        self.shortened = shorten(self.program, self.shortcuts)

        self._smallest_batch = smallest_batch(net.graph)
        with net.held_on(self._device) as weights:
            self._backend = weights.backend
            self._plasticity = Plasticity(net.graph, weights, self.optimizer, self.normalize)
            self._guard = Guard(self._plasticity, net.graph, self.inference, self.loss)
            learning = Learning(self._plasticity.changes, self._guard.record)
            self._executor = Executor(net.graph, self.shortened, weights, learning)
        self._countings: dict[bool, Counting] = {}  # for training and for predicting, once asked

    @property
    def computes_on(self) -> str:
        """The device, route and precision in use now, in words."""
        return self._backend.description + self._device.remark

    def gradients(self, x: Inputs, y: ArrayLike) -> list[NDArray[Any]]:
        """Batch means, ordered, shaped and signed as torch's `.grad`s. Changes nothing."""
        batch, changes = self._checked(x, y), self._plasticity.changes
        with self.net.held_on(self._device):
            self._run(*batch, learn=False)
            return [changes.read(key) for key in changes.learned]

    def step(
        self, x: Inputs, y: ArrayLike, lr_scale: float = 1.0, *, count: bool = False
    ) -> StepReport:
        """Infer, then learn at `lr_scale` times the learning rate. If it fails, nothing changes."""
        batch = self._checked(x, y)
        number("lr_scale", lr_scale, at_least=0, below=BLOW_UP)
        with self.net.held_on(self._device), self._normalized():
            ledger = self._count(*batch) if count else None
            self._plasticity.prepare(self._guard.updates + 1, lr_scale)
            report = self._run(*batch, learn=True)
        return replace(report, ledger=ledger) if ledger else report

    def count(self, x: Inputs, y: ArrayLike | None = None) -> Ledger:
        """The work of a step on this batch, or without `y` of predicting it. Changes nothing.

        It is that of the schedule that was asked for, whatever shortcuts `step` takes.
        """
        if y is None:
            return self._count(checked_inputs(x, self.net.graph, self.net.dtype), None)
        return self._count(*self._checked(x, y))

    def predict(self, x: Inputs) -> NDArray[Any]:
        """Outputs, before any softmax."""
        with self.net.held_on(self._device):
            return self.net.predict(x, self.inference)

    def state(self) -> dict[str, NDArray[Any]]:
        """Copies of all that later steps depend on, other than the network's own state."""
        with self.net.held_on(self._device):
            state = {
                f"memory{index}.{key}": array
                for index, memory in enumerate(self._plasticity.memory)
                for key, array in memory.read_all().items()
            }
        return state | {"progress": np.array([self._guard.updates, self._guard.first_miss], float)}

    def load_state(self, state: dict[str, NDArray[Any]]) -> None:
        """Carry on from the `state` of a trainer with the same settings."""
        instance("state", state, dict, "pass what Trainer.state gives")
        shapes = {key: array.shape for key, array in self.state().items()}
        for key in sorted(shapes.keys() | state.keys()):
            if key not in state or np.shape(state[key]) != shapes.get(key):
                raise ValueError(f"state: {key} does not fit this trainer's network and optimiser")
        with self.net.held_on(self._device):
            for index, memory in enumerate(self._plasticity.memory):
                memory.write({key: state[f"memory{index}.{key}"] for key in memory.arrays})
        updates, self._guard.first_miss = state["progress"].tolist()
        self._guard.updates = int(updates)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and name in COMPILED:
            raise AttributeError(f"{name}: it is compiled into this Trainer; make a new one")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a Trainer is tied to its network's memory; copy the network, and make another"
        )

    @contextmanager
    def _normalized(self) -> Iterator[None]:
        """Every update ends by normalising. The first step must begin so too, or be undone."""
        if self._guard.updates or not self.normalize:
            yield
            return
        untouched = self.net.state()
        try:
            self._plasticity.normalize()
            yield
        except BaseException:
            self.net.load_state(untouched)
            raise

    def _checked(self, x: Inputs, y: ArrayLike) -> tuple[Any, NDArray[Any]]:
        graph, dtype = self.net.graph, self.net.dtype
        inputs = checked_inputs(x, graph, dtype)
        if len(inputs) < self._smallest_batch:
            raise ValueError(
                "x: batch norm cannot learn from one value a channel; pass 2 or more samples"
            )
        return inputs, checked_targets(y, len(inputs), graph.output_shape, self.loss, dtype)

    def _count(self, inputs: Any, targets: NDArray[Any] | None) -> Ledger:
        graph, training = self.net.graph, targets is not None
        with self.net.held_on(self._device) as weights:
            if training not in self._countings:
                program = self.program if training else prediction_program(graph, self.inference)
                settings = self.inference, self.loss, self.optimizer, self.normalize
                self._countings[training] = Counting(graph, weights, program, settings)
            return self._countings[training](inputs, targets)

    def _run(self, inputs: Any, targets: NDArray[Any], learn: bool) -> StepReport:
        self._guard.arm(learn)
        outputs = self._executor.run(inputs, targets)
        errors = self._guard.check()
        with np.errstate(over="ignore", invalid="ignore"):
            return StepReport(self.loss.mean(outputs, targets), errors / 2, outputs)
