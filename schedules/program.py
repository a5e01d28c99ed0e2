"""A program: phases of local operations, each of which declares what it reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from neurons.checks import one_of
from neurons.pointwise import FUNCTIONS


class Linear:
    """Arithmetic on a module's values, so that a rule reads as its equation."""

    @property
    def terms(self) -> Terms:
        raise NotImplementedError

    def __add__(self, other: Linear) -> Sum:
        return Sum(self.terms + other.terms)

    def __sub__(self, other: Linear) -> Sum:
        return self + -1.0 * other

    def __mul__(self, factor: float) -> Sum:
        return Sum(tuple((factor * weight, slot) for weight, slot in self.terms))

    __rmul__ = __mul__


@dataclass(frozen=True)
class Slot(Linear):
    """One value for each unit of `module`, for each sample.

    A message is held by the module that it reached, and `via` names the projection it came by.
    """

    module: str
    name: str
    via: str = ""

    @property
    def terms(self) -> Terms:
        return ((1.0, self),)

    def set(self, value: Linear) -> Mix:
        return Mix(self, merged(value.terms))

    def apply(self, function: str, *arguments: Slot | float) -> Apply:
        """Set to a function of slots and constants, unit by unit: see `FUNCTIONS`."""
        slots = tuple(each for each in arguments if isinstance(each, Slot))
        constants = tuple(float(each) for each in arguments if not isinstance(each, Slot))
        return Apply(self, function, slots, constants)

    def total(self, values: Slot) -> Total:
        """Set every unit to the sum over the units of `values`."""
        return Total(self, values)

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" + (f"[{self.via}]" if self.via else "")


Terms: TypeAlias = tuple[tuple[float, Slot], ...]
Inputs: TypeAlias = tuple[tuple[str, Slot], ...]  # a projection's name, and the activity it carries


@dataclass(frozen=True)
class Sum(Linear):
    parts: Terms = ()

    @property
    def terms(self) -> Terms:
        return self.parts


ZERO = Sum()


def merged(terms: Iterable[tuple[float, Slot]]) -> Terms:
    """One term for each slot, and none whose factor is zero."""
    factors: dict[Slot, float] = {}
    for factor, slot in terms:
        factors[slot] = factors.get(slot, 0.0) + factor
    return tuple((factor, slot) for slot, factor in factors.items() if factor)


def prediction_of(module: str) -> Slot:
    """The module's latest prediction. It also stands for the Jacobians at that prediction."""
    return Slot(module, "prediction")


@dataclass(frozen=True)
class Predict:
    """Send activity along projections into `module`, and form its prediction.

    The `held` projections contribute the drive that they last carried.
    """

    module: str
    inputs: Inputs
    held: tuple[str, ...] = ()

    @property
    def reads(self) -> tuple[Slot, ...]:
        return (*(slot for _, slot in self.inputs), *map(self._drive, self.held))

    @property
    def writes(self) -> tuple[Slot, ...]:
        return (prediction_of(self.module), *(self._drive(name) for name, _ in self.inputs))

    def _drive(self, projection: str) -> Slot:
        return Slot(self.module, "drive", projection)

    def __str__(self) -> str:
        return f"predict {self.module} from {', '.join(map(str, self.reads))}"


@dataclass(frozen=True)
class FeedBack:
    """out = J' error: send a module's error back along the projection `out.via`."""

    error: Slot
    out: Slot

    @property
    def reads(self) -> tuple[Slot, ...]:
        return self.error, prediction_of(self.error.module)

    @property
    def writes(self) -> tuple[Slot, ...]:
        return (self.out,)

    def __str__(self) -> str:
        return f"feed back {self.error} to {self.out}"


@dataclass(frozen=True)
class Compute:
    """Sets one value from others. No message is sent, so the audit asks that one module has all."""

    out: Slot

    def __post_init__(self) -> None:
        if self.out == prediction_of(self.out.module):
            raise ValueError(f"{self.out}: only the module's projections set it; use another slot")

    @property
    def reads(self) -> tuple[Slot, ...]:
        raise NotImplementedError

    @property
    def writes(self) -> tuple[Slot, ...]:
        return (self.out,)


@dataclass(frozen=True)
class Mix(Compute):
    """A weighted sum: compare, integrate or copy."""

    terms: Terms

    @property
    def reads(self) -> tuple[Slot, ...]:
        return tuple(slot for _, slot in self.terms)

    def __str__(self) -> str:
        total = " ".join(f"{factor:+g} {slot}" for factor, slot in self.terms)
        return f"{self.out} = {total or 0}"


@dataclass(frozen=True)
class Apply(Compute):
    function: str
    slots: tuple[Slot, ...] = ()
    constants: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        wanted = FUNCTIONS[one_of("function", self.function, FUNCTIONS)]
        if (len(self.slots), len(self.constants)) != wanted:
            raise TypeError(
                f"{self.function}: takes {wanted.arrays} slots and {wanted.constants} numbers"
            )

    @property
    def reads(self) -> tuple[Slot, ...]:
        return self.slots

    @property
    def is_random(self) -> bool:
        return not self.slots

    def __str__(self) -> str:
        arguments = ", ".join(map(str, (*self.slots, *self.constants)))
        return f"{self.out} = {self.function}({arguments})"


@dataclass(frozen=True)
class Total(Compute):
    values: Slot

    @property
    def reads(self) -> tuple[Slot, ...]:
        return (self.values,)

    def __str__(self) -> str:
        return f"{self.out} = total {self.values}"


@dataclass(frozen=True)
class Softmax(Compute):
    logits: Slot

    @property
    def reads(self) -> tuple[Slot, ...]:
        return (self.logits,)

    def __str__(self) -> str:
        return f"{self.out} = softmax {self.logits}"


@dataclass(frozen=True)
class Learn:
    """gradient = -gain * (df/dW)' error, as a batch mean, for all the weights into one module."""

    error: Slot
    inputs: Inputs
    gain: float = 1.0

    @property
    def reads(self) -> tuple[Slot, ...]:
        return self.error, prediction_of(self.error.module), *(slot for _, slot in self.inputs)

    @property
    def writes(self) -> tuple[Slot, ...]:
        return (Slot(self.error.module, "gradient"),)

    def __str__(self) -> str:
        sources = ", ".join(str(slot) for _, slot in self.inputs)
        return f"learn from {self.gain:g} {self.error} and {sources}"


@dataclass(frozen=True)
class Update:
    """Change the weights before the batch is over. Every program that learns also ends with one."""

    reads: tuple[Slot, ...] = ()
    writes: tuple[Slot, ...] = ()

    def __str__(self) -> str:
        return "update the weights"


Operation: TypeAlias = Predict | FeedBack | Compute | Learn | Update


class Phase(NamedTuple):
    """Operations, in an order that gives the result of the phase's modules moving together."""

    kind: Literal["forward", "inference", "learning"]
    operations: tuple[Operation, ...]
    step: int | None = None
    moving: tuple[str, ...] = ()  # the modules that the schedule named


@dataclass(frozen=True)
class Program:
    phases: tuple[Phase, ...]
    input: Slot | None  # None in a query, whose values are all `given`
    target: Slot | None  # None without labels
    answer: Slot  # the network's output, before it has seen any target
    miss: tuple[Slot, Slot] | None = None  # a first guess and the truth, if the program learns
    given: tuple[Slot, ...] = ()
    gain: float = 1.0  # the rule's own share of each `Learn.gain`, which is no part of the energy

    @property
    def learns(self) -> bool:
        return self.miss is not None

    @property
    def clamped(self) -> tuple[Slot, ...]:
        """The values that come from outside."""
        return tuple(slot for slot in (self.input, self.target, *self.given) if slot)

    @property
    def results(self) -> tuple[Slot, ...]:
        return self.answer, *(self.miss or ())

    @property
    def updates(self) -> int:
        """For each batch."""
        return self.learns + sum(isinstance(each, Update) for each in self.operations())

    def ends(self, x: Any, targets: Any) -> dict[Slot, Any]:
        pairs = (self.input, x), (self.target, targets)
        return {slot: values for slot, values in pairs if slot and values is not None}

    def operations(self) -> Iterator[Operation]:
        for phase in self.phases:
            yield from phase.operations

    def rewritten(self, rewrite: Callable[[Operation], Iterable[Operation]]) -> Program:
        """Replace each operation, in order, by those that `rewrite` gives for it."""
        phases = [
            phase._replace(
                operations=tuple(new for old in phase.operations for new in rewrite(old))
            )
            for phase in self.phases
        ]
        return replace(self, phases=tuple(phase for phase in phases if phase.operations))

    def __str__(self) -> str:
        lines = []
        for phase in self.phases:
            lines.append(phase.kind + ("" if phase.step is None else f", step {phase.step}"))
            lines += [f"  {operation}" for operation in phase.operations]
        return "\n".join(lines)
