"""Kernels that act on whole populations."""

from neurons.backend import Array, Terms, in_passes, lines_of
from neurons.cuda.sums import few_parts, new_parts, part_count
from neurons.cuda.tape import Tape
from neurons.pointwise import Pointwise

TERMS = 4  # summed in one pass


def mix(tape: Tape, out: Array, terms: Terms) -> None:
    for now in in_passes(out, terms, TERMS, lambda array: array.data.ptr == out.data.ptr):
        padded = [*now, *[(0.0, None)] * (TERMS - len(now))]
        tape.add("mix", out.size, out, *(word for f, array in padded for word in (float(f), array)))


def apply(tape: Tape, out: Array, what: Pointwise, verdict: Array = None) -> None:
    tape.add("pointwise", out.size, out, *what.arguments(), *what.draw, verdict)


def total(tape: Tape, out: Array, values: Array) -> None:
    samples = len(out)
    parts = new_parts(tape, part_count(values.size, samples), samples)
    tape.add("sample_parts", parts.size, parts, len(parts), values, values.size // samples)
    tape.add("finish_samples", out.size, out, out.size // samples, *few_parts(tape, parts))


def repeat(tape: Tape, out: Array, values: Array) -> None:
    tape.add("repeat", out.size, out, values, values.size)


def batch_mean(tape: Tape, out: Array, values: Array) -> None:
    tape.add("batch_mean", out.size, out, values, len(values))


def softmax(tape: Tape, out: Array, logits: Array) -> None:
    tape.add("softmax", len(out), out, logits, out.shape[1])


def count_nonzero(tape: Tape, out: Array, matrix: Array, axis: int) -> None:
    tape.add("count_nonzero", out.size, out, matrix, *lines_of(matrix, axis))
