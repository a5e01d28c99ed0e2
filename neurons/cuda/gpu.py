"""One GPU, and the one stream on which all work for it is queued. All of CuPy is reached here."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from neurons.backend import Array
from neurons.cuda.kernels import kernel_source
from neurons.layers import Shape

Job: TypeAlias = Callable[[], object]  # queues work, and keeps alive the arrays that it uses
Result = TypeVar("Result")

BLOCK = 256  # threads
MOST_NUMBERS = 1 << 30  # in one array, since kernels index with 32 bits
INSTALL = 'pip install ".[cuda13]" in the clone, or ".[cuda12]" if nvidia-smi shows CUDA 12'
OUT_OF_MEMORY = ("cudaErrorMemoryAllocation", "OUT_OF_MEMORY", "ALLOC_FAILED", "ALLOCATION_FAILED")


class NoGpuError(Exception):
    def __init__(self, cause: str, remedy: str, cupy_installed: bool = True) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause, self.cupy_installed = cause, cupy_installed


class Gpu:
    """Jobs must be called through `run`."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self._device = cupy, cupy.cuda.Device()
        properties = cupy.cuda.runtime.getDeviceProperties(self._device.id)
        self.name: str = properties["name"].decode()
        self.has_narrow_products: bool = properties["major"] >= 8  # Ampere and later
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._lock = threading.RLock()  # another thread's work must not land in a capture
        self._modules: dict[np.dtype[Any], Any] = {}

    def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Not a context manager, which an interrupt can strike before it frees the lock."""
        with self._lock, self._device, self.stream:
            try:
                return work(*arguments)
            except RuntimeError as error:
                # CuPy's pool raises MemoryError, but each library has its own words for it.
                if any(words in str(error) for words in OUT_OF_MEMORY):
                    raise MemoryError(str(error)) from None
                raise

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        if prod(shape) > MOST_NUMBERS:
            raise MemoryError(f"an array on a GPU holds at most {MOST_NUMBERS:,} numbers")
        return self.run(self._cupy.zeros, shape, dtype)

    def copy_of(self, values: NDArray[Any]) -> Array:
        array = self.run(self._cupy.empty, values.shape, values.dtype)
        self.upload(array, values)
        return array

    def upload(self, target: Array, values: NDArray[Any]) -> None:
        self.run(target.set, np.ascontiguousarray(values, target.dtype))

    def download(self, source: Array) -> NDArray[Any]:
        """Waits for all the work that is queued."""
        values: NDArray[Any] = self.run(source.get)
        return values

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        self._cupy.matmul(a, b, out=out)

    def kernel(self, dtype: np.dtype[Any], name: str, items: int, *arguments: Any) -> Job:
        """A launch. Kernels take an int as `int`, a float as `double`, and None as null."""
        function = self.run(self._function, dtype, name)
        words = tuple(map(_sized, (items, *arguments)))
        return partial(function, (-(-items // BLOCK),), (BLOCK,), words)

    def _function(self, dtype: np.dtype[Any], name: str) -> Any:
        if dtype not in self._modules:
            self._modules[dtype] = self._cupy.RawModule(code=kernel_source(dtype))
        return self._modules[dtype].get_function(name)

    def capture(self, jobs: Iterable[Job]) -> Any:
        """A CUDA graph of the jobs, none of which has run. It does not keep their arrays alive."""
        self.stream.begin_capture()
        try:
            for job in jobs:
                job()
        except BaseException:
            with suppress(RuntimeError):  # a failed capture fails again as it ends
                self.stream.end_capture()
            raise
        return self.stream.end_capture()


def _sized(argument: Any) -> Any:
    """CuPy checks no argument's size, and would pass a Python int as 64 bits."""
    if argument is None:
        return np.uint64(0)
    if isinstance(argument, int):
        return np.int32(argument)
    return np.float64(argument) if isinstance(argument, float) else argument


@cache
def open_gpu() -> Gpu:
    """CuPy's current GPU, once a kernel and a matrix product have worked on it."""
    try:
        import cupy  # noqa: PLC0415
    except ImportError as error:
        if error.name == "cupy":
            raise NoGpuError("CuPy is not installed", f"run {INSTALL}", False) from None
        raise NoGpuError(f"CuPy does not load ({gist(error)})", f"run {INSTALL}") from None
    if os.environ.get("CUPY_TF32", "0") != "0":
        raise NoGpuError("CUPY_TF32 would round strict products", "unset it; use precision 'tf32'")
    try:
        if cupy.cuda.runtime.driverGetVersion() == 0:
            raise NoGpuError("there is no NVIDIA driver", f"install one, then run {INSTALL}")
        cupy.cuda.runtime.getDeviceCount()
        gpu = Gpu(cupy)
        _try_out(gpu)
    except NoGpuError:
        raise
    except Exception as error:  # CuPy's errors, such as its compiler's, have no one base class
        raise _diagnosis(error) from None
    return gpu


def gpu_addresses() -> list[str]:
    """The bus address of each GPU that this process sees, if the first one works."""
    try:
        cuda = open_gpu()._cupy.cuda
    except NoGpuError:
        return []
    return [cuda.runtime.deviceGetPCIBusId(n) for n in range(cuda.runtime.getDeviceCount())]


def _try_out(gpu: Gpu) -> None:
    twos, square = gpu.zeros((2, 2), np.float32), gpu.zeros((2, 2), np.float32)
    ones = gpu.copy_of(np.ones((2, 2), np.float32))
    gpu.run(gpu.kernel(ones.dtype, "mix", 4, twos, 2.0, ones, *(0.0, None) * 3))
    gpu.run(gpu.matmul, twos, twos, square)
    if (gpu.download(square) != 8).any():
        raise RuntimeError("a trial product came out wrong")


def _diagnosis(error: Exception) -> NoGpuError:
    if "cudaErrorNoDevice" in str(error):
        remedy = f"check nvidia-smi and CUDA_VISIBLE_DEVICES; on a machine with one, run {INSTALL}"
        return NoGpuError("the NVIDIA driver finds no GPU", remedy)
    if "cudaErrorInsufficientDriver" in str(error):
        return NoGpuError(
            "the NVIDIA driver is too old for this CuPy", f"update it, or run {INSTALL}"
        )
    if "gpu-architecture" in str(error):
        return NoGpuError("this CUDA cannot compile for the GPU", 'before Turing, use ".[cuda12]"')
    if isinstance(error, MemoryError):
        return NoGpuError("the GPU's memory is full", "choose another with CUDA_VISIBLE_DEVICES")
    return NoGpuError(f"the GPU does not work with this CuPy ({gist(error)})", f"run {INSTALL}")


def gist(error: BaseException) -> str:
    """A library's message on one short line. Some run to a page."""
    return " ".join(str(error.__cause__ or error).split())[:200]
