"""Precision that is learned from a running mean.

localpc train --rule examples/own_parts/learned_precision.py:LearnedPrecision --set memory=0.95
"""

from dataclasses import dataclass

import localpc


@dataclass(frozen=True)
class LearnedPrecision(localpc.PC):
    """Each unit weighs its error by one over the running mean of its squared residual."""

    memory: float = 0.99
    floor: float = 0.25  # bounds the precision, and so keeps inference stable

    def variance(self, site):
        return site.memory("variance", lasts="run", start=1.0)

    def compare(self, site):
        residual = site.state - site.prediction
        yield site.error.set(site.precision * residual / (self.variance(site) + self.floor))

    def finish(self, site):
        variance, residual = self.variance(site), site.state - site.prediction
        yield variance.set(self.memory * variance + (1 - self.memory) * residual**2)
