"""Codes: how a population tells its synapses its value."""

from dataclasses import dataclass

from neurons.checks import number, positive, settle, whole


class Code:
    patience = 0  # ticks to wait for spikes to catch up: after the forward pass, and its errors


@dataclass(frozen=True)
class Rate(Code):
    """No spikes: synapses read exact values at every tick."""


@dataclass(frozen=True)
class Graded(Code):
    """Send-on-delta: once a value has changed by more than its threshold, a spike carries it."""

    threshold: float = 0.05
    error_threshold: float = 0.005

    def __post_init__(self) -> None:
        for name in ("threshold", "error_threshold"):
            settle(self, **{name: number(name, getattr(self, name), at_least=0)})


@dataclass(frozen=True)
class Ternary(Code):
    """A spike carries only a sign, and stands for twice the threshold. A neuron fires once a tick.

    So a large change takes many ticks, for which the circuit waits `patience` ticks.
    """

    threshold: float = 0.125
    error_threshold: float = 0.025
    patience: int = 10

    def __post_init__(self) -> None:
        for name in ("threshold", "error_threshold"):
            settle(self, **{name: positive(name, getattr(self, name))})
        settle(self, patience=whole("patience", self.patience, at_least=0))
        number("patience", self.patience, below=10_000)


CODES: dict[str, type[Code]] = {"graded": Graded, "ternary": Ternary, "rate": Rate}
