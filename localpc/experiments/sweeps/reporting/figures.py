"""Test accuracy against epochs, depth and energy. A label has one style in every panel."""

import itertools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from localpc.experiments.sweeps.grouping import grouped
from localpc.experiments.sweeps.labels import shown
from localpc.experiments.sweeps.reporting.groups import Group
from localpc.output.styles import (
    AS_TYPED,
    BLACK,
    BLUE,
    GREEN,
    OPEN_AXES,
    ORANGE,
    PURPLE,
    SKY_BLUE,
    VERMILION,
    whole_decades,
)

CAPTIONS = {
    "curves": "Learning curves. A line is the mean over seeds, and its band their range.",
    "depth": "Accuracy against depth. A point is the mean over seeds, and its bar their range.",
    "energy": "Accuracy against energy. A point is an epoch, at the mean of the mid estimates.",
}
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, BLACK)
MARKERS, DASHES = "os^vDPXp", ("-", "--", ":", "-.")
MOST_LINES, MOST_PANELS = len(COLOURS) * len(DASHES), 36

Style: TypeAlias = dict[str, Any]
Plot: TypeAlias = Callable[[Any, Sequence[Group], Style], None]


@rc_context(OPEN_AXES | AS_TYPED)
def draw(groups: Sequence[Group]) -> dict[str, Figure]:
    looks = zip(itertools.product(DASHES, COLOURS), itertools.cycle(MARKERS))
    styles = {
        label: {"color": colour, "linestyle": dash, "marker": marker, "markersize": 4}
        for label, ((dash, colour), marker) in zip(
            dict.fromkeys(group.label for group in groups), looks, strict=False
        )
    }

    def by_model(chosen: Sequence[Group]) -> dict[str, list[Group]]:
        panels = grouped(chosen, lambda group: (group.options.data, group.options.model))
        return {f"{shown(p[0].options.model)} on {p[0].options.data}": p for p in panels}

    by_data = grouped(groups, lambda group: group.options.data)
    depths = {p[0].options.data: p for p in by_data if len({group.depth for group in p}) > 1}
    plans: dict[str, tuple[dict[str, list[Group]], Plot]] = {
        "curves": (by_model(groups), _by_epoch),
        "depth": (depths, _by_depth),
        "energy": (by_model([group for group in groups if group.energy_curves]), _by_energy),
    }
    return {name: _figure(*plan, styles) for name, plan in plans.items() if plan[0]}


def _figure(panels: Mapping[str, list[Group]], plot: Plot, styles: Mapping[str, Style]) -> Figure:
    drawn = dict(itertools.islice(panels.items(), MOST_PANELS))
    present = dict.fromkeys(group.label for groups in drawn.values() for group in groups)
    labels = [label for label in present if label in styles]
    columns = 2 if len(drawn) == 4 else min(len(drawn), 3)
    rows = -(-len(drawn) // columns)
    height = (3.8 if columns == 1 else 2.9) * rows + 0.22 * -(-len(labels) // 2)
    figure = Figure(figsize=(7 if columns == 1 else 10, height), layout="constrained")
    for index, (title, groups) in enumerate(drawn.items(), 1):
        axes = figure.add_subplot(rows, columns, index, ylabel="top-1 test accuracy, %")
        axes.set_title(textwrap.fill(title, 40), size="medium")
        axes.grid(alpha=0.25)
        for series in grouped(groups, lambda group: group.label):
            if series[0].label in styles:
                plot(axes, series, styles[series[0].label])
    keys = [Line2D([], [], **styles[label]) for label in labels]
    names = [textwrap.fill(label, 50) for label in labels]
    figure.legend(keys, names, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    if len(drawn) < len(panels) or len(labels) < len(present):
        limits = f"Only the first {MOST_PANELS} panels and {MOST_LINES} groups are drawn"
        figure.suptitle(limits, size="medium")
    return figure


def _percent_by_epoch(group: Group) -> Any:
    return 100 * np.array([[e.test_accuracy for e in run.history] for run in group.finished])


def _by_epoch(axes: Any, series: Sequence[Group], style: Style) -> None:
    for percent in map(_percent_by_epoch, series):
        epochs = 1 + np.arange(percent.shape[1])
        axes.plot(epochs, percent.mean(0), markevery=max(len(epochs) // 10, 1), **style)
        axes.fill_between(
            epochs, percent.min(0), percent.max(0), color=style["color"], alpha=0.15, lw=0
        )
    axes.set_xlabel("epoch")
    axes.locator_params("x", integer=True, min_n_ticks=1)


def _by_depth(axes: Any, series: Sequence[Group], style: Style) -> None:
    series = sorted(series, key=lambda group: group.depth or 0)
    spreads: list[Any] = [group.spread("test_accuracy") for group in series]
    mean, low, high = 100 * np.transpose([(each.mean, each.min, each.max) for each in spreads])
    depths = [group.depth for group in series]
    if len(set(depths)) < len(depths):  # models of one depth have no order to be joined in
        style = style | {"linestyle": ""}
    axes.errorbar(depths, mean, [mean - low, high - mean], capsize=2, elinewidth=0.8, **style)
    axes.set_xlabel("depth, in modules that learn")
    axes.locator_params("x", integer=True)


def _by_energy(axes: Any, series: Sequence[Group], style: Style) -> None:
    for group in series:
        ranges: list[Any] = [[p.energy_j for p in curve.points] for curve in group.energy_curves]
        _, joules, _ = np.mean(ranges, axis=0).T
        axes.plot(joules, _percent_by_epoch(group).mean(0), **style)
    whole_decades(axes, f"joules of training so far, on {series[0].chip.name}", "{x:g}")
