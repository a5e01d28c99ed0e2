"""From an `nn.Sequential` to a network. What cannot be reproduced exactly is refused."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from numpy.typing import DTypeLike
from torch import nn

from localpc.bridges.pytorch.layers import ATTRIBUTES, layer_of
from localpc.model.network import Network
from neurons.checks import blamed_on
from neurons.graph import chain
from neurons.layers import Layer, Shape, checked_shape

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def from_torch(module: nn.Module, input_shape: Sequence[int], dtype: DTypeLike) -> Network:
    if not _is_sequence(module):
        raise TypeError(
            f"from_torch: expected a plain nn.Sequential, got {type(module).__name__}; "
            "put the layers in one, or describe the network with localpc.Graph"
        )
    shape = checked_shape(input_shape)
    for part in module.modules():
        if any(hooks for name, hooks in vars(part).items() if name in _HOOKS):
            raise ValueError(
                f"from_torch: a {type(part).__name__} has hooks, which may change what it "
                "computes; remove them"
            )
    layers, originals = [], list(_leaves(module))
    for index, original in enumerate(originals):
        with blamed_on(f"from_torch: layer {index} ({type(original).__name__})"):
            if original.state_dict() and original in originals[:index]:
                raise ValueError("it is used twice, and modules cannot share weights; use a copy")
            layers.append(layer_of(original, shape))
            _check_arrays(original, layers[-1], shape)
            shape = layers[-1].output_shape(shape)
    net = Network(chain(input_shape, layers), dtype)
    if len(list(module.parameters())) != len(net.weights.learned):
        raise ValueError(
            "from_torch: some parameters are shared, or are no layer's weight or bias; "
            "give each layer its own, and remove the rest"
        )
    net.load_state(
        {
            placed.key(role): getattr(original, ATTRIBUTES[role])
            .detach()
            .to("cpu", torch.float64)
            .numpy()
            for placed, original in zip(net.graph.layers(), originals, strict=True)
            for role in placed.arrays
        }
    )
    return net


def _is_sequence(module: object) -> bool:
    return isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward


def _leaves(module: Any) -> Iterator[nn.Module]:
    for child in module:
        yield from _leaves(child) if _is_sequence(child) else [child]


def _check_arrays(module: nn.Module, layer: Layer, shape: Shape) -> None:
    layer.output_shape(shape)
    stored = module.state_dict()
    if not all(parameter.requires_grad for parameter in module.parameters()):
        raise ValueError("it is frozen, and here every weight learns; call requires_grad_() on it")
    for role, wanted in layer.arrays(shape).items():
        found = tuple(stored[ATTRIBUTES[role]].shape)
        if found != wanted:
            raise ValueError(
                f"its {ATTRIBUTES[role]} has shape {found}, but an input of shape {shape} needs "
                f"{wanted}; check input_shape and the layer's size"
            )
