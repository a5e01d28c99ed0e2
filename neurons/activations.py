"""Activation functions, as layers."""

from dataclasses import dataclass

from neurons.checks import number, one_of, set_fields
from neurons.layers import Layer

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


class Activation(Layer):
    """Acts on each unit alone. At a corner, the slope is that of the flatter side, as in torch."""


@dataclass(frozen=True)
class Identity(Activation):
    """x"""


@dataclass(frozen=True)
class ReLU(Activation):
    """max(x, 0)"""


@dataclass(frozen=True)
class LeakyReLU(Activation):
    """x above zero, and `slope` * x below."""

    slope: float = 0.01

    def __post_init__(self) -> None:
        set_fields(self, slope=number("LeakyReLU.slope", self.slope))


@dataclass(frozen=True)
class Tanh(Activation):
    """tanh(x)"""


@dataclass(frozen=True)
class HardTanh(Activation):
    """x, held between `low` and `high`."""

    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        high = number("HardTanh.high", self.high)
        set_fields(self, low=number("HardTanh.low", self.low, below=high), high=high)


@dataclass(frozen=True)
class Sigmoid(Activation):
    """1 / (1 + exp(-x))"""


@dataclass(frozen=True)
class GELU(Activation):
    """x times the normal distribution function of x."""


@dataclass(frozen=True)
class SiLU(Activation):
    """x * sigmoid(x)"""


@dataclass(frozen=True)
class SELU(Activation):
    """The scaled exponential linear unit of Klambauer et al. (2017)."""


ACTIVATIONS: dict[str, type[Activation]] = {
    "identity": Identity,
    "relu": ReLU,
    "leaky-relu": LeakyReLU,
    "tanh": Tanh,
    "hard-tanh": HardTanh,
    "sigmoid": Sigmoid,
    "gelu": GELU,
    "silu": SiLU,
    "selu": SELU,
}


def as_activation(activation: str | Activation) -> Activation:
    if isinstance(activation, Activation):
        return activation
    return ACTIVATIONS[one_of("activation", activation, ACTIVATIONS)]()


def encode(activation: Activation) -> tuple[int, list[float]]:
    """How kernels know a function: its place in `ACTIVATIONS`, and two constants."""
    code = list(ACTIVATIONS.values()).index(type(activation))
    if isinstance(activation, LeakyReLU):
        return code, [activation.slope, 0.0]
    if isinstance(activation, HardTanh):
        return code, [activation.low, activation.high]
    return code, [0.0, 0.0]
