"""The back end itself: which kernels serve which layers."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from neurons.activations import Activation, Identity
from neurons.backend import Array, Backend, Setting, Stage
from neurons.cpu import elementwise, pointwise, updates
from neurons.cpu.memory import Memory, aligned_zeros
from neurons.cpu.runtime.tape import Tape
from neurons.cpu.stages.activation import ActivationStage
from neurons.cpu.stages.batch_norm import BatchNormStage
from neurons.cpu.stages.flatten import FlattenStage
from neurons.cpu.stages.pooling import AvgPoolStage, MaxPoolStage
from neurons.cpu.stages.products import DenseStage, UnfoldedConv
from neurons.cpu.stages.sparse import SparseStage
from neurons.cpu.stages.winograd_conv import WinogradConv, suits_winograd
from neurons.graph import Placed
from neurons.layers import AvgPool, BatchNorm, Conv, Dense, Flatten, MaxPool, Shape, Unflatten
from neurons.layout import OUTPUTS_LAST
from neurons.sparse import Sparse


class CpuBackend(Backend):
    """Uses `NUMBA_NUM_THREADS` threads, which is one for each core unless it is set.

    Winograd's rounding differs from place to place in an image, so it breaks the exact ties that
    flat regions give a max pool. float64 is there to be compared exactly, and does without it.
    """

    piece_size = 1 << 17
    weight_axes = OUTPUTS_LAST

    def __init__(self, dtype: np.dtype[Any]) -> None:
        super().__init__(dtype)
        self.threads: int = numba.config.NUMBA_NUM_THREADS
        self.winograd = dtype == np.float32
        self._memory = Memory(dtype)

    @property
    def description(self) -> str:
        return f"cpu (threads: {self.threads}, {self.dtype})"

    def direct(self) -> Backend:
        twin = CpuBackend(self.dtype)
        twin.winograd = False
        return twin

    def zeros(self, shape: Shape, dtype: Any = None) -> Array:
        return aligned_zeros(shape, dtype or self.dtype)

    def scratch(self, role: str, shape: Shape) -> Array:
        return self._memory.scratch(role, shape)

    def release_scratch(self) -> None:
        self._memory.release()

    def upload(self, target: Array, values: NDArray[Any]) -> None:
        target[...] = values

    def download(self, source: Array, view: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        return view(source).copy(order="C")

    def tape(self) -> Tape:
        return Tape(self.dtype, self.threads)

    mix = staticmethod(elementwise.mix)
    apply = staticmethod(pointwise.apply)
    total = staticmethod(pointwise.total)
    softmax = staticmethod(elementwise.softmax)
    sum_squares = staticmethod(elementwise.sum_squares)
    count_nonzero = staticmethod(elementwise.count_nonzero)
    judge = staticmethod(updates.judge)
    update = staticmethod(updates.update)
    rescale = staticmethod(updates.rescale)

    def stages(self, layers: Sequence[Placed], setting: Setting) -> list[Stage]:
        waiting = [placed for placed in layers if not isinstance(placed.layer, Identity)]
        stages: list[Stage] = []
        while waiting:
            placed = waiting.pop(0)
            after = waiting[0].layer if waiting else None
            if isinstance(placed.layer, Activation) and isinstance(after, MaxPool):
                context = (waiting.pop(0), setting, self._memory)
                stages.append(MaxPoolStage(*context, after.window, placed.layer))
            else:
                stages.append(self._stage(placed, setting))
        return stages

    def _stage(self, placed: Placed, setting: Setting) -> Stage:
        context, layer = (placed, setting, self._memory), placed.layer
        match layer:
            case Dense():
                return DenseStage(*context)
            case Conv() if self.winograd and suits_winograd(placed, layer.window):
                return WinogradConv(*context, layer.window)
            case Conv():
                return UnfoldedConv(*context, layer.window)
            case MaxPool():
                return MaxPoolStage(*context, layer.window, Identity())
            case AvgPool():
                return AvgPoolStage(*context, layer.window)
            case BatchNorm():
                return BatchNormStage(*context, layer)
            case Sparse():
                return SparseStage(*context, layer)
            case Flatten() | Unflatten():
                return FlattenStage(*context)
            case Activation():
                return ActivationStage(*context, layer)
        raise TypeError(
            f"{placed.name}: the CPU back end has no kernels for {type(layer).__name__}"
        )
