"""A graph as blocks of one matrix. Topologies, matrices and model files all come down to this."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from localpc.model.network import Network
from neurons.activations import Activation
from neurons.checks import one_of
from neurons.graph import Graph, Module, Projection
from neurons.layers import Dense, Flatten, Layer, Shape, Unflatten
from neurons.sparse import Sparse

# Where the activation f stands: "after" the synapses, f(sum W a), or "before" them, sum W f(a).
CONVENTIONS = ("after", "before")

# By source and target: a `scipy.sparse` mask, or None where every unit connects to every other.
Blocks: TypeAlias = Mapping[tuple[str, str], Any]


@dataclass(frozen=True)
class Part:
    """A module. The input and the output hold data, so they have no activation."""

    shape: Shape
    activation: Activation | None = None
    precision: float = 1.0

    @property
    def units(self) -> int:
        return math.prod(self.shape)


def wired(
    parts: Mapping[str, Part], blocks: Blocks, convention: str, dtype: DTypeLike, seed: int
) -> Network:
    """A unit has one bias, and its weights start as if all its projections were one."""
    after = one_of("convention", convention, CONVENTIONS) == "after"
    for ends in blocks:
        for role, name in zip(("source", "target"), ends, strict=True):
            one_of(f"{ends[0]}->{ends[1]}: {role}", name, parts)
    order = list(parts).index
    projections: list[Projection] = []
    for source, target in sorted(blocks, key=lambda ends: (order(ends[1]), order(ends[0]))):
        bias = not projections or projections[-1].target != target
        layers = _layers(parts[source], parts[target], blocks[source, target], bias, after)
        projections.append(Projection(source, target, tuple(layers)))
    targets, modules = {target for _, target in blocks}, list[Module]()
    for name, part in parts.items():
        response = [part.activation] if after and part.activation else []
        shape = part.shape if name in targets or modules else None
        modules.append(Module(name, response, shape, part.precision))
    net = Network(Graph(next(iter(parts.values())).shape, modules, projections), dtype, seed)
    _share_fan_in(net)
    return net


def _layers(source: Part, target: Part, mask: Any, bias: bool, after: bool) -> Iterator[Layer]:
    if source.activation and not after:
        yield source.activation
    if len(source.shape) > 1:
        yield Flatten()
    full = mask is None or mask.nnz == math.prod(mask.shape) == target.units * source.units
    yield Dense(target.units, bias) if full else Sparse(mask, bias)
    if len(target.shape) > 1:
        yield Unflatten(target.shape)


def _share_fan_in(net: Network) -> None:
    graph, state, fans = net.graph, net.state(), net.weights.fans
    for module in graph.predicted:
        layers = filter(None, map(graph.synapses_of, graph.incoming(module)))
        keys = [placed.key("weight") for placed in layers]
        for key in keys:
            state[key] *= math.sqrt(fans[key][1] / sum(fans[other][1] for other in keys))
    net.weights.write(state)
