"""From a network to torch's own layers."""

from typing import Any

import numpy as np
import torch
from torch import nn

from localpc.model.network import Network
from neurons import activations
from neurons.checks import instance
from neurons.graph import Placed
from neurons.layers import AvgPool, BatchNorm, Conv, Dense, Flatten, Layer, MaxPool, Role, Unflatten
from neurons.sparse import Sparse

PLAIN: dict[type[Layer], type[nn.Module]] = {
    Flatten: nn.Flatten,
    activations.Identity: nn.Identity,
    activations.ReLU: nn.ReLU,
    activations.Tanh: nn.Tanh,
    activations.Sigmoid: nn.Sigmoid,
    activations.GELU: nn.GELU,
    activations.SiLU: nn.SiLU,
    activations.SELU: nn.SELU,
}
ATTRIBUTES: dict[Role, str] = {
    "weight": "weight",
    "scale": "weight",
    "bias": "bias",
    "running_mean": "running_mean",
    "running_var": "running_var",
}


class MaskedLinear(nn.Module):
    """A `Sparse` layer: its weights are one vector, row by row."""

    def __init__(self, layer: Sparse) -> None:
        super().__init__()
        self.shape = layer.mask.shape
        self.register_buffer(
            "places", torch.tensor(np.array(layer.mask.nonzero()), dtype=torch.long)
        )
        self.weight = nn.Parameter(torch.zeros(layer.mask.nnz))
        self.bias = nn.Parameter(torch.zeros(self.shape[0])) if layer.bias else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        places = tuple(self.get_buffer("places"))
        matrix = self.weight.new_zeros(self.shape).index_put(places, self.weight)
        return nn.functional.linear(x, matrix, self.bias)


class TorchGraph(nn.Module):
    """Any graph as a torch module. `parts` holds the layers of each module and projection."""

    def __init__(self, net: Network) -> None:
        super().__init__()
        self.graph = graph = net.graph
        self.parts = nn.ModuleDict()
        for owner in graph.owners():
            layers = [_filled(placed, net) for placed in graph.layers_of(owner)]
            self.parts[f"[{owner}]"] = nn.Sequential(*layers)  # bare names could be attributes

    def part(self, owner: str) -> Any:
        return self.parts[f"[{owner}]"]

    def prediction(self, module: str, activity: dict[str, torch.Tensor]) -> torch.Tensor:
        """A module's prediction, from those of its sources that are in `activity`."""
        incoming = [p for p in self.graph.incoming(module) if p.source in activity]
        drives = [self.part(p.name)(activity[p.source]) for p in incoming]
        own, like = self.graph.layers_of(module), next(iter(activity.values()))
        shape = own[0].input_shape if own else self.graph.shapes[module]
        total = sum(drives[1:], drives[0]) if drives else like.new_zeros(len(like), *shape)
        prediction: torch.Tensor = self.part(module)(total) if own else total
        return prediction

    def feed_forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        activity = {self.graph.input: x}
        for module in self.graph.modules[1:]:
            activity[module.name] = self.prediction(module.name, activity)
        return activity

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.feed_forward(x)[self.graph.output]


def to_torch(net: Network) -> nn.Module:
    instance("to_torch", net, Network, "pass trainer.net or run.net")
    graph = net.graph
    if graph.recurrent:
        raise ValueError(
            f"to_torch: {graph.recurrent[0].name} does not run forward, and a torch module does "
            "not settle; take the weights from net.state()"
        )
    if graph.is_chain:
        return nn.Sequential(*(_filled(placed, net) for placed in graph.layers()))
    return TorchGraph(net)


def _filled(placed: Placed, net: Network) -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # a new layer draws weights from the caller's generator
        module = _module(placed).to(getattr(torch, net.dtype.name))
    for role in placed.arrays:
        getattr(module, ATTRIBUTES[role]).data = torch.from_numpy(
            net.weights.read(placed.key(role))
        )
    return module


def _module(placed: Placed) -> nn.Module:
    inputs = placed.input_shape[0]
    match layer := placed.layer:
        case Dense():
            return nn.Linear(inputs, layer.units, layer.bias)
        case Sparse():
            return MaskedLinear(layer)
        case Unflatten():
            return nn.Unflatten(1, layer.shape)
        case Conv():
            return nn.Conv2d(
                inputs, layer.channels, layer.kernel, layer.stride, layer.padding, bias=layer.bias
            )
        case MaxPool() | AvgPool():
            pool = nn.MaxPool2d if isinstance(layer, MaxPool) else nn.AvgPool2d
            return pool(layer.kernel, layer.stride, layer.padding)
        case BatchNorm():
            norm = nn.BatchNorm1d if len(placed.input_shape) == 1 else nn.BatchNorm2d
            return norm(inputs, layer.eps, layer.momentum, layer.affine)
        case activations.LeakyReLU():
            return nn.LeakyReLU(layer.slope)
        case activations.HardTanh():
            return nn.Hardtanh(layer.low, layer.high)
    if type(layer) not in PLAIN:
        raise TypeError(f"{placed.name}: torch has no layer like {type(layer).__name__}")
    return PLAIN[type(layer)]()
