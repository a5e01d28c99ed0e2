"""How weights change once their gradients are known."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neurons.backend import Array, Tape
from neurons.checks import flag, number, positive, set_fields
from neurons.graph import Graph
from neurons.layers import BatchNorm
from neurons.weights import STATISTICS, Weights


@dataclass(frozen=True)
class Optimizer(ABC):
    """Each synapse uses its own gradient and its own memory, and nothing else."""

    lr: float = 1e-3
    weight_decay: float = 0.0
    kernel: ClassVar[str]

    def __post_init__(self) -> None:
        number(f"{type(self).__name__}.lr", self.lr, at_least=0, below=1e30)  # must fit float32
        number(f"{type(self).__name__}.weight_decay", self.weight_decay, at_least=0, below=1e30)
        if self.lr * self.weight_decay >= 1:
            raise ValueError(
                "training would diverge: one step's decay is more than the whole weight; "
                f"lower lr (now {self.lr:g}) or weight_decay (now {self.weight_decay:g})"
            )

    @property
    @abstractmethod
    def memory(self) -> int:
        """How many numbers each synapse remembers."""

    @abstractmethod
    def scalars(self, lr: float, step: int) -> tuple[float, ...]:
        """What the kernel needs for this step; the first step is 1."""


@dataclass(frozen=True)
class SGD(Optimizer):
    """v = momentum * v + g + weight_decay * w;  w -= lr * v"""

    momentum: float = 0.0
    kernel = "sgd"

    def __post_init__(self) -> None:
        super().__post_init__()
        number("SGD.momentum", self.momentum, at_least=0, below=1)

    @property
    def memory(self) -> int:
        return 1 if self.momentum else 0

    def scalars(self, lr: float, step: int) -> tuple[float, ...]:
        return lr, self.weight_decay, self.momentum


@dataclass(frozen=True)
class AdamW(Optimizer):
    """Adam with decoupled decay (Loshchilov and Hutter 2019).

    A module whose gradient falls below `eps` all but stops learning, as deep ones can.
    """

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    kernel = "adamw"

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.betas) != (2,):
            raise ValueError(f"AdamW.betas: expected two numbers, got {self.betas!r}")
        set_fields(
            self, betas=tuple(number("AdamW.betas", b, at_least=0, below=1) for b in self.betas)
        )
        number("AdamW.eps", positive("AdamW.eps", self.eps), at_least=1e-30)  # not 0 in float32

    @property
    def memory(self) -> int:
        return 2

    def scalars(self, lr: float, step: int) -> tuple[float, ...]:
        first, second = self.betas
        correction = math.sqrt(1 - second**step)
        size = lr * correction / (1 - first**step)
        return size, 1 - lr * self.weight_decay, 1 - first, 1 - second, self.eps * correction


OPTIMIZERS: dict[str, type[Optimizer]] = {"adamw": AdamW, "sgd": SGD}


@dataclass(frozen=True)
class Normalize:
    """W = scale * W / ((sqrt(m) + sqrt(n)) * std(W)), for m outputs and n inputs.

    That puts a random matrix's spectral norm near `scale`. With `clip`, W is never scaled up.
    """

    scale: float = 0.9
    clip: bool = False

    def __post_init__(self) -> None:
        set_fields(self, scale=positive("normalize", self.scale), clip=flag("clip", self.clip))

    def limit(self, shape: Sequence[float]) -> tuple[float, bool]:
        return self.scale / (math.sqrt(shape[0]) + math.sqrt(math.prod(shape[1:]))), self.clip


class Plasticity:
    """Applies `changes` to `weights`: the optimiser, the normalisation and running statistics."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        optimizer: Optimizer,
        normalize: Normalize | None,
        turns: int = 1,
        changes: Weights | None = None,
    ) -> None:
        """`turns` is the number of updates in a batch."""
        self._backend = backend = weights.backend
        self._weights, self.optimizer = weights, optimizer
        self.changes = changes or Weights(graph, backend)
        self.memory = [weights.blank(weights.arrays) for _ in range(optimizer.memory)]
        self._scalars = backend.zeros((turns, len(optimizer.scalars(0.0, 1))))
        self._limits = {
            key: normalize.limit(fans) for key, fans in weights.fans.items() if normalize
        }
        # A running statistic, w += share * (g - w), is SGD with lr -share and decay -1.
        self._tracking: dict[str, Array] = {}
        for placed in graph.layers():
            if isinstance(placed.layer, BatchNorm):
                scalars = backend.zeros((3,))
                backend.upload(scalars, np.array([-placed.layer.momentum, -1, 0]))
                self._tracking |= dict.fromkeys(map(placed.key, STATISTICS), scalars)

    def normalize(self) -> None:
        tape = self._backend.tape()
        for key, limit in self._limits.items():
            self._backend.rescale(tape, self._weights.arrays[key], limit)
        tape()

    def prepare(self, step: int, lr_scale: float) -> None:
        """Set the optimiser's scalars for the next batch. The first step is 1."""
        lr, turns = self.optimizer.lr * lr_scale, len(self._scalars)
        scalars = [self.optimizer.scalars(lr, (step - 1) * turns + 1 + t) for t in range(turns)]
        self._backend.upload(self._scalars, np.array(scalars))

    def record(self, tape: Tape, verdict: Array, turn: int = 0) -> None:
        """One update, which takes place only if verdict[0] is 0."""
        this_turn = self._scalars[turn : turn + 1].reshape(-1)
        for key, array in self._weights.arrays.items():
            if key in self._tracking and turn + 1 < len(self._scalars):
                continue  # a batch's statistics count once
            kernel = SGD.kernel if key in self._tracking else self.optimizer.kernel
            change = self.changes.arrays[key]
            memory = [] if key in self._tracking else [each.arrays[key] for each in self.memory]
            scalars, limit = self._tracking.get(key, this_turn), self._limits.get(key)
            self._backend.update(tape, kernel, array, change, memory, scalars, limit, verdict)
