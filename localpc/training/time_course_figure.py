"""The figure of a recording: a row for each module, and the energy below."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from localpc.output.styles import AS_TYPED, BLACK, OPEN_AXES

MOST_LINES = 10  # in one panel


@rc_context(OPEN_AXES | AS_TYPED)
def draw(
    quantities: Mapping[str, Mapping[str, NDArray[Any]]],
    units: Mapping[str, NDArray[Any]],
    energy: NDArray[Any],
    sample: int,
) -> Figure:
    """`quantities` go by name, and then by module."""
    rows, columns = len(units) + 1, len(quantities)
    figure = Figure(figsize=(4 * columns + 1.2, 1.9 * rows + 0.3), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for row, (module, numbers) in enumerate(units.items()):
        panels = []
        for column, (name, courses) in enumerate(quantities.items()):
            if module in courses:
                panels.append(figure.add_subplot(grid[row, column], title=f"{module}: {name}"))
                lines = courses[module][:, sample].reshape(len(energy), -1)[:, :MOST_LINES]
                for unit, line in zip(numbers, np.transpose(lines), strict=False):
                    panels[-1].plot(line, label=str(unit))
        title = "unit" if len(numbers) <= MOST_LINES else f"first {MOST_LINES} of {len(numbers):,}"
        panels[-1].legend(
            title=title,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=2 if len(numbers) > 5 else 1,
            frameon=False,
            fontsize=8,
            title_fontsize=8,
        )
    total = figure.add_subplot(grid[-1, :], title="energy, as a mean over the batch", xlabel="step")
    total.plot(energy, color=BLACK)
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.title.set_fontsize("medium")
    return figure
