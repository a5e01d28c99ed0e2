"""Runs a trainer's plain program one step at a time, on arrays that can be read and written.

The rest of this package reaches the engine only through this file.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from localpc.batches import Inputs, checked_inputs, checked_targets, smallest_batch
from localpc.network import Network
from localpc.trainer import Trainer
from neurons.backend import Array, Backend, DeviceBatch, Piece, Tape
from neurons.checks import instance
from neurons.graph import Graph
from neurons.layout import public_batch, stored_shape
from neurons.plasticity import SGD, Plasticity
from neurons.weights import Weights
from schedules.compiler import Inference, training_program
from schedules.executor import Executor, Learning, Probe
from schedules.losses import Loss
from schedules.program import ZERO, FeedBack, Learn, Mix, Operation, Phase, Predict, Slot
from schedules.site import Site
from schedules.sweeps import Wave

Operations: TypeAlias = tuple[Operation, ...]


@dataclass(frozen=True)
class Subject:
    """One batch, and a private copy of the weights that a trainer's next step would use."""

    net: Network
    inference: Inference
    loss: Loss
    x: NDArray[Any]
    targets: NDArray[Any]
    gradients: Weights

    @classmethod
    def of(cls, trainer: Trainer, x: Inputs, y: ArrayLike) -> "Subject":
        """On the trainer's device and in its type."""
        instance("trainer", trainer, Trainer, "pass localpc.Trainer(net)")
        graph = trainer.net.graph
        net = trainer.net.copy().to(trainer.device)
        inputs = checked_inputs(_on_host(x, trainer), graph, net.dtype)
        if len(inputs) < smallest_batch(graph):
            raise ValueError("x: batch norm needs 2 or more samples; pass more")
        targets = checked_targets(y, len(inputs), graph.output_shape, trainer.loss, net.dtype)
        plasticity = Plasticity(graph, net.weights, SGD(), trainer.normalize)
        plasticity.normalize()
        return cls(net, trainer.inference, trainer.loss, inputs, targets, plasticity.changes)

    @property
    def graph(self) -> Graph:
        return self.net.graph

    @property
    def settles(self) -> bool:
        """Whether there is any inference whose rate matters."""
        return bool(self.graph.hidden) and not isinstance(self.inference.schedule, Wave)

    def exact(self) -> "Subject":
        """In float64, on the CPU."""
        net = Network(self.graph, "float64")
        net.load_state(self.net.state())
        x, targets = self.x.astype(net.dtype), self.targets.astype(net.dtype)
        gradients = Weights(self.graph, net.weights.backend)
        return replace(self, net=net, x=x, targets=targets, gradients=gradients)

    def but(self, **settings: Any) -> "Subject":
        """With another rule, schedule, number of steps or rate."""
        return replace(self, inference=replace(self.inference, **settings).on(self.graph))

    def one_cycle(self) -> "Subject":
        """With as few steps as the schedule takes to repeat itself."""
        schedule, steps = self.inference.schedule, max(self.inference.steps, 4)
        plans = [schedule.phases(self.graph, step) for step in range(steps)]
        return self.but(steps=next(n for n in count(1) if plans[n:] == plans[:-n]))

    def first(self, samples: int) -> "Subject":
        return replace(self, x=self.x[:samples], targets=self.targets[:samples])


def _on_host(x: Inputs, trainer: Trainer) -> ArrayLike:
    if not isinstance(x, DeviceBatch):
        return x
    backend = trainer.net.to(trainer.device).weights.backend
    x.write(array := backend.zeros((len(x), *stored_shape(x.shape[1:]))))
    return backend.download(array, public_batch)


class Stepper:
    """Starts where the subject's inference starts. Past its last step, the steps repeat.

    If `centred`, each error is measured from its value at the start. The start is then an
    equilibrium, and steps show only what becomes of a disturbance.
    """

    def __init__(self, subject: Subject, centred: bool = False) -> None:
        self.subject, graph = subject, subject.graph
        self.sites = {module.name: Site(graph, module.name) for module in graph.modules}
        self._rule = subject.inference.rule
        self._offsets = {
            site.error: site.memory("probe offset")
            for name, site in self.sites.items()
            if centred and (name == graph.output or not self.keeps_errors)
        }
        program = training_program(graph, subject.inference, subject.loss)
        forward, compare, *settling, learning = program.rewritten(self._centre).phases
        steps: list[list[Operation]] = [[] for _ in range(subject.inference.steps)]
        for phase in settling:
            steps[phase.step or 0] += phase.operations
        self._steps = [tuple(step) for step in steps]

        blank = [*(self.sites[name].error for name in graph.hidden), *self._offsets.values()]
        start = (*(slot.set(ZERO) for slot in blank), *forward.operations, *compare.operations)
        predictions = dict.fromkeys(op for op in chain(*steps) if isinstance(op, Predict))
        self._refresh = (*predictions, *compare.operations)
        set_before = {slot for op in chain(start, *steps[:1]) for slot in op.writes}
        measuring = self._listen(), _undone(learning.operations, set_before)
        parts = [start, self._refresh, *(() if centred else tuple(part) for part in measuring)]
        places: dict[Operations, int] = {}  # equal steps share a tape
        self._places = [places.setdefault(step, len(parts) + len(places)) for step in self._steps]
        parts += places

        self._reel = _Reel(subject.net.weights.backend.direct(), parts)
        phases = tuple(Phase("inference", part) for part in parts)
        weights, learns = subject.net.weights, Learning(subject.gradients, lambda *_: None)
        self._executor = Executor(
            graph, replace(program, phases=phases), weights, learns, self._reel
        )
        self._executor.run(subject.x, subject.targets)
        self._start, self._again, self._residuals, self._learn = self._reel.tapes[:4]
        self.taken = 0
        for error, offset in self._offsets.items():
            if error.module != graph.input:
                self.write(offset, self.read(error))
        if centred:
            self.refresh()

    @property
    def keeps_errors(self) -> bool:
        """Whether the rule moves errors, so that a state is only its prediction plus its error."""
        site = self.sites[self.subject.graph.output]
        return self._rule.moving(site) == site.error

    @property
    def frozen(self) -> bool:
        """Whether predictions stay as they started."""
        return not any(isinstance(operation, Predict) for operation in self._refresh)

    def carried(self) -> list[Slot]:
        """What the steps change, and a refresh cannot work out from the rest."""
        written: set[Slot] = set()
        needed: dict[Slot, None] = {}
        for operation in chain(self._refresh, *self._steps):
            needed |= dict.fromkeys(slot for slot in operation.reads if slot not in written)
            written.update(operation.writes)
        sent = {slot for op in self._refresh if isinstance(op, Predict) for slot in op.writes}
        return [slot for slot in needed if slot in written - sent]

    def step(self) -> None:
        self._reel.tapes[self._places[self.taken % len(self._places)]]()
        self.taken += 1

    def refresh(self) -> None:
        """Bring predictions and errors up to date with what was written."""
        self._again()

    def read(self, slot: Slot) -> NDArray[Any]:
        """In the kernels' layout."""
        return self._reel.backend.download(self._reel.array(slot), np.asarray)

    def write(self, slot: Slot, values: NDArray[Any]) -> None:
        self._reel.backend.upload(self._reel.array(slot), values)

    def state(self, module: str) -> NDArray[Any]:
        site = self.sites[module]
        if module in self.subject.graph.hidden and self.keeps_errors:
            total: NDArray[Any] = self.read(site.prediction) + self.read(site.error)
            return total
        return self.read(site.state)

    def set_states(self, states: dict[str, NDArray[Any]]) -> None:
        for name, values in states.items():
            site = self.sites[name]
            offset = self.read(site.prediction) if self.keeps_errors else 0
            self.write(self._rule.moving(site), values - offset)
        self.refresh()

    def residuals(self) -> list[NDArray[Any]]:
        """Error less feedback, for each hidden module. All are zero at an equilibrium."""
        self._residuals()
        return [self.read(Slot(name, "probe residual")) for name in self.subject.graph.hidden]

    def gradients(self) -> Weights:
        """Those that learning would take if inference ended now."""
        self._learn()
        return self.subject.gradients

    def _centre(self, operation: Operation) -> Iterator[Operation]:
        if isinstance(operation, Mix) and operation.out in self._offsets:
            operation = replace(
                operation, terms=(*operation.terms, (-1.0, self._offsets[operation.out]))
            )
        yield operation

    def _listen(self) -> Iterator[Operation]:
        for name in self.subject.graph.hidden:
            site = self.sites[name]
            residual, feedback = site.memory("probe residual"), ZERO
            for projection, message in site.messages.items():
                heard = replace(message, name="probe feedback")
                yield FeedBack(self.sites[projection.target].error, heard)
                feedback += heard
            yield residual.set(site.error - feedback)


def _undone(operations: Operations, in_use: set[Slot]) -> Iterator[Operation]:
    """The operations, and then whatever restores the values that inference still needs."""
    touched = (op.writes for op in operations if not isinstance(op, Learn))
    kept = {s: replace(s, name=f"probe {s.name}") for s in chain(*touched) if s in in_use}
    yield from (copy.set(slot) for slot, copy in kept.items())
    yield from operations
    yield from (slot.set(copy) for slot, copy in kept.items())


class _Reel(Probe):
    """Stands in for the executor's one tape, and records each part of the program on its own.

    Running it plays only the first part.
    """

    array: Callable[[Slot], Array]

    def __init__(self, backend: Backend, parts: Sequence[Operations]) -> None:
        self.backend, self.tapes = backend, [backend.tape() for _ in parts]
        self._turns: Iterator[Tape] = iter(_tape_of_each(self.tapes, parts))
        self._current = self.tapes[0]
        backend.tape = lambda: self  # type: ignore[method-assign]

    def before(self, phase: str, operation: Operation) -> None:
        self._current = next(self._turns)

    def tap(self, tape: Tape, layer: str, piece: Piece, x: Array, dy: Array | None) -> None: ...

    def after(self, tape: Tape, array: Callable[[Slot], Array]) -> None:
        self.array = array

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current, name)

    def __call__(self) -> None:
        self.tapes[0]()


def _tape_of_each(tapes: Iterable[Tape], parts: Sequence[Operations]) -> list[Tape]:
    return [tape for tape, part in zip(tapes, parts, strict=True) for _ in part]
