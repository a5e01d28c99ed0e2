"""All that follows the gradients: the guard, the optimiser and the constraints on weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localpc.model.divergence import Guard
from neurons.backend import Tape
from neurons.plasticity import Normalize, Optimizer, Plasticity
from neurons.pointwise import stream_of
from neurons.weights import Weights
from schedules.computing import ComputeRecorder
from schedules.constraints.state import ConstraintState
from schedules.executor import Learning, Outcome
from schedules.inference import Inference
from schedules.losses import Loss


class Updater:
    def __init__(
        self,
        weights: Weights,
        constraint_state: ConstraintState,
        settings: tuple[Inference, Loss, Optimizer, Normalize | None],
        turns: int,
        seed: int,
    ) -> None:
        inference, loss, optimizer, normalize = settings
        graph, self._backend = constraint_state.constraints.graph, weights.backend
        self._weights, self._constraint_state, self.turns, self._seed = (
            weights,
            constraint_state,
            turns,
            seed,
        )
        self._adjusts = bool(normalize or constraint_state.constraints.members)
        forward = Plasticity(graph, weights, optimizer, normalize, turns)
        self.changes, self._plasticities = forward.changes, [forward]
        self.guard = Guard(forward, graph, inference, loss, turns)
        self.learning = Learning(self.changes, self._record)
        self._stores = {f"memory{index}": each for index, each in enumerate(forward.memory)}
        self._stores |= {
            f"synapse_{name}": each for name, each in constraint_state.memories.items()
        }
        if constraint_state.feedback and constraint_state.constraints.feedback_learns:
            back = Plasticity(
                graph, constraint_state.feedback, optimizer, normalize, turns, self.changes
            )
            self._plasticities.append(back)
            self._stores |= {f"feedback_memory{i}": each for i, each in enumerate(back.memory)}
        self._draws = self._backend.zeros((1,), np.float64)
        self._copying: dict[str, tuple[Tape, Tape]] = {}

    @property
    def seed(self) -> int:
        """Of the next batch's random numbers. It follows from the count, so a resume repeats it."""
        return (stream_of(self._seed) << 22) ^ self.guard.updates

    def prepare(self, lr_scale: float) -> None:
        for plasticity in self._plasticities:
            plasticity.prepare(self.guard.updates + 1, lr_scale)
        if self._constraint_state.constraints.members:
            self._backend.upload(self._draws, np.array([self.seed], np.float64))

    @contextmanager
    def whole_step(self) -> Iterator[None]:
        """If the step fails, nothing changes. The guard sees to that where there is one update.

        Every update ends by normalising and constraining, so the first step must begin so too.
        """
        begins = self._adjusts and not self.guard.updates
        if not begins and self.turns == 1:
            yield
            return
        restore = self._saved("step")
        try:
            if begins:
                self._begin()
            yield
        except BaseException:
            restore()
            raise
        finally:
            if self.turns == 1:
                self._copying.clear()  # its memory is not needed again

    @contextmanager
    def rehearsal(self, lr_scale: float) -> Iterator[None]:
        """For a run that must change nothing. Updates that its later steps need are undone."""
        restore = self._saved("rehearsal") if self.turns > 1 else None
        try:
            self.prepare(lr_scale)
            self.guard.arm(learn=bool(restore))
            yield
            self.guard.check()
        finally:
            if restore:
                restore()

    def _saved(self, role: str) -> Callable[[], None]:
        """Copies all that an update changes, and gives the function that puts it back."""
        if role not in self._copying:
            self._copying[role] = save, load = self._backend.tape(), self._backend.tape()
            for store in (self._weights, *self._stores.values()):
                for array in store.arrays.values():
                    copy = self._backend.zeros(array.shape)
                    self._backend.mix(save, copy, [(1.0, array)])
                    self._backend.mix(load, array, [(1.0, copy)])
        (save, load), progress = self._copying[role], (self.guard.updates, self.guard.first_miss)
        save()

        def restore() -> None:
            load()
            self.guard.updates, self.guard.first_miss = progress

        return restore

    def state(self) -> dict[str, NDArray[Any]]:
        state = {
            f"{name}.{key}": array
            for name, store in self._stores.items()
            for key, array in store.read_all().items()
        }
        return state | {"progress": np.array([self.guard.updates, self.guard.first_miss], float)}

    def load_state(self, state: dict[str, NDArray[Any]]) -> None:
        shapes = {key: array.shape for key, array in self.state().items()}
        for key in sorted(shapes.keys() | state.keys()):
            if key not in state or np.shape(state[key]) != shapes.get(key):
                raise ValueError(f"state: {key} does not fit this trainer's network and optimiser")
        for name, store in self._stores.items():
            store.write({key: state[f"{name}.{key}"] for key in store.arrays})
        updates, self.guard.first_miss = state["progress"].tolist()
        self.guard.updates = int(updates)

    def _begin(self) -> None:
        for plasticity in self._plasticities:
            plasticity.normalize()
        if self._constraint_state.constraints.members:
            tape = self._backend.tape()
            self._backend.upload(self._draws, np.array([stream_of(self._seed)], np.float64))
            self._constraint_state.record(
                tape, ComputeRecorder(self._backend, self._draws), first=True
            )
            tape()

    def _record(self, tape: Tape, outcome: Outcome) -> None:
        verdict = self.guard.record(tape, outcome)
        for plasticity in self._plasticities[1:]:
            plasticity.record(tape, verdict, outcome.turn)
        if not outcome.turn:
            self._recorder = ComputeRecorder(self._backend, self._draws)
        self._constraint_state.record(tape, self._recorder, first=False, verdict=verdict)
