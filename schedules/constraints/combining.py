"""Several constraints as one: the operations that they put at each place in a graph."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

from neurons.checks import instance
from neurons.graph import Graph, Placed
from schedules.constraints.base import Channel, Constraint, Synapses
from schedules.inference import Inference
from schedules.program import Compute, Operation, Program
from schedules.rules import Meta
from schedules.site import Site

ENDS: Any = tuple(product(("activity", "errors"), ("sender", "receiver"), (True, False)))


class Constraints:
    def __init__(self, graph: Graph, constraints: Iterable[Constraint]) -> None:
        given = [constraints] if isinstance(constraints, Constraint) else list(constraints)
        for each in given:
            instance("constraints", each, Constraint, "pass objects such as localpc.Noise(0.1)")
        self.graph, self.members = graph, tuple(sorted(given, key=lambda each: each.order))
        self.synapses: dict[str, Placed] = {
            p.name: placed for p in graph.projections if (placed := graph.synapses_of(p))
        }
        self.feedback_learns = any(each.feedback_learns for each in given)
        self.error_populations = max((each.error_populations for each in given), default=1)
        self.largest_batch = min(filter(None, (each.largest_batch for each in given)), default=None)
        bits: int | None = None
        self.message_bits = reduce(lambda bits, each: each.message_bits(bits), self.members, bits)
        self.change_messages = any(map(self.at_channel, self.channels()))

    def check(self, inference: Inference) -> None:
        for each in self.members:
            each.check(self.graph, inference)
        if not self.change_messages:
            return
        if bare := [p.name for p in self.graph.projections if p.name not in self.synapses]:
            raise ValueError(
                f"constraints: messages are constrained at synapses, and {bare[0]} has none; "
                "give it a Dense or a Conv, or leave the messages as they are"
            )
        if isinstance(inference.rule, Meta) and inference.rule.learn_from == "relaxed":
            raise ValueError(
                "learn_from: a synapse learns from the message that reached it, and the relaxed "
                "state is never sent; use 'frozen', or leave the messages as they are"
            )

    def allowed(self, shortcuts: tuple[str, ...]) -> tuple[str, ...]:
        """Shortcuts take a message to be a fixed linear function of what was sent."""
        return () if self.change_messages else shortcuts

    def channels(self) -> Iterator[Channel]:
        return (Channel(name, *end) for name in self.synapses for end in ENDS)

    def at_channel(self, channel: Channel, work_only: bool = False) -> list[Compute]:
        members = [each for each in self.members if not (work_only and each.of_the_wire)]
        if channel.end == "sender":
            return [operation for each in members for operation in each.send(channel)]
        return [operation for each in reversed(members) for operation in each.receive(channel)]

    def at_synapses(self, synapses: Synapses) -> list[Compute]:
        return [operation for each in self.members for operation in each.constrain(synapses)]

    def imposed_on(self, program: Program) -> Program:
        def rewrite(operation: Operation) -> Iterator[Operation]:
            yield operation
            for slot in operation.writes:
                if slot.module in self.graph.shapes and slot == replace(slot, name="error", via=""):
                    for each in self.members:
                        yield from each.after_error(Site(self.graph, slot.module))

        return program.rewritten(rewrite) if self.members else program
