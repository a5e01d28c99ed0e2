"""Kernels that change weights: the optimisers, the normalisation, and the verdict they obey."""

from collections.abc import Sequence

from neurons.backend import CONSTANT, Array
from neurons.cuda.sums import few_parts, new_parts, part_count
from neurons.cuda.tape import Tape


def judge(tape: Tape, verdict: Array, sizes: Array, bounds: Array) -> None:
    tape.add("judge", 1, verdict, sizes, len(sizes), bounds, len(bounds))


def update(
    tape: Tape,
    kernel: str,
    weights: Array,
    gradient: Array,
    memory: Sequence[Array],
    scalars: Array,
    limit: tuple[float, bool] | None,
    verdict: Array,
) -> None:
    count, memories = part_count(weights.size), [*memory, None, None][:2]
    parts = new_parts(tape, count, 2) if limit else None
    tape.add(kernel, count, weights, weights.size, gradient, *memories, scalars, parts, verdict)
    if limit:
        _scale_to(tape, weights, parts, limit, verdict)


def rescale(tape: Tape, weights: Array, limit: tuple[float, bool], verdict: Array = None) -> None:
    parts = new_parts(tape, part_count(weights.size), 2)
    tape.add("spread_parts", len(parts), parts, weights, weights.size)
    _scale_to(tape, weights, parts, limit, verdict)


def _scale_to(
    tape: Tape, weights: Array, parts: Array, limit: tuple[float, bool], verdict: Array
) -> None:
    factor = tape.scratch("factor", (1,))
    tape.add("find_factor", 1, factor, *few_parts(tape, parts), weights.size, *limit, CONSTANT)
    tape.add("scale_weights", weights.size, weights, factor, verdict)
