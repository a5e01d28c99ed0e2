"""The CUDA kernels of each layer. On a GPU, a piece is always the whole batch."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from neurons.activations import Activation, Identity, ReLU, encode, tuned_kind
from neurons.backend import Array, Backend, Piece, Setting, Stage
from neurons.cuda.elementwise import batch_mean, mix
from neurons.cuda.products import Operand, Product
from neurons.cuda.sums import channel_sums
from neurons.cuda.tape import Tape
from neurons.fixed_filters import FixedFilters, as_convolution
from neurons.formula_stage import FormulaStage
from neurons.graph import Placed
from neurons.layers import (
    AvgPool,
    BatchNorm,
    Conv,
    Dense,
    Flatten,
    Layer,
    LocallyConnected,
    MaxPool,
    Unflatten,
    Whitening,
    Window,
    unknown_layer,
)
from neurons.layout import reshaping
from neurons.sparse import Fan, Sparse


@singledispatch
def stage_for(layer: Layer, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    """Each kind of layer registers its stage, but for those that a `ResponseStage` fuses."""
    raise unknown_layer(layer, "the CUDA back end has no kernels")


@stage_for.register
def _formula(layer: Activation, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    return FormulaStage(placed, setting, backend, layer)


@stage_for.register
def _product(layer: Dense | Conv, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    return ProductStage(placed, setting)


class ProductStage(Stage):
    """A Dense or a Conv, less its bias, which the `ResponseStage` after it adds."""

    learns = reads_input = True

    def __init__(self, placed: Placed, setting: Setting) -> None:
        super().__init__(placed, setting)
        self._placed = placed

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        self._multiply(tape, "y", x, self.values["weight"], y)

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        if dx is not None:
            self._multiply(tape, "x", dx, self.values["weight"], dy)
        if gain is not None:
            gradient = self.changes["weight"]
            self._multiply(tape, "w", x, gradient, dy)
            mix(tape, gradient, [(gain, gradient)])

    def _multiply(self, tape: Tape, result: Operand, x: Array, w: Array, y: Array) -> None:
        tape.multiply(Product.of(self._placed, result, len(x)), {"x": x, "w": w, "y": y})


@stage_for.register
def _whitening(layer: Whitening, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    return FixedFilters(placed, setting, ProductStage(*as_convolution(layer, placed, setting)))


@stage_for.register
def _locally_connected(
    layer: LocallyConnected, placed: Placed, setting: Setting, backend: Backend
) -> Stage:
    return LocalStage(placed, setting, layer.window)


class LocalStage(Stage):
    """Its biases go by position, so it adds them itself."""

    learns = reads_input = True

    def __init__(self, placed: Placed, setting: Setting, window: Window) -> None:
        super().__init__(placed, setting)
        self._sizes = self.output_shape[-1], *self.geometry(window)

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        weights, biases = self.values["weight"], self.values.get("bias")
        tape.add("local_predict", y.size, y, x, weights, biases, *self._sizes)

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        if dx is not None:
            tape.add("local_feed_back", dx.size, dx, dy, self.values["weight"], *self._sizes)
        if gain is None:
            return
        gradient = self.changes["weight"]
        tape.add("local_learn", gradient.size, gradient, x, dy, len(x), gain, *self._sizes)
        if "bias" in self.changes:
            batch_mean(tape, self.changes["bias"], dy)
            mix(tape, self.changes["bias"], [(gain * len(dy), self.changes["bias"])])


@stage_for.register
def _sparse(layer: Sparse, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    return SparseStage(placed, setting, backend, layer)


class SparseStage(Stage):
    """Masked synapses, less their bias."""

    learns = reads_input = True

    def __init__(self, placed: Placed, setting: Setting, backend: Backend, layer: Sparse) -> None:
        super().__init__(placed, setting)

        def uploaded(indices: Array) -> Array:
            array = backend.zeros(indices.shape, np.int32)
            backend.upload(array, indices)
            return array

        self._by_output = Fan(*map(uploaded, layer.by_output))
        self._by_input = Fan(*map(uploaded, layer.by_input))
        self._ends = uploaded(layer.mask.tocoo().row), self._by_output.others

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        self._gather(tape, y, x, self._by_output)

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        if gain is not None:
            gradient, sizes = self.changes["weight"], (*dy.shape, x.shape[1])
            tape.add("sparse_correlate", gradient.size, gradient, dy, x, *sizes, *self._ends, gain)
        if dx is not None:
            self._gather(tape, dx, dy, self._by_input)

    def _gather(self, tape: Tape, out: Array, sent: Array, fan: Fan) -> None:
        sizes = out.shape[1], sent.shape[1]
        tape.add("sparse_gather", out.size, out, sent, self.values["weight"], *sizes, *fan)


class ResponseStage(Stage):
    """A bias, an activation and a max pool in one pass. Any of them may be missing.

    `last` is the last of those layers, and `synapses` the stage whose bias it adds.
    """

    def __init__(
        self,
        last: Placed,
        setting: Setting,
        zeros: Callable[..., Array],
        synapses: Stage | None,
        function: Layer,
    ) -> None:
        super().__init__(last, setting)
        self._bias = self._bias_gradient = self._slopes = self._winners = None
        if synapses:
            self.input_shape = synapses.output_shape
            self._bias, self._bias_gradient = synapses.values["bias"], synapses.changes["bias"]
        code, constants = encode(function)
        self._function, whole = (code, *constants), (setting.capacity, *self.output_shape)
        if isinstance(last.layer, MaxPool):
            self._geometry = self.geometry(last.layer.window)
            self._slopes, self._winners = zeros(whole), zeros(whole, np.int32)
        elif tuned_kind(function) is ReLU:
            self.reads_output = True  # it shows the slope, which saves writing and keeping an array
        elif tuned_kind(function) is not Identity:
            self._slopes = zeros(whole)

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        drive = (x, self._bias, *self._function)
        if self._winners is None:
            tape.add("respond", y.size, y, self._slopes, *drive, x.shape[-1])
        else:
            kept = (self._slopes, self._winners)
            tape.add("respond_and_pool", y.size, y, *kept, *drive, *self._geometry)

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        if self._winners is None:
            tape.add("gate", dx.size, dx, dy, self._slopes, y)
        else:
            tape.add("unpool", dx.size, dx, dy, self._slopes, self._winners, *self._geometry)
        if gain is not None and self._bias is not None:
            sums = channel_sums(tape, dx)
            tape.add("finish_bias", dx.shape[-1], self._bias_gradient, *sums, gain)


@stage_for.register
def _average_pool(layer: AvgPool, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    return AvgPoolStage(placed, setting, layer.window)


class AvgPoolStage(Stage):
    def __init__(self, placed: Placed, setting: Setting, window: Window) -> None:
        super().__init__(placed, setting)
        self._geometry = self.geometry(window)

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        tape.add("average_pool", y.size, y, x, *self._geometry)

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        tape.add("unpool", dx.size, dx, dy, None, None, *self._geometry)


@stage_for.register
def _reshape(
    layer: Flatten | Unflatten, placed: Placed, setting: Setting, backend: Backend
) -> Stage:
    return FlattenStage(placed, setting)


class FlattenStage(Stage):
    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        tape.add("transpose", y.size, y, x, *reshaping(self.input_shape, self.output_shape))

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        tape.add(
            "transpose", dx.size, dx, dy, *reversed(reshaping(self.input_shape, self.output_shape))
        )


@stage_for.register
def _batch_norm(layer: BatchNorm, placed: Placed, setting: Setting, backend: Backend) -> Stage:
    return BatchNormStage(placed, setting, backend.zeros, layer)


class BatchNormStage(Stage):
    """source/batch_norm.cu has the equations."""

    reads_input = spans_batch = True

    def __init__(
        self, placed: Placed, setting: Setting, zeros: Callable[..., Array], layer: BatchNorm
    ) -> None:
        super().__init__(placed, setting)
        self.learns, self._eps, self._channels = layer.affine, layer.eps, self.input_shape[-1]
        self._by_batch = setting.changes is not None
        rows = (zeros((self._channels,)) for _ in range(5))
        self._mean, self._variance, self._slope, self._tilt, self._lift = rows
        if not self._by_batch:
            self._mean, self._variance = self.values["running_mean"], self.values["running_var"]

    def survey_forward(self, tape: Tape, x: Array, track: bool) -> None:
        channels, rows = self._channels, x.size // self._channels
        if self._by_batch:
            sums = channel_sums(tape, x, x, x, x)  # as a shift, x gives its first row
            tape.add("moments", channels, self._mean, self._variance, x, *sums, rows)
            if track:
                mix(tape, self.changes["running_mean"], [(1.0, self._mean)])
                mix(tape, self.changes["running_var"], [(rows / (rows - 1), self._variance)])
        scale = self.values.get("scale")
        tape.add("norm_slopes", channels, self._slope, scale, self._variance, self._eps)

    def forward(self, tape: Tape, piece: Piece, x: Array, y: Array) -> None:
        terms = (self._mean, self._slope, self.values.get("bias"), None, None)
        tape.add("affine", y.size, y, x, *terms, self._channels)

    def survey_backward(self, tape: Tape, x: Array, dy: Array, gain: float | None) -> None:
        if not self._by_batch:
            return  # running statistics do not depend on x, so the tilt and the lift stay zero
        wanted = {} if gain is None else self.changes
        tape.add(
            "norm_feedback",
            self._channels,
            self._tilt,
            self._lift,
            wanted.get("scale"),
            wanted.get("bias"),
            gain or 0.0,
            self._slope,
            self._variance,
            self._eps,
            *channel_sums(tape, dy, None, x, self._mean),
            x.size // self._channels,
        )

    def backward(
        self, tape: Tape, piece: Piece, x: Array, y: Array, dy: Array, dx: Array, gain: float | None
    ) -> None:
        if dx is not None:
            terms = (self._mean, self._tilt, self._lift, dy, self._slope)
            tape.add("affine", dx.size, dx, x, *terms, self._channels)
