"""A copy of a network with some of its layers exchanged, and the weights that it had."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardware.counting.layer_work import wiring_of
from hardware.wiring import SOURCE, TARGET
from localpc.model.network import Network
from neurons.checks import flag, instance, one_of
from neurons.graph import Graph, Placed
from neurons.layers import AvgPool, BatchNorm, Conv, Flatten, Layer, MaxPool, Role, Unflatten
from neurons.sparse import Sparse

POOLS = ("max", "avg")
MOST_UNSHARED = 30_000_000  # weights; each takes about 100 bytes to build and train

Filled = tuple[Layer, dict[Role, NDArray[Any]]]


def rewire(
    net: Network,
    *,
    locally_connected: bool = False,
    pool: str = "max",
    batch_norm: bool = True,
    precisions: Mapping[str, float] | None = None,
) -> Network:
    """`locally_connected` gives each position of a convolution its own copy of the kernel.

    `pool="avg"` averages where a pool took the largest, and `batch_norm=False` drops that layer.
    """
    instance("rewire", net, Network, "pass trainer.net or run.net")
    graph, old, state = net.graph, net.state(), {}
    averages = one_of("pool", pool, POOLS) == "avg"
    precisions = {graph.module(name).name: value for name, value in (precisions or {}).items()}
    if flag("locally_connected", locally_connected):
        _check_size(graph)

    def exchanged(placed: Placed) -> Iterator[Filled]:
        layer, arrays = placed.layer, {role: old[placed.key(role)] for role in placed.arrays}
        if isinstance(layer, Conv) and locally_connected:
            yield from _unshared(placed, arrays)
        elif isinstance(layer, MaxPool) and averages:
            yield AvgPool(layer.kernel, layer.stride, layer.padding), {}
        elif flag("batch_norm", batch_norm) or not isinstance(layer, BatchNorm):
            yield layer, arrays

    def layers(owner: str) -> list[Layer]:
        new = [filled for placed in graph.layers_of(owner) for filled in exchanged(placed)]
        for index, (_, arrays) in enumerate(new):
            state.update({f"{owner}.{index}.{role}": array for role, array in arrays.items()})
        return [layer for layer, _ in new]

    modules = [
        replace(m, layers=layers(m.name), precision=precisions.get(m.name, m.precision))
        for m in graph.modules
    ]
    projections = [replace(p, layers=layers(p.name)) for p in graph.projections]
    twin = Network(Graph(graph.input_shape, modules, projections), net.dtype)
    twin.load_state(state)
    twin.untrained = net.untrained
    return twin


def _check_size(graph: Graph) -> None:
    count = sum(wiring_of(p).connections for p in graph.layers() if isinstance(p.layer, Conv))
    if count > MOST_UNSHARED:
        raise ValueError(
            f"locally_connected: this network would have {count:,} weights, and the most is "
            f"{MOST_UNSHARED:,}; use fewer channels or smaller images"
        )


def _unshared(placed: Placed, arrays: Mapping[Role, NDArray[Any]]) -> Iterator[Filled]:
    from scipy import sparse  # noqa: PLC0415 - slow to import

    wiring, kernels = wiring_of(placed), arrays["weight"]
    rows, columns = wiring.rows, wiring.columns
    outs, ins, down, across = np.ix_(
        *map(range, (*kernels.shape[:2], len(rows.taps), len(columns.taps)))
    )

    def units(end: int, channels: NDArray[Any]) -> NDArray[Any]:
        place = channels, rows.ends[end][down], columns.ends[end][across]
        return np.asarray(np.ravel_multi_index(place, wiring.shapes[end]), np.int32)

    values = kernels[outs, ins, rows.taps[down], columns.taps[across]]
    ends = [
        np.broadcast_to(u, values.shape).ravel() for u in (units(TARGET, outs), units(SOURCE, ins))
    ]
    shape = math.prod(placed.output_shape), math.prod(placed.input_shape)
    places = sparse.csr_array((np.arange(1, values.size + 1), ends), shape)
    places.sort_indices()
    unshared: dict[Role, NDArray[Any]] = {"weight": values.ravel()[places.data - 1]}
    if "bias" in arrays:
        unshared["bias"] = np.repeat(arrays["bias"], math.prod(placed.output_shape[1:]))
    yield Flatten(), {}
    yield Sparse(places, "bias" in arrays), unshared
    yield Unflatten(placed.output_shape), {}
