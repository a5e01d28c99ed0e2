"""A rule with an eligibility trace.

localpc train --rule examples/own_parts/eligibility.py:Eligibility --set decay=0.7
"""

from dataclasses import dataclass

import localpc


@dataclass(frozen=True)
class Eligibility(localpc.PC):
    """Synapses learn from a fading trace of their source's activity, not from its last value."""

    decay: float = 0.5

    def start(self, site):
        yield from super().start(site)
        yield site.memory("trace").set(site.state)

    def after_messages(self, site):
        trace = site.memory("trace")
        yield trace.set(self.decay * trace + (1 - self.decay) * site.state)

    def learn(self, link):
        if link.source.moves:  # the input is clamped, so it is its own trace
            yield link.activity.set(link.source.memory("trace"))
