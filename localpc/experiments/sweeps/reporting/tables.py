"""A report in words and rounded numbers, which the terminal, Markdown and HTML all show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from localpc.experiments.sweeps.grouping import grouped
from localpc.experiments.sweeps.labels import describe, shown
from localpc.experiments.sweeps.reporting.comparisons import TESTED, Comparison
from localpc.experiments.sweeps.reporting.groups import SETTINGS, Group, Spread
from localpc.experiments.sweeps.reporting.significance import LEVEL, UTest

WORDS = ("data", "model", "group", "against", "audit", "settings")  # other columns are numbers
NOTHING, TOO_FEW = "-", "too few seeds"


class Section(NamedTuple):
    title: str
    rows: list[dict[str, str]]
    notes: list[str]


def sections(groups: Sequence[Group], comparisons: Sequence[Comparison]) -> list[Section]:
    varied = [name for name in SETTINGS if len({getattr(g.options, name) for g in groups}) > 1]
    where = [name for name in ("data", "model") if name in varied]
    title = "Test accuracy"
    for name, word in (("model", "of"), ("data", "on")):
        title += f" {word} {shown(getattr(groups[0].options, name))}" * (name not in where)
    accuracies = [_place(group, where) | _accuracy(group, where) for group in groups]
    tests = [_place(each.group, where) | _tests(each) for each in comparisons]
    return [
        Section(title, _without_empty_columns(accuracies), list(_accuracy_notes(groups))),
        *(
            [Section("Mann-Whitney U tests", tests, list(_test_notes(comparisons)))]
            if tests
            else []
        ),
        _settings(groups, varied),
    ]


def _place(group: Group, where: Sequence[str]) -> dict[str, str]:
    return {name: shown(getattr(group.options, name)) for name in where} | {"group": group.label}


def _accuracy(group: Group, where: Sequence[str]) -> dict[str, str]:
    planned = group.runs + len(group.failed) + len(group.unfinished)
    epochs, energy = sorted(set(group.values("epoch"))), group.energy_j()
    partly = "*" * any(curve.unknown for curve in group.energy_curves)
    return {
        "depth": str(group.depth or NOTHING) if "model" in where else NOTHING,
        "runs": str(group.runs) + f" of {planned}" * (planned > group.runs),
        "epoch": " to ".join(map(str, dict.fromkeys(epochs[:1] + epochs[-1:]))) or NOTHING,
        "top-1 %": _percent(group.spread("test_accuracy")),
        "top-5 %": _percent(group.spread("test_top5")),
        "validation %": _percent(group.spread("validation_accuracy")),
        "joules": NOTHING if energy is None else f"{energy:.3g}{partly}",
        "audit": group.audit_level or NOTHING,
    }


def _percent(spread: Spread | None) -> str:
    if spread is None:
        return NOTHING
    return f"{100 * spread.mean:.2f}" + ("" if spread.std is None else f" ± {100 * spread.std:.2f}")


def _without_empty_columns(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    kept = [name for name in rows[0] if any(row[name] != NOTHING for row in rows)]
    return [{name: row[name] for name in kept} for row in rows]


def _accuracy_notes(groups: Sequence[Group]) -> Iterator[str]:
    chosen = {"last": "last epoch", "validation": "epoch with the best validation accuracy"}
    yield f"Mean ± sample standard deviation over seeds, at each run's {chosen[groups[0].epoch]}."
    for group in groups:
        name = f"{shown(group.options.model)} on {group.options.data}, {group.label}"
        if group.failed:
            seeds = ", ".join(str(run.options.seed) for run in group.failed)
            flatters = " The mean leaves failures out, and so flatters the group." * bool(
                group.runs
            )
            yield f"Failed: {name}, with seed {seeds} ({group.failed[0].error}).{flatters}"
    if unfinished := sum(len(group.unfinished) for group in groups):
        yield f"Unfinished runs are left out ({unfinished}); run the sweep again to finish them."
    curves = [curve for group in groups for curve in group.energy_curves]
    if curves:
        yield f"Joules are the mid estimate of training to that epoch, on {curves[0].chip.name}."
        if unknown := dict.fromkeys(term for curve in curves for term in curve.unknown):
            yield f"Those marked * leave out some of these terms: {', '.join(unknown)}."
    elif any(run.counted for group in groups for run in group.finished):
        yield f"{groups[0].chip.name} has no price for these runs; name another with --chip."
    else:
        yield "For energies, train with count_every = 100."
    if any(group.runs and group.audit_level is None for group in groups):
        yield "Runs that were saved without an audit have no level."


def _tests(comparison: Comparison) -> dict[str, str]:
    against = comparison.against
    same_model = against.options.model == comparison.group.options.model
    row = {"against": against.label if same_model else shown(against.options.model)}
    for name, figure in zip(("top-1", "top-5"), TESTED, strict=True):
        row[f"{name} points"] = f"{100 * comparison.difference(figure):+.2f}"
        row[f"{name} p"] = _p(comparison.tests[figure])
    return row


def _p(test: UTest) -> str:
    if test.p is None:
        return TOO_FEW
    return ("" if test.exact else "~") + (f"{test.p:.4f}" if test.p >= 1e-4 else f"{test.p:.0e}")


def _test_notes(comparisons: Sequence[Comparison]) -> Iterator[str]:
    tests = [test for each in comparisons for test in each.tests.values()]
    if done := sum(test.p is not None for test in tests):
        exact = "exact" if all(test.exact for test in tests) else "exact unless marked ~"
        yield f"Each p is two-sided and {exact}. None is corrected for there being {done} tests."
    if done < len(tests):
        yield (
            f"With {TOO_FEW}, no outcome could reach p = {LEVEL}, so there is no test. "
            "Four in each group are enough."
        )


def _settings(groups: Sequence[Group], varied: Sequence[str]) -> Section:
    def in_words(alike: Sequence[Group], names: Sequence[str]) -> str:
        values = {name: dict.fromkeys(getattr(g.options, name) for g in alike) for name in names}
        used = (
            name for name in names if name == "normalize" or [*values[name]] not in ([None], [()])
        )
        return describe(None, {name: " or ".join(map(shown, values[name])) for name in used})

    own = [name for name in varied if name not in ("data", "model")]
    rows = [
        {"group": alike[0].label, "settings": in_words(alike, own)}
        for alike in grouped(groups, lambda group: group.label)
    ]
    runs = [run for group in groups for run in group.finished]
    notes = [f"All share: {in_words(groups, [name for name in SETTINGS if name not in varied])}."]
    if runs:
        seeds = ", ".join(map(str, sorted({run.options.seed for run in runs})))
        devices = "; ".join(dict.fromkeys(run.trained_on for run in runs))
        notes.append(f"Seeds: {seeds}. Trained on: {devices}.")
    return Section("Settings", rows if own else [], notes)
