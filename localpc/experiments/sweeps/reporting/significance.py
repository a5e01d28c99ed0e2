"""The Mann-Whitney U test, exact at the numbers of seeds that experiments have."""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

LEVEL = 0.05
MOST_DIVISIONS = 200_000  # enough for ten runs against ten


class UTest(NamedTuple):
    u: float  # pairs in which the first sample is higher; a tie counts half
    p: float | None  # two-sided. None if no outcome of so few runs could reach `LEVEL`
    exact: bool = True


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> UTest:
    """Accuracies often tie, and SciPy then chooses an approximation that is poor for five."""
    from scipy import stats  # noqa: PLC0415 - slow to import

    divisions = comb(len(first) + len(second), len(first))
    tied = len({*first, *second}) < len(first) + len(second)
    if 2 / divisions > LEVEL:
        return UTest(sum((a > b) + (a == b) / 2 for a in first for b in second), None)
    if divisions > MOST_DIVISIONS:
        method = "asymptotic"
    else:
        method = stats.PermutationMethod(n_resamples=divisions) if tied else "exact"
    if len({*first, *second}) == 1:  # the approximation would divide by zero
        return UTest(len(first) * len(second) / 2, 1.0)
    result = stats.mannwhitneyu(first, second, method=method)
    return UTest(float(result.statistic), float(result.pvalue), method != "asymptotic")
