"""Which modules inference leaves with nothing to learn from."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from localpc.dynamics.probes import record
from localpc.dynamics.stepping import Stepper
from localpc.dynamics.trace import Trace
from neurons.graph import Graph
from neurons.plasticity import AdamW, Optimizer
from schedules.sweeps import Schedule

FAINT = 1e-4  # of the strongest module's gradient, for an optimiser that does not rescale them
FITTED = 1e-3  # an output error this small leaves every module little to learn, rightly


@dataclass(frozen=True)
class Starved:
    module: str
    cause: str  # "unreached", "rounding", "silent", "eps" or "faint"


def arrivals(graph: Graph, schedule: Schedule) -> dict[str, int]:
    """The step, from 1, in which feedback from the output's error first moves each module."""
    reached, step = {graph.output: 0}, 0
    patience = max(len(graph.modules), 16)  # a schedule of the user's own may rest for some steps
    while len(reached) <= len(graph.hidden) and step <= max(reached.values()) + patience:
        for group in schedule.phases(graph, step):
            heard = [n for n in group if any(p.target in reached for p in graph.outgoing(n))]
            reached = dict.fromkeys(heard, step + 1) | reached
        step += 1
    return reached


def starved(stepper: Stepper, trace: Trace, optimizer: Optimizer) -> list[Starved]:
    """By a trace that `stepper` made from its start."""
    if trace.diverged or trace.errors[0, -1] < FITTED**2:
        return []
    return _starved_at_last(stepper, trace, optimizer)


def _starved_at_last(stepper: Stepper, trace: Trace, optimizer: Optimizer) -> list[Starved]:
    graph, net = stepper.subject.graph, stepper.subject.net

    def size(name: str, module: str) -> float:
        return sqrt(trace.of(name, module)[-1])

    reached = arrivals(graph, stepper.subject.inference.schedule)
    rounding = 0.0 if stepper.keeps_errors else float(np.finfo(net.dtype).eps)
    strongest = sqrt(trace.updates[-1].max())

    def cause(module: str) -> str | None:
        error, gradient = size("errors", module), size("updates", module)
        if not error and reached.get(module, np.inf) > trace.steps[-1]:
            return "unreached"
        if error < rounding * size("states", module):
            return "rounding"
        if not gradient:
            return "silent"
        if isinstance(optimizer, AdamW):
            return "eps" if gradient < optimizer.eps else None
        return "faint" if gradient < FAINT * strongest else None

    causes = {name: cause(name) for name in trace.columns("errors") if _learns(graph, name)}
    return [Starved(module, why) for module, why in causes.items() if why]


def steps_to_feed(stepper: Stepper, optimizer: Optimizer, most: int) -> int | None:
    """Runs on, a quarter further each time, until no module is starved."""
    while (steps := stepper.taken + stepper.taken // 4 + 1) <= most:
        trace = record(stepper, [steps])
        if trace.diverged:
            return None
        if not _starved_at_last(stepper, trace, optimizer):
            return steps
    return None


def _learns(graph: Graph, module: str) -> bool:
    layers = (placed for p in graph.incoming(module) for placed in graph.layers_of(p.name))
    return any("weight" in placed.arrays for placed in layers)
