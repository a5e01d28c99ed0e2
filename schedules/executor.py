"""Runs a program on a back end: an array for each slot, and a tape for each batch size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurons.backend import Array, Backend, DeviceBatch, Piece, Setting, Tape, Terms
from neurons.dendrites import Backward, Dendrites
from neurons.graph import Graph
from neurons.layout import public_batch, stored_batch, stored_shape
from neurons.weights import Weights
from schedules.computing import ComputeRecorder
from schedules.constraints.channels import Channels
from schedules.constraints.state import ConstraintState
from schedules.planning import BackwardJob, Entry, plan
from schedules.program import (
    Apply,
    Compute,
    Operation,
    Phase,
    Predict,
    Program,
    Slot,
    Update,
    prediction_of,
)

MOST_TAPES = 4


class Outcome(NamedTuple):
    """Where a training batch leaves its results."""

    answer: Array
    target: Array
    errors: Terms  # those that drove learning, scaled so that their squares add to a batch mean
    turn: int = 0  # how many updates of this batch came before


class Learning(NamedTuple):
    changes: Weights  # where the gradients go
    finish: Callable[[Tape, Outcome], object]  # records an update


class Probe(ABC):
    """Adds measurements to a tape while a program is recorded on it, one operation at a time."""

    backend: Backend  # the program runs on this one

    def begin(self, turn: int) -> None:  # noqa: B027 - optional
        """Before the operations that lead to each of a batch's updates."""

    @abstractmethod
    def before(self, phase: str, operation: Operation) -> None: ...

    @abstractmethod
    def tap(self, tape: Tape, layer: str, piece: Piece, x: Array, dy: Array | None) -> None:
        """During an operation: see `Tap`."""

    @abstractmethod
    def after(self, tape: Tape, array: Callable[[Slot], Array]) -> None: ...


class Executor:
    def __init__(
        self,
        graph: Graph,
        program: Program,
        weights: Weights,
        learning: Learning | None = None,
        probe: Probe | None = None,
        constraint_state: ConstraintState | None = None,
        direct: bool = False,
    ) -> None:
        """`direct` asks for the back end's plain products: see `Backend.direct`."""
        self._graph, self._program, self._backend = graph, program, (probe or weights).backend
        self._weights, self._learning, self._probe = weights, learning, probe
        self._constraint_state = (
            constraint_state if constraint_state and constraint_state.acts_at_synapses else None
        )
        # A constraint_state's stages must not share transformed weights, or blur exact zeros.
        if direct or self._constraint_state:
            self._backend = self._backend.direct()
        self._plan = plan(program.phases, program.clamped, merge=probe is None)
        self._lap: list[Entry] | None = None
        self._seed = self._backend.zeros((1,), np.float64)
        self._is_random = bool(self._constraint_state) or any(
            isinstance(operation, Apply) and operation.is_random
            for operation in program.operations()
        )
        self._allocate(0)

    @property
    def backend(self) -> Backend:
        return self._backend

    def run(
        self, x: NDArray[Any] | DeviceBatch, targets: NDArray[Any] | None = None, seed: int = 0
    ) -> NDArray[Any]:
        """Run one checked batch, and return a copy of the answer."""
        self.start(self._program.ends(x, targets), seed)
        return self.read(self._program.answer)

    def start(self, clamped: Mapping[Slot, Any], seed: int = 0) -> None:
        """Run the program on these values."""
        try:
            self._load(clamped, seed)
            self._tape(self._plan, again=False)()
            return
        except MemoryError as error:
            cause = str(error)
        # Outside the handler, whose traceback would keep the half-made arrays alive.
        self._allocate(0)
        self._backend.release_scratch()
        raise MemoryError(
            f"batch_size: a batch of {self._batch:,} does not fit in memory ({cause}); "
            "use a smaller batch size, or a smaller model"
        )

    def again(self, seed: int) -> None:
        """Carry on from the last run, through the program's steps once more."""
        self._reseed(seed)
        steps = (phase for phase in self._program.phases if phase.step is not None)
        if self._lap is None:
            self._lap = plan(steps, self._slots(), merge=self._probe is None)
        self._tape(self._lap, again=True)()

    def prepare(self, x: NDArray[Any], targets: NDArray[Any] | None, seed: int = 0) -> None:
        """Take a batch and run nothing, so that the program can be played in parts."""
        self._load(self._program.ends(x, targets), seed)
        self._begin()

    def tape_of(self, part: Phase, update: int | None = None) -> Tape:
        """Values can be read and written between such tapes, which may be played in any order.

        Given the number of one of the batch's updates, from 0, the tape ends by making it.
        """
        tape = self._backend.tape()
        known = {slot for operation in part.operations for slot in operation.reads}
        self._record(tape, plan([part], known, merge=False), update is not None, update or 0)
        return tape

    def read(self, slot: Slot) -> NDArray[Any]:
        return self._backend.download(self._array(slot), public_batch)

    def write(self, slot: Slot, values: NDArray[Any] | DeviceBatch) -> None:
        if isinstance(values, DeviceBatch):
            values.write(self._array(slot))
        else:
            self._backend.upload(self._array(slot), stored_batch(values))

    def _slots(self) -> set[Slot]:
        written = (slot for operation in self._program.operations() for slot in operation.writes)
        return {*self._program.clamped, *written}

    def _load(self, clamped: Mapping[Slot, Any], seed: int) -> None:
        self._batch = len(next(iter(clamped.values())))
        if self._batch > self._capacity:
            self._allocate(self._batch)
        for slot, values in clamped.items():
            self.write(slot, values)
        self._reseed(seed)

    def _reseed(self, seed: int) -> None:
        if self._is_random:
            self._backend.upload(self._seed, np.array([seed], np.float64))

    def _begin(self) -> None:
        """Before the program's first operation is recorded."""
        self._recorder = ComputeRecorder(self._backend, self._seed)
        if self._channels:
            self._channels.begin(self._recorder)

    def _tape(self, entries: list[Entry], again: bool) -> Tape:
        # Taken out and put back, so that the first tape is the one unused for longest.
        key = self._batch, again
        if (tape := self._tapes.pop(key, None)) is None:
            tape = self._backend.tape()
            if not again:
                self._begin()
            self._record(tape, entries, self._program.learns)
        self._tapes[key] = tape
        if len(self._tapes) > MOST_TAPES:
            del self._tapes[next(iter(self._tapes))]
        return tape

    def _allocate(self, capacity: int) -> None:
        self._capacity = capacity
        self._tapes: dict[tuple[int, bool], Tape] = {}
        self._arrays: dict[Slot, Array] = {}
        self._dendrites: dict[str, Dendrites] = {}
        self._channels = self._constraint_state and Channels(self._constraint_state, self._backend)

    def _array(self, slot: Slot) -> Array:
        if slot not in self._arrays:
            shape = stored_shape(self._graph.shapes[self._graph.module(slot.module).name])
            self._arrays[slot] = self._backend.zeros((self._capacity, *shape))
        return self._arrays[slot][: self._batch]

    def _dendrites_of(self, module: str) -> Dendrites:
        if module not in self._dendrites:
            changes = self._learning.changes.arrays if self._learning else None
            tap = self._probe.tap if self._probe else None
            wrap = self._channels.wrap if self._channels else None
            setting = Setting(self._capacity, self._weights.arrays, changes, tap, wrap)
            self._dendrites[module] = Dendrites(self._backend, self._graph, module, setting)
        return self._dendrites[module]

    def _record(self, tape: Tape, entries: list[Entry], updates: bool, turn: int = 0) -> None:
        array = self._array
        taught: dict[str, tuple[float, Array]] = {}
        if self._probe:
            self._probe.begin(turn)
        for kind, operation, job in entries:
            if isinstance(job, Update):
                if updates:
                    self._update(tape, taught, turn)
                turn, taught = turn + 1, {}
                if self._probe:
                    self._probe.begin(turn)
                continue
            if self._probe:
                self._probe.before(kind, operation)
            match job:
                case Predict(module, inputs, held):
                    fresh = {name: array(slot) for name, slot in inputs}
                    prediction, track = array(prediction_of(module)), kind == "forward"
                    self._dendrites_of(module).predict(tape, fresh, held, prediction, track)
                case BackwardJob(error, messages, learn):
                    work = Backward(array(error), {slot.via: array(slot) for slot in messages})
                    if learn:
                        work.presynaptic = {name: array(slot) for name, slot in learn.inputs}
                        work.gain = -learn.gain / self._batch
                        weight = self._batch * self._graph.module(error.module).precision
                        size = learn.gain / self._program.gain / weight**0.5
                        taught[error.module] = size, work.error
                    prediction = array(prediction_of(error.module))
                    self._dendrites_of(error.module).backward(tape, prediction, work)
                case Compute():
                    self._recorder.record(tape, job, array)
            if self._probe:
                self._probe.after(tape, array)
        if updates:
            self._update(tape, taught, turn)

    def _update(self, tape: Tape, taught: dict[str, tuple[float, Array]], turn: int) -> None:
        if not (self._learning and self._program.miss):
            return
        changes = self._learning.changes
        for module in self._graph.predicted:
            for key in () if module in taught else changes.learned_into(module):
                self._backend.mix(tape, changes.arrays[key], [])  # no error reached it this time
        guess, truth = map(self._array, self._program.miss)
        self._learning.finish(tape, Outcome(guess, truth, list(taught.values()), turn))
