"""A schedule as the ticks of one sample. In a tick, a message crosses one projection."""

from typing import NamedTuple

from localpc.bridges.spiking.codes import MOST_TICKS, Code
from localpc.bridges.spiking.equations import DYNAMICS
from neurons.graph import Graph
from schedules.inference import Inference
from schedules.sweeps import Group


class Tick(NamedTuple):
    following: Group = ()  # the modules whose states take their predictions
    moving: Group = ()


class Timetable(NamedTuple):
    forward: list[Tick]
    inference: list[Tick]  # in which errors are formed

    @property
    def ticks(self) -> list[Tick]:
        return self.forward + self.inference


def timetable(graph: Graph, inference: Inference, code: Code) -> Timetable:
    depth = {graph.input: 0}
    for name in (*graph.hidden, graph.output):
        depth[name] = 1 + max(depth[projection.source] for projection in graph.incoming(name))
    # A module keeps silent until its inputs have reached it, since an earlier spike is wasted.
    forward = [
        Tick(following=tuple(name for name in graph.hidden if depth[name] <= tick))
        for tick in range(depth[graph.output] + 1 + code.patience)
    ]
    settling = [Tick()] * (1 + code.patience)
    pause = [Tick()] * (DYNAMICS[type(inference.rule)].ticks - 1)
    for step in range(inference.steps):
        for group in inference.schedule.phases(graph, step):
            settling += [Tick(moving=group), *pause]
    if (ticks := len(forward) + len(settling)) > MOST_TICKS:
        raise ValueError(
            f"steps: a sample would take {ticks:,} ticks, and a circuit allows {MOST_TICKS:,}; "
            "use fewer steps, or less patience"
        )
    return Timetable(forward, settling)
