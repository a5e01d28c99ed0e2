"""Masked synapses. Samples are laid along the vectors, so a synapse is one multiply-add."""

from neurons.backend import Array, Piece, Stage
from neurons.cpu.runtime.kernel import Floats, Indices, Kernel, blocks
from neurons.cpu.runtime.simd import at, lanes, load_like, store, zeros
from neurons.cpu.runtime.tape import Tape
from neurons.cpu.stages.base import Building, Synapses, stage_for
from neurons.sparse import Fan, Sparse

UNITS = 64  # in one item
SAMPLES = 64  # are padded to a multiple of this, which four registers of any width divide


@stage_for.register
def _sparse(layer: Sparse, building: Building) -> Stage:
    return SparseStage(building, layer)


class SparseStage(Synapses):
    piece_rows = 2 * SAMPLES

    def __init__(self, building: Building, layer: Sparse) -> None:
        super().__init__(building)
        self._layer = layer

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        inputs = self._by_unit(tape, "sparse inputs", x)
        self._spread(tape, self._layer.by_output, inputs, y, self.values.get("bias"))

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        errors = self._by_unit(tape, "sparse errors", dy)
        if gain is not None:
            inputs, fan = self._by_unit(tape, "sparse inputs", x), self._layer.by_output
            tape.add(
                _correlate,
                blocks(len(errors), UNITS),
                self.changes["weight"],
                errors,
                inputs,
                *errors.shape,
                fan.starts,
                fan.others,
                [gain],
                not piece.first,
            )
            self.learn_bias(tape, piece, dy, gain)
        if dx is not None:
            self._spread(tape, self._layer.by_input, errors, dx, None)

    def _by_unit(self, tape: Tape, role: str, values: Array) -> Array:
        samples, units = values.shape
        turned = self.memory.scratch(role, (units, blocks(samples, SAMPLES) * SAMPLES))
        tape.add(_turn, blocks(units, UNITS), turned, values, *turned.shape, samples)
        return turned

    def _spread(self, tape: Tape, fan: Fan, sent: Array, out: Array, bias: Array) -> None:
        samples, units = out.shape
        sums = self.memory.scratch("sparse sums", (units, sent.shape[1]))
        items = blocks(units, UNITS)
        tape.add(_gather, items, sums, sent, *sums.shape, self.values["weight"], *fan)
        tape.add(_turn_back, items, out, sums, *sums.shape, samples, bias is not None, bias)


@Kernel
def _turn(item: int, out: Floats, x: Floats, units: int, width: int, samples: int) -> None:
    for unit in range(item * UNITS, min(units, (item + 1) * UNITS)):
        for sample in range(width):
            out[unit * width + sample] = x[sample * units + unit] if sample < samples else 0


@Kernel
def _turn_back(
    item: int, out: Floats, sums: Floats, units: int, width: int, samples: int,
    biased: int, bias: Floats,
) -> None:  # fmt: skip
    for sample in range(samples):
        for unit in range(item * UNITS, min(units, (item + 1) * UNITS)):
            total = sums[unit * width + sample]
            out[sample * units + unit] = total + bias[unit] if biased else total


@Kernel
def _gather(
    item: int, sums: Floats, sent: Floats, units: int, width: int, weights: Floats,
    starts: Indices, others: Indices, places: Indices,
) -> None:  # fmt: skip
    for unit in range(item * UNITS, min(units, (item + 1) * UNITS)):
        for first in range(0, width, 4 * lanes(sent)):
            total = zeros(sent, 4)
            for k in range(starts[unit], starts[unit + 1]):
                total += weights[places[k]] * load_like(sent, others[k] * width + first, total)
            store(sums, unit * width + first, width - first, total)


@Kernel
def _correlate(
    item: int, gradient: Floats, errors: Floats, inputs: Floats, units: int, width: int,
    starts: Indices, others: Indices, gain: Floats, accumulate: int,
) -> None:  # fmt: skip
    for unit in range(item * UNITS, min(units, (item + 1) * UNITS)):
        error = at(errors, unit * width)
        for k in range(starts[unit], starts[unit + 1]):
            activity, total = at(inputs, others[k] * width), gain[0] - gain[0]
            for sample in range(width):
                total += error[sample] * activity[sample]
            gradient[k] = gradient[k] + gain[0] * total if accumulate else gain[0] * total
