"""All that a rule is shown of a network: one module, and the messages that reach it."""

from neurons.graph import Graph
from schedules.program import Slot, Sum, prediction_of


class Site:
    def __init__(self, graph: Graph, module: str) -> None:
        self.name = module
        self.precision = graph.module(module).precision
        self.state = Slot(module, "state")  # the representation population, z
        self.error = Slot(module, "error")  # the error population, e
        self.prediction = prediction_of(module)
        self.messages = {p: Slot(module, "feedback", p.name) for p in graph.outgoing(module)}
        self.feedback = Sum(tuple((1.0, message) for message in self.messages.values()))

    def memory(self, name: str) -> Slot:
        """A further value for each unit. Set it before reading it."""
        return Slot(self.name, name)
