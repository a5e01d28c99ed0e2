"""Flattening. Images are stored channels last and flattened channels first, so it transposes."""

from neurons.backend import Array, Piece, Stage
from neurons.cpu.runtime.kernel import Floats, Kernel
from neurons.cpu.runtime.simd import at
from neurons.cpu.runtime.tape import Tape
from neurons.cpu.stages.base import Building, CpuStage, stage_for
from neurons.layers import Flatten, Unflatten
from neurons.layout import reshaping


@stage_for.register
def _reshape(layer: Flatten | Unflatten, building: Building) -> Stage:
    return FlattenStage(building)


class FlattenStage(CpuStage):
    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        tape.add(_transpose, len(x), x, y, *reshaping(self.input_shape, self.output_shape))

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        tape.add(
            _transpose, len(dy), dy, dx, *reversed(reshaping(self.input_shape, self.output_shape))
        )


@Kernel
def _transpose(item: int, source: Floats, target: Floats, rows: int, columns: int) -> None:
    source, target = at(source, item * rows * columns), at(target, item * rows * columns)
    for column in range(columns):
        for row in range(rows):
            target[column * rows + row] = source[row * columns + column]
