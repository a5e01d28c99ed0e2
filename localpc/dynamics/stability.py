"""Whether inference settles, and how fast, from what its steps do to a small disturbance."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from localpc.dynamics.eigen import Radius, spectral_radius
from localpc.dynamics.probes import length
from localpc.dynamics.stepping import Stepper, Subject
from localpc.dynamics.trace import Floats
from neurons.graph import Graph
from schedules.program import Slot
from schedules.sweeps import Group, Schedule

BISECTIONS = 6
GROWS = 1.005  # a factor nearer to 1 could be a slow mode, roughly measured


class _Linearised:
    """The derivative of all the subject's steps, at the start and with no error there."""

    def __init__(self, subject: Subject) -> None:
        self.stepper = Stepper(subject, centred=True)
        self.rest = {slot: self.stepper.read(slot) for slot in self.stepper.carried()}
        # Small beside the faintest activity, but not lost in the rounding of the strongest.
        sizes = [length(values) ** 0.5 for values in self.rest.values() if values.any()] or [1.0]
        rounding = float(np.finfo(subject.net.dtype).eps)
        self._nudge = max(rounding**0.5 * min(sizes), 1e3 * rounding * max(sizes))

    def radius(self, tolerance: float, of_change: bool = False) -> Radius:
        """Of the derivative, or of the change that it makes to a disturbance."""

        def image(part: list[Slot], direction: Floats) -> Floats:
            return (
                direction - self._moved(part, direction)
                if of_change
                else self._moved(part, direction)
            )

        radii = [Radius(0.0, True)]
        for part in self._parts():
            size = sum(self.rest[slot].size for slot in part)
            radii.append(
                spectral_radius(partial(image, part), size, tolerance, float(not of_change))
            )
        return max(radii)

    def _parts(self) -> list[list[Slot]]:
        """Frozen predictions let a disturbance pass only downwards, so each module stands alone."""
        if not self.stepper.frozen:
            return [list(self.rest)] if self.rest else []
        modules = dict.fromkeys(slot.module for slot in self.rest)
        return [[slot for slot in self.rest if slot.module == module] for module in modules]

    def _moved(self, part: list[Slot], direction: Floats) -> Floats:
        scale = self._nudge * len(direction) ** 0.5
        ends = np.cumsum([self.rest[slot].size for slot in part])
        nudges = dict(zip(part, np.split(scale * direction, ends[:-1]), strict=True))
        for slot, values in self.rest.items():
            nudge = nudges[slot].reshape(values.shape) if slot in nudges else 0
            self.stepper.write(slot, values + nudge)
        self.stepper.refresh()
        for _ in range(self.stepper.subject.inference.steps):
            self.stepper.step()
        moved = [(self.stepper.read(slot) - self.rest[slot]).ravel() for slot in part]
        return np.concatenate(moved, dtype=np.float64) / scale


def convergence_factor(subject: Subject, tolerance: float = 0.05) -> Radius:
    """What each step multiplies the slowest disturbance by, in the long run."""
    if not subject.settles:
        return Radius(0.0, True)
    cycle = subject.one_cycle()
    radius = _Linearised(cycle).radius(tolerance)
    return radius._replace(value=radius.value ** (1 / cycle.inference.steps))


@dataclass(frozen=True)
class _Only(Schedule):
    group: Group

    def phases(self, graph: Graph, step: int) -> list[Group]:
        return [self.group]


class Curvatures:
    """The largest eigenvalue of the energy's second derivative, while only some modules move."""

    def __init__(self, subject: Subject, tolerance: float = 0.01) -> None:
        rule = subject.inference.rule
        rule = replace(rule, state_momentum=0.0) if rule.state_momentum else rule
        self._subject, self._tolerance = subject.but(rule=rule), tolerance
        self._known: dict[frozenset[str], float] = {}

    def __call__(self, group: Group) -> float:
        if frozenset(group) not in self._known:
            step = _Linearised(self._subject.but(schedule=_Only(group), steps=1, rate=1.0))
            self._known[frozenset(group)] = step.radius(self._tolerance, of_change=True).value
        return self._known[frozenset(group)]


def largest_stable_rate(subject: Subject, curvature: Curvatures | None = None) -> float | None:
    """None if no rate is too large, or there is no rate.

    Each phase is a gradient step for its own modules. By the theorem of Ostrowski and Reich, a
    sweep of them converges exactly when each phase does: below 2 / its largest curvature.
    """
    if not subject.settles:
        return None
    cycle, curvature = subject.one_cycle(), curvature or Curvatures(subject)
    schedule, momentum = cycle.inference.schedule, cycle.inference.rule.state_momentum
    steps = range(cycle.inference.steps)
    groups = {group for step in steps for group in schedule.phases(cycle.graph, step)}
    if not (stiffest := max(map(curvature, groups), default=0.0)):
        return None
    low, high = 2 * (1 - momentum) / stiffest, 2 * (1 + momentum) / stiffest
    if not momentum or len(groups) == 1:
        return high
    # With momentum, one phase can drive the next into a growing swing, anywhere in this range.
    unstable = high
    for _ in range(BISECTIONS):
        middle = (low * high) ** 0.5
        if convergence_factor(cycle.but(rate=middle), tolerance=0.5).value > GROWS:
            high = middle
        else:
            low = middle
    return unstable if high == unstable else low


def surely_stable(subject: Subject, curvature: Curvatures) -> bool:
    """A quick test, since no group of modules is stiffer than all of them together."""
    inference = subject.inference
    limit = 2 * (1 - inference.rule.state_momentum)
    return not subject.settles or inference.rate * curvature(subject.graph.hidden) < limit
