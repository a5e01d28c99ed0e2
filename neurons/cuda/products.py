"""The three products of a convolution, and the plain route's way to take them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from neurons.backend import Array
from neurons.cuda.gpu import Gpu
from neurons.graph import Placed
from neurons.layers import ONE_PIXEL, Conv, Shape, Window
from neurons.layout import stored_shape

Operand: TypeAlias = Literal["x", "w", "y"]  # the input side, the weights, the output side
Operands: TypeAlias = Mapping[Operand, Array]

MOST_UNFOLDED = 1 << 26  # numbers at a time


@dataclass(frozen=True)
class Product:
    """Finds `result` from the other two operands: y predicts, x feeds back, and w is a gradient."""

    result: Operand
    batch: int
    image: Shape  # (H, W, C)
    output: Shape
    window: Window

    @classmethod
    def of(cls, placed: Placed, result: Operand, batch: int) -> "Product":
        """A dense layer is a 1x1 convolution of a 1x1 image."""
        image, output = stored_shape(placed.input_shape), stored_shape(placed.output_shape)
        if isinstance(placed.layer, Conv):
            return cls(result, batch, image, output, placed.layer.window)
        return cls(result, batch, (1, 1, *image), (1, 1, *output), ONE_PIXEL)

    @property
    def shapes(self) -> dict[Operand, Shape]:
        weights = (self.output[2], *self.window.kernel, self.image[2])
        return {"x": (self.batch, *self.image), "w": weights, "y": (self.batch, *self.output)}

    def __str__(self) -> str:
        kind = {"y": "prediction", "x": "feedback", "w": "gradient"}[self.result]
        return f"the {kind} for weights {self.shapes['w']} and inputs {self.shapes['x']}"


def multiply(gpu: Gpu, product: Product, operands: Operands) -> None:
    """Unfold the windows of a few samples at a time, and take a 2-D matrix product."""
    x, w, y = (operands[name].reshape(shape) for name, shape in product.shapes.items())
    matrix, dtype = w.reshape(len(w), -1), w.dtype
    geometry = product.window.numbers(product.image, product.output)
    pointwise = product.window == ONE_PIXEL  # the images are their own windows
    samples = max(MOST_UNFOLDED // (math.prod(product.output[:2]) * matrix.shape[1]), 1)
    for start in range(0, product.batch, samples):
        images, outputs = x[start : start + samples], y[start : start + samples].reshape(-1, len(w))
        shape = (len(outputs), matrix.shape[1])
        windows = images.reshape(shape) if pointwise else gpu.zeros(shape, dtype)
        if product.result == "x":
            gpu.matmul(outputs, matrix, windows)
            if not pointwise:
                gpu.kernel(dtype, "refold", images.size, images, windows, *geometry)()
            continue
        if not pointwise:
            gpu.kernel(dtype, "unfold", windows.size, windows, images, *geometry)()
        if product.result == "y":
            gpu.matmul(windows, matrix.T, outputs)
        elif start == 0:
            gpu.matmul(outputs.T, windows, matrix)
        else:
            more = gpu.zeros(matrix.shape, dtype)
            gpu.matmul(outputs.T, windows, more)
            gpu.kernel(dtype, "mix", w.size, w, 1.0, w, 1.0, more, *(0.0, None) * 2)()
