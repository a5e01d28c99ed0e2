"""What an audit finds."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

LEVELS = ("synapse", "module", "none")  # from the strictest


@dataclass(frozen=True)
class Finding:
    level: str  # the best that a program with it can have
    kind: str
    place: str  # a module or a projection
    detail: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.place}: {self.detail}; {self.remedy}"


@dataclass(frozen=True)
class Perturbation:
    trials: int  # each disturbs one module, or the labels, at one moment
    shielded: int  # times that a module set values which the disturbance must not yet have reached
    reached: int  # times that it did reach another module, as it may
    breaches: int


@dataclass(frozen=True)
class Audit:
    findings: tuple[Finding, ...]
    phases_per_step: int
    phases: int  # in which modules move, for one batch
    # By module and value: the most of those phases between its being set and its last use.
    holds: Mapping[str, Mapping[str, int]] = field(repr=False)
    perturbation: Perturbation | None = None
    # How long each value lasts that outlasts the batch: a "sequence" or the "run".
    lasting: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def level(self) -> str:
        return max((f.level for f in self.findings), key=LEVELS.index, default=LEVELS[0])

    def beyond(self, level: str) -> list[Finding]:
        """The findings that keep it from this level, worst first."""
        found = [f for f in self.findings if LEVELS.index(f.level) > LEVELS.index(level)]
        return sorted(found, key=lambda finding: -LEVELS.index(finding.level))

    def demand(self, level: str) -> None:
        if not (found := self.beyond(level)):
            return
        causes = {finding.kind: finding for finding in reversed(found)}
        raise ValueError(
            f"locality: {level!r} is demanded, and this program's level is {self.level!r}. "
            + " ".join(f"{finding}." for finding in reversed(causes.values()))
            + f" Or allow it with locality {self.level!r}"
        )

    def as_dict(self) -> dict[str, Any]:
        return {"level": self.level, **asdict(self), "findings": [*map(asdict, self.findings)]}
