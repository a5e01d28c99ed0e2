"""Disturbs one module as a program runs, and watches how far and how fast that spreads.

Where it may spread follows from the wiring and the schedule alone, never from the operations.
"""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurons.graph import Graph
from neurons.weights import Weights
from schedules.audit.report import Finding, Perturbation
from schedules.constraints.state import ConstraintState
from schedules.executor import Executor, Learning
from schedules.lasting import LastingValues
from schedules.program import Phase, Program, Slot

SAMPLES = 3
DISTURBANCE = 0.1

Seen = dict[str, bytes]  # a digest of all that each module set in one phase


def perturb(
    program: Program, constraint_state: ConstraintState, weights: Weights
) -> tuple[Perturbation, list[Finding]]:
    graph = constraint_state.constraints.graph
    bench, tally = _Bench(program, constraint_state, weights), Counter[str]()
    found: list[Finding] = []
    undisturbed = list(bench.watch())
    for module, start in _trials(program, graph):
        allowed = {module}
        for index, seen in enumerate(bench.watch(module, start)):
            if index < start:
                continue
            allowed = _spread(graph, program.phases[index], allowed)
            changed = {name for name in seen if seen[name] != undisturbed[index][name]}
            tally.update(shielded=len(seen.keys() - allowed), reached=len(changed - {module}))
            if breached := changed - allowed:
                detail = f"a change in {module} reached it sooner than the schedule can carry it"
                remedy = "use only the messages that the schedule sends"
                found += (Finding("none", "influence", n, detail, remedy) for n in sorted(breached))
            if breached or allowed >= graph.shapes.keys():
                tally.update(breaches=len(breached))
                break
        tally.update(trials=1)
    counts = (tally[name] for name in ("trials", "shielded", "reached", "breaches"))
    return Perturbation(*counts), list(dict.fromkeys(found))


def _trials(program: Program, graph: Graph) -> Iterator[tuple[str, int]]:
    """The labels from the start. Each module before the first step, the last, and learning."""
    if program.target:
        yield graph.output, 0
    steps = {p.step: i for i, p in reversed(list(enumerate(program.phases))) if p.moving}
    firsts = list(steps.values())
    for start in sorted({1, *firsts[:1], len(program.phases) - 1}):
        yield from ((module, start) for module in graph.shapes)


def _spread(graph: Graph, phase: Phase, before: set[str]) -> set[str]:
    """A moving module hears its targets' errors, and then those targets hear their sources."""

    def hearing(targets: set[str], senders: set[str]) -> set[str]:
        return senders | {p.target for p in graph.projections if p.source in senders} & targets

    everyone = set(graph.shapes)
    if phase.moving:
        links = [p for name in phase.moving for p in graph.outgoing(name)]
        heard = before | {p.source for p in links if p.target in before}
        return hearing({p.target for p in links}, heard)
    if phase.kind == "inference" and phase.step is None:  # each only compares its own values
        return before
    for _ in everyone if phase.kind == "forward" else [0]:
        before = hearing(everyone, before)
    return before


class _Bench:
    def __init__(
        self, program: Program, constraint_state: ConstraintState, weights: Weights
    ) -> None:
        self._program, self._graph = program, constraint_state.constraints.graph
        self._changes = Weights(self._graph, weights.backend)
        learning = Learning(self._changes, lambda tape, outcome: None)
        lasting = LastingValues(self._graph, weights.backend, program.kept)
        self._executor = Executor(
            self._graph,
            program,
            weights,
            learning,
            constraint_state=constraint_state,
            lasting=lasting,
        )
        rng = np.random.default_rng(0)
        self._x = rng.normal(size=(SAMPLES, *self._graph.input_shape))
        self._targets = rng.uniform(size=(SAMPLES, *self._graph.output_shape))
        # Units that are clamped cannot pass a disturbance on, so here none is.
        self._free = {
            slot: np.full((SAMPLES, *self._graph.shapes[slot.module]), np.nan)
            for slot in program.given
        }
        self._sets = [
            dict.fromkeys(slot for operation in phase.operations for slot in operation.writes)
            for phase in program.phases
        ]

    def watch(self, module: str = "", start: int = -1) -> Iterator[Seen]:
        """After each phase. `module` is disturbed just before the phase numbered `start`."""
        rng, held = np.random.default_rng(1), dict.fromkeys(self._program.clamped)

        def disturbed(values: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(values + DISTURBANCE * rng.normal(size=values.shape))

        targets = self._targets if start else disturbed(self._targets)
        self._executor.prepare(self._program.ends(self._x, targets) | self._free)
        for index, phase in enumerate(self._program.phases):
            self._executor.tape_of(phase)()
            digests: dict[str, Any] = {}
            for slot in self._sets[index]:
                for array in self._arrays(slot):
                    digests.setdefault(slot.module, blake2b()).update(array)
            yield {name: digest.digest() for name, digest in digests.items()}
            held |= self._sets[index]
            for slot in held if index + 1 == start else ():
                if slot.module == module and slot.name not in ("drive", "gradient"):
                    self._executor.write(slot, disturbed(self._executor.read(slot)))

    def _arrays(self, slot: Slot) -> list[NDArray[Any]]:
        if slot.name == "gradient":
            return [self._changes.read(key) for key in self._changes.learned_into(slot.module)]
        return [] if slot.name == "drive" else [self._executor.read(slot)]
