"""The fast route's products, by cuDNN. Each is first checked against the plain route."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from neurons.backend import Array
from neurons.cuda.gpu import Gpu, Job
from neurons.cuda.plans import UIDS, plan
from neurons.cuda.products import Operands, Product, multiply

# Rounding gives about 3e-4 in TF32 and 3e-3 in bf16, so a coarser type than was asked for shows.
TOLERANCE = {"strict": 1e-4, "tf32": 2e-3, "bf16": 2e-2}
ALIGNMENT = 16  # bytes; what a plan assumes of its arrays


class FastProducts:
    def __init__(
        self, gpu: Gpu, dtype: np.dtype[Any], precision: str, scratch: Callable[..., Array]
    ) -> None:
        self._gpu, self._dtype, self._precision, self._scratch = gpu, dtype, precision, scratch
        self._plan_type = np.dtype(np.uint16) if precision == "bf16" else dtype
        self._cudnn, self._handle = gpu.run(_open_cudnn, gpu)
        self._plans: dict[Product, Any] = {}

    def jobs(self, product: Product, operands: Operands) -> list[Job]:
        if product not in self._plans:
            self._plans[product] = self._gpu.run(self._checked_plan, product)
        return self._jobs(self._plans[product], product, operands)

    def _checked_plan(self, product: Product) -> Any:
        strict, dtype = self._precision == "strict", self._plan_type.name
        graph = plan(self._cudnn, product, dtype, strict, handle=self._handle)
        self._check(graph, product)
        return graph

    def _jobs(self, graph: Any, product: Product, operands: Operands) -> list[Job]:
        if self._precision != "bf16":
            return [self._execution(graph, product, operands)]
        # cuDNN has no ready engine from bf16 to float32, so the result is narrow too.
        narrow = {n: self._scratch(f"bf16 {n}", a.shape, np.uint16) for n, a in operands.items()}
        kernel, result = self._gpu.kernel, operands[product.result]
        return [
            *(
                kernel(self._dtype, "to_bf16", array.size, narrow[name], array)
                for name, array in operands.items()
                if name != product.result
            ),
            self._execution(graph, product, narrow),
            kernel(self._dtype, "from_bf16", result.size, result, narrow[product.result]),
        ]

    def _execution(self, graph: Any, product: Product, operands: Operands) -> Job:
        for name, array in operands.items():  # cuDNN sees only addresses
            fits = array.size == math.prod(product.shapes[name]) and array.dtype == self._plan_type
            if not (fits and array.flags.c_contiguous and array.data.ptr % ALIGNMENT == 0):
                raise ValueError(f"operand {name} does not suit the plan for {product}")
        workspace = self._scratch("workspace", (max(graph.get_workspace_size(), 1),), np.uint8)
        handle = self._handle

        def execute() -> None:
            addresses = {UIDS[name]: array.data.ptr for name, array in operands.items()}
            graph.execute(addresses, workspace.data.ptr, handle=handle)

        return execute

    def _check(self, graph: Any, product: Product) -> None:
        """On noise, since a real batch's messages may all be zero and prove nothing."""
        gpu, dtype = self._gpu, self._dtype
        operands = {name: gpu.zeros(shape, dtype) for name, shape in product.shapes.items()}
        fills = [gpu.kernel(dtype, "noise", a.size, a, UIDS[n]) for n, a in operands.items()]
        jobs = self._jobs(graph, product, operands)
        for job in jobs:  # cuDNN loads its kernels on first use, which a capture may not allow
            job()
        replay = gpu.capture(jobs)
        for fill in fills:  # only now, so that work which escaped the capture is lost
            fill()
        replay.launch(gpu.stream)
        found = gpu.download(operands[product.result])
        multiply(gpu, product, operands)
        expected = gpu.download(operands[product.result])
        # Rounding goes by the size of the terms, even where the few sums of a tiny layer cancel.
        typical = math.sqrt(_terms(product)) / 3
        with np.errstate(all="ignore"):
            error = np.sqrt(np.square(found - expected).mean()) / typical
        if not error <= TOLERANCE[self._precision]:
            raise ArithmeticError(f"{product} differs from the plain route's by {error:.1e}")


def _terms(product: Product) -> float:
    """How many multiplications go into each number of the result, on average."""
    shapes = product.shapes
    return math.prod(shapes["y"]) * math.prod(shapes["w"][1:]) / math.prod(shapes[product.result])


@cache
def _open_cudnn(gpu: Gpu) -> tuple[Any, int]:
    import cudnn  # noqa: PLC0415

    handle = cudnn.create_handle()
    cudnn.set_stream(handle=handle, stream=gpu.stream.ptr)
    return cudnn, handle
