"""The figure of `localpc lengths` and `diagnose`: lengths by module, and by step."""

from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from localpc.analysis.length_table import Floats, LengthTable
from localpc.output.styles import OPEN_AXES

SHOWN = {"states": "states", "errors": "errors", "updates": "weight gradients"}
MOST_LINES = 4


@rc_context(OPEN_AXES)
def draw(title: str, simulated: LengthTable | None, theory: LengthTable | None = None) -> Figure:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    columns = figure.subplots(2, len(SHOWN)).T
    for (name, heading), (by_module, by_step) in zip(SHOWN.items(), columns, strict=True):
        for trace, dotted in ((simulated, False), (theory, bool(simulated))):
            if trace:
                _by_module(by_module, trace, name, dotted)
                _by_step(by_step, trace, name, dotted)
        by_module.set(title=heading, xlabel="module, from the input", ylabel="log$_{10}$ length")
        by_step.set(xlabel="step", ylabel="log$_{10}$ length")
    for axes in columns[-1]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    notes = ["Solid: simulated. Dotted: theory." if theory else ""] if simulated else ["Theory."]
    notes.append("A length of zero is not drawn.")
    for name, trace in (("simulation", simulated), ("theory", theory)):
        if trace and trace.overflowed_by is not None:
            notes.append(f"The {name} had overflowed by step {trace.overflowed_by:,}.")
    figure.suptitle(title, size="medium", parse_math=False)
    figure.supxlabel(" ".join(notes).strip(), size="small")
    return figure


def _by_module(axes: Any, trace: LengthTable, name: str, dotted: bool) -> None:
    places = [trace.modules.index(module) + 1 for module in trace.columns(name)]
    for row, colour in _some(len(trace.steps), "viridis"):
        style = _style(colour, f"step {trace.steps[row]:,}", dotted)
        _line(axes, places, getattr(trace, name)[row], style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _by_step(axes: Any, trace: LengthTable, name: str, dotted: bool) -> None:
    modules = trace.columns("errors")
    for column, colour in _some(len(modules), "plasma"):
        label = f"module {trace.modules.index(modules[column]) + 1}"
        style = _style(colour, label, dotted)
        _line(axes, trace.steps, trace.of(name, modules[column]), style)
    if len(trace.steps) <= trace.steps[-1]:  # they were spread on a log scale
        axes.set_xscale("symlog", linthresh=1)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _some(count: int, palette: str) -> list[tuple[int, Any]]:
    """A few evenly spaced places, with the first and the last, and a colour for each."""
    places = np.unique(np.linspace(0, count - 1, MOST_LINES).round().astype(int)).tolist()
    return list(zip(places, colormaps[palette](np.linspace(0, 0.8, len(places))), strict=True))


def _style(colour: Floats, label: str, dotted: bool) -> dict[str, Any]:
    if dotted:  # darker, so that it shows on top of its solid twin
        return {"color": 0.75 * colour[:3], "linestyle": ":", "marker": ""}
    return {"color": colour, "label": label, "alpha": 0.7, "linewidth": 2}


def _line(axes: Any, x: Any, lengths: Floats, style: dict[str, Any]) -> None:
    # A log axis would overflow on the hundreds of decades that a diverging run can span.
    decades = np.log10(np.where((lengths > 0) & np.isfinite(lengths), lengths, np.nan))
    markers = {"marker": "." if len(x) <= 30 else "", "markersize": 5}
    axes.plot(x, decades, **markers | style)
