"""From an `nn.Sequential` to a network. What cannot be reproduced exactly is refused."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from numpy.typing import DTypeLike
from torch import nn

from localpc.bridges.pytorch.exporting import ATTRIBUTES, PLAIN
from localpc.model.network import Network
from neurons.activations import HardTanh, LeakyReLU
from neurons.checks import blamed_on, pair
from neurons.graph import chain
from neurons.layers import AvgPool, BatchNorm, Conv, Dense, Layer, MaxPool, Shape, checked_shape

SUPPORTED = (
    "Linear, Conv2d, BatchNorm1d, BatchNorm2d, MaxPool2d, AvgPool2d, AdaptiveAvgPool2d, "
    "AdaptiveMaxPool2d, Flatten, Identity, ReLU, ReLU6, LeakyReLU, Tanh, Hardtanh, Sigmoid, "
    "GELU, SiLU, SELU"
)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_PLAIN = {theirs: ours for ours, theirs in PLAIN.items()}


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
            layers.append(_layer(original, shape))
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


def _layer(module: Any, shape: Shape) -> Layer:
    kind = type(module)  # a subclass may compute anything
    if kind in _PLAIN:
        if kind is nn.GELU:
            _require(module, approximate="none")
        if kind is nn.Flatten and (module.start_dim, module.end_dim) != (1, len(shape)):
            _require(module, start_dim=1, end_dim=-1)
        return _PLAIN[kind]()
    if kind is nn.Linear:
        return Dense(module.out_features, module.bias is not None)
    if kind is nn.Conv2d:
        _require(module, groups=1, dilation=(1, 1), padding_mode="zeros")
        padding = 0 if module.padding == "valid" else module.padding
        return Conv(
            module.out_channels, module.kernel_size, module.stride, padding, module.bias is not None
        )
    if kind in (nn.BatchNorm1d, nn.BatchNorm2d):
        _require(module, track_running_stats=True)
        if module.momentum is None:
            raise ValueError("momentum=None is not supported; give it a number")
        if module.affine and module.bias is None:
            raise ValueError("a scale without a bias is not supported; use bias=True")
        return BatchNorm(module.eps, module.momentum, module.affine)
    if kind is nn.LeakyReLU:
        return LeakyReLU(module.negative_slope)
    if kind in (nn.Hardtanh, nn.ReLU6):
        return HardTanh(module.min_val, module.max_val)
    if kind in (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d):
        return _pool(module, shape)
    if kind in (nn.Softmax, nn.LogSoftmax):
        raise ValueError("it is not supported; remove it, since loss 'ce' applies the softmax")
    raise ValueError(f"it is not supported; remove it, or use one of {SUPPORTED}")


def _pool(module: Any, shape: Shape) -> Layer:
    pool = MaxPool if isinstance(module, nn.MaxPool2d | nn.AdaptiveMaxPool2d) else AvgPool
    if pool is MaxPool:
        _require(module, return_indices=False)
    if hasattr(module, "output_size"):
        rows, columns = pair("output_size", module.output_size)
        if len(shape) != 3 or shape[1] % rows or shape[2] % columns:
            raise ValueError(
                f"{rows}x{columns} does not divide shape {shape}; use a pool of fixed size"
            )
        return pool((shape[1] // rows, shape[2] // columns))
    _require(module, ceil_mode=False)
    if pool is AvgPool:
        _require(module, divisor_override=None)
        if any(pair("padding", module.padding, 0)):
            _require(module, count_include_pad=True)
    elif pair("dilation", module.dilation) != (1, 1):
        _require(module, dilation=1)
    return pool(module.kernel_size, module.stride, module.padding)


def _require(module: nn.Module, **settings: object) -> None:
    for name, wanted in settings.items():
        if getattr(module, name) != wanted:
            raise ValueError(
                f"{name}={getattr(module, name)!r} is not supported; use {name}={wanted!r}"
            )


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
