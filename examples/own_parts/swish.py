"""An activation with a parameter.

localpc train --activation examples/own_parts/swish.py:Swish --set steepness=3
"""

from dataclasses import dataclass

import localpc


@dataclass(frozen=True)
class Swish(localpc.Activation):
    """x times the sigmoid of a multiple of x. It nears a ReLU as it steepens."""

    steepness: float = 2.0

    def function(self, x):
        return x * (self.steepness * x).sigmoid()

    def derivative(self, x):
        gate = (self.steepness * x).sigmoid()
        return gate + self.steepness * x * gate * (1 - gate)
