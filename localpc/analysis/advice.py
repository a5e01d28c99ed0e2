"""What a diagnosis finds, in words that name a remedy."""

from collections.abc import Iterator, Sequence

from localpc.analysis.norms import Norm
from localpc.analysis.starvation import FAINT, Starved, arrivals
from localpc.analysis.trace import Trace
from localpc.training.subject import Subject

MARGIN = 0.5  # of the largest stable rate: weights grow in training, and the limit falls
NEAR = 0.8
AMPLIFIES = 3.0


def on_growth(subject: Subject, limit: float | None, trace: Trace) -> Iterator[str]:
    rate = subject.inference.rate
    if trace.overflowed_by == 0:
        yield (
            "training is predicted to diverge: the feed-forward pass overflows; "
            "lower the scale of the data or of the weights"
        )
    elif limit == 0:
        yield (
            "inference is predicted to diverge: at these weights a disturbance grows at any rate; "
            "use fewer steps, or smaller weights"
        )
    elif limit is not None and rate >= limit:
        yield (
            f"inference is predicted to diverge: rate {rate:g} is above {limit:.3g}, the largest "
            f"that is stable at these weights; lower rate to about {MARGIN * limit:.2g}"
        )
    elif trace.diverged:
        yield (
            "inference is predicted to diverge: the errors grow a million times on their way; "
            "lower rate, or shrink the weights with normalize"
        )


def on_starvation(subject: Subject, starved: Sequence[Starved]) -> Iterator[str]:
    graph, inference = subject.graph, subject.inference
    needed = max(arrivals(subject).values())
    stronger = larger = "raise steps or rate, or " if subject.settles else ""
    if Starved(graph.output, "eps") in starved:  # its error is whole, so inference is not to blame
        larger = "use fewer modules or larger weights, since the activity fades, or "
    causes = {
        "unreached": f"no error arrives in {inference.steps} steps; "
        + (
            f"this schedule needs {needed} to reach every module, and top-down needs fewest"
            if needed > inference.steps
            else "this schedule never brings one"
        ),
        "rounding": f"the errors are lost to rounding in {subject.net.dtype}; {stronger}use "
        + ("rule meta" if subject.net.dtype == "float64" else "dtype float64 or rule meta"),
        "constrained": f"no error gets through on these samples; {stronger}ease the constraints",
        "silent": "the gradient is zero on these samples; look for zero weights or silent units",
        "eps": f"the gradient is below AdamW's eps; {larger}lower eps",
        "faint": f"the gradient is below {FAINT:g} of the strongest; {stronger}use adamw",
    }
    for cause, words in causes.items():
        if modules := [each.module for each in starved if each.cause == cause]:
            yield f"{_listed(modules)} predicted to starve: {words}"


def on_margin(subject: Subject, limit: float | None) -> Iterator[str]:
    if limit and NEAR * limit <= subject.inference.rate < limit:
        yield (
            f"rate {subject.inference.rate:g} is close to the largest that is stable, {limit:.3g}, "
            "which may fall in training; lower rate"
        )


def on_weights(norms: Sequence[Norm]) -> Iterator[str]:
    largest = max(norms, key=lambda norm: norm.spectral_norm)
    if largest.spectral_norm > AMPLIFIES:
        yield (
            f"{largest.projection} can amplify by {largest.spectral_norm:.3g}, the most of any "
            "projection; normalize holds the weights down"
        )


def on_constraints(subject: Subject) -> Iterator[str]:
    if subject.distorted:
        yield (
            "the schedules' figures are for exact messages and errors, without noise, rounding, "
            "thresholds or delays; the lengths are under all the constraints"
        )
    if subject.inference.rule.incremental:
        yield "the rates and factors are with the weights held; the lengths follow their updates"


def _listed(modules: Sequence[str]) -> str:
    if len(modules) > 3:
        return f"{len(modules)} modules, from {modules[0]} to {modules[-1]}, are"
    return ", ".join(modules) + (" are" if modules[1:] else " is")
