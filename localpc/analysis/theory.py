"""The mean-field theory of lengths, for linear chains.

Let W = sigma_w M with M orthogonal. Rotate each module by the product of the Ms below it, and every
W becomes the number sigma_w. Each value is then a weighted sum of independent unit Gaussians, one
for each initial state and each bias, and its length is the sum of its weights' squares. A step is
one small matrix that acts on those weights.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from localpc.analysis.ensemble import CYCLE, Ensemble
from localpc.analysis.length_table import Floats
from localpc.analysis.trace import Trace


def predict(ensemble: Ensemble, steps: list[int]) -> Trace:
    """The expected lengths. They are exact for orthogonal weights without normalisation."""
    # Normalising takes the weights' standard deviation to scale / (2 sqrt(width)).
    normalized = ensemble.normalize and ensemble.sigma_w
    sigma = float(ensemble.normalize or 0) / 2 if normalized else ensemble.sigma_w

    def rows() -> Iterator[dict[str, Any]]:
        values, taken = _start(ensemble, sigma), 0
        advance = _Steps([_step(ensemble, sigma, step) for step in range(CYCLE)])
        for step in steps:
            values, taken = advance(values, taken, step), step
            yield _lengths(ensemble, sigma, *np.split(values, 3))

    return Trace.of_rows(ensemble.graph(), steps, rows())


def _start(ensemble: Ensemble, sigma: float) -> Floats:
    """States, predictions and errors, each with a row for every module.

    The first half of the columns are the initial states, and the rest are the biases. Errors have
    rows of their own since, as a difference, small ones would be lost to rounding.
    """
    layers = ensemble.layers
    states, predictions = np.eye(layers, 2 * layers), np.zeros((layers, 2 * layers))
    predictions[0] = states[0]
    for module in range(1, layers):
        below = predictions if ensemble.rule == "meta" else states
        predictions[module] = sigma * below[module - 1]
        predictions[module, layers + module] = ensemble.sigma_b
        if ensemble.start == "feed-forward" and module < layers - 1:
            states[module] = predictions[module]
    return np.vstack([states, predictions, states - predictions])


def _step(ensemble: Ensemble, sigma: float, step: int) -> Any:
    from scipy import sparse  # noqa: PLC0415 - slow to import

    graph, layers = ensemble.graph(), ensemble.layers
    own, below = sparse.eye_array(layers), sparse.eye_array(layers, k=-1)
    residuals = sparse.hstack([sparse.csr_array((layers, 2 * layers)), own - sigma * below.T])
    sent = (0 if ensemble.rule == "meta" else sigma) * below
    effects = sparse.vstack([own, sent, own - sent])  # of a move, on the three kinds of row
    matrix = sparse.eye_array(3 * layers, format="csr")
    for group in ensemble.inference().schedule.phases(graph, step):
        rates = sparse.diags_array([ensemble.rate * (m.name in group) for m in graph.modules])
        matrix = matrix - effects @ (rates @ residuals @ matrix)
    return matrix


class _Steps:
    """Takes steps one by one, or over a long stretch by squaring a whole cycle of them."""

    def __init__(self, cycle: list[Any]) -> None:
        self._cycle, self._powers = cycle, [np.eye(cycle[0].shape[0])]
        for matrix in cycle:
            self._powers[0] = matrix @ self._powers[0]

    def __call__(self, values: Floats, taken: int, until: int) -> Floats:
        while taken < until:
            cycles = 0 if taken % CYCLE else (until - taken) // CYCLE
            if cycles < 8:
                values, taken = self._cycle[taken % CYCLE] @ values, taken + 1
                continue
            doublings = cycles.bit_length() - 1
            while len(self._powers) <= doublings:
                self._powers.append(self._powers[-1] @ self._powers[-1])
            values, taken = self._powers[doublings] @ values, taken + (CYCLE << doublings)
        return values


def _lengths(
    ensemble: Ensemble, sigma: float, states: Floats, predictions: Floats, errors: Floats
) -> dict[str, Any]:
    errors, width = errors[1:], ensemble.width
    presynaptic = (predictions if ensemble.rule == "meta" else states)[:-1]
    residuals = errors[:-1] - sigma * errors[1:]
    return {
        "states": _dot(states, states),
        "predictions": _dot(predictions, predictions)[1:],
        "errors": _dot(errors, errors),
        "updates": _update_lengths(ensemble, errors, presynaptic),
        "residuals": _dot(residuals, residuals),
        "energy": width * _dot(errors, errors).sum() / 2,
        "objective": width * _dot(residuals, residuals).sum() / 2,
    }


def _update_lengths(ensemble: Ensemble, errors: Floats, activity: Floats) -> Floats:
    """Of the batch's mean of error times activity, by Isserlis's theorem.

    For one wide sample that is the product of their lengths. Two samples share only the biases.
    """

    def of_pair(shared: slice) -> Floats:
        e, z = errors[:, shared], activity[:, shared]
        overlaps = _dot(errors, activity) ** 2 + _dot(e, z) ** 2
        return _dot(e, e) * _dot(z, z) + overlaps / ensemble.width

    same = 1 / ensemble.samples
    return same * of_pair(slice(None)) + (1 - same) * of_pair(slice(ensemble.layers, None))


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", first, second))
