"""A constraint on messages and on weights.

localpc train --rule pc --constraint examples/own_parts/saturation.py:Saturation --set ceiling=1
"""

from dataclasses import dataclass

import localpc


@dataclass(frozen=True)
class Saturation(localpc.Constraint):
    """Axons saturate smoothly, and a synapse has a greatest strength."""

    ceiling: float = 2.0
    strongest: float = 0.5

    def send(self, channel):
        message = channel.message
        yield message.set(self.ceiling * (message / self.ceiling).tanh())

    def constrain(self, synapses):
        yield synapses.weights.set(synapses.weights.clip(-self.strongest, self.strongest))
