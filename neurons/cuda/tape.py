"""A tape: launches recorded once. The fast route replays each stretch as one CUDA graph."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from neurons.cuda.gpu import Job
from neurons.cuda.products import Operands, Product, multiply
from neurons.cuda.route import Route


@dataclass
class _Stretch:
    """Holds the jobs of both routes, so that it can fall back without being recorded again."""

    times: int
    plain: list[Job] = field(default_factory=list)
    fast: list[Job] = field(default_factory=list)
    graph: Any = None


class Tape:
    def __init__(self, route: Route) -> None:
        self._route, self.scratch = route, route.scratch
        self._stretches = [_Stretch(times=1)]

    def begin_stretch(self, times: int) -> None:
        """What is added from now on runs this many times, before the next stretch."""
        if not self._stretches[-1].plain:
            self._stretches.pop()
        self._stretches.append(_Stretch(times))

    def add(self, kernel: str, items: int, *arguments: Any) -> None:
        job = self._route.gpu.kernel(self._route.dtype, kernel, items, *arguments)
        self._stretches[-1].plain.append(job)
        self._stretches[-1].fast.append(job)

    def multiply(self, product: Product, operands: Operands) -> None:
        self._stretches[-1].plain.append(partial(multiply, self._route.gpu, product, operands))
        if self._route.fast:
            with self._route.attempt():
                self._stretches[-1].fast += self._route.fast.jobs(product, operands)

    def __call__(self) -> None:
        """Queue the work, and return without waiting for it."""
        route, gpu = self._route, self._route.gpu
        for stretch in self._stretches:
            if route.fast and stretch.graph is None:
                with route.attempt():
                    stretch.graph = gpu.run(gpu.capture, stretch.fast)
        gpu.run(self._queue)

    def _queue(self) -> None:
        route, gpu = self._route, self._route.gpu
        for stretch in self._stretches:
            jobs = [partial(stretch.graph.launch, gpu.stream)] if route.fast else stretch.plain
            for _ in range(stretch.times):
                for job in jobs:
                    job()
