"""A graph as plain data, for JSON. The names here are part of the stored format."""

import base64
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np

from neurons.activations import ACTIVATIONS
from neurons.checks import one_of
from neurons.graph import Graph, Module, Projection
from neurons.layers import AvgPool, BatchNorm, Conv, Dense, Flatten, Layer, MaxPool, Unflatten
from neurons.sparse import Sparse

LAYERS: dict[str, type[Layer]] = {
    "dense": Dense,
    "conv": Conv,
    "max-pool": MaxPool,
    "avg-pool": AvgPool,
    "batch-norm": BatchNorm,
    "flatten": Flatten,
    "unflatten": Unflatten,
    "sparse": Sparse,
    **ACTIVATIONS,
}
_KINDS = {layer: kind for kind, layer in LAYERS.items()}


def describe(graph: Graph) -> dict[str, Any]:
    def layers(owner: Module | Projection) -> list[dict[str, Any]]:
        return [{"kind": _KINDS[type(layer)], **_settings(layer)} for layer in owner.layers]

    return {
        "input_shape": graph.input_shape,
        "modules": [
            {"name": m.name, "layers": layers(m), "shape": m.shape, "precision": m.precision}
            for m in graph.modules
        ],
        "projections": [
            {"source": p.source, "target": p.target, "layers": layers(p)} for p in graph.projections
        ],
    }


def rebuild(description: dict[str, Any]) -> Graph:
    def layer(kind: str, **settings: Any) -> Layer:
        if kind == "sparse":
            settings["mask"] = _unpacked(**settings["mask"])
        return LAYERS[one_of("layer", kind, LAYERS)](**settings)

    def layers(owner: dict[str, Any]) -> list[Layer]:
        return [layer(**entry) for entry in owner["layers"]]

    return Graph(
        description["input_shape"],
        [Module(**m | {"layers": layers(m)}) for m in description["modules"]],
        [Projection(p["source"], p["target"], layers(p)) for p in description["projections"]],
    )


def _settings(layer: Any) -> dict[str, Any]:
    if not isinstance(layer, Sparse):
        return asdict(layer)
    rows, columns = layer.mask.nonzero()
    gaps = np.diff(np.ravel_multi_index((rows, columns), layer.mask.shape), prepend=0)
    packed = base64.b64encode(zlib.compress(gaps.astype("<u8").tobytes(), 1)).decode()
    return {"mask": {"shape": layer.mask.shape, "gaps": packed}, "bias": layer.bias}


def _unpacked(shape: list[int], gaps: str) -> Any:
    """`gaps` are the steps between connections, row by row: 64-bit, deflated, in base 64."""
    from scipy import sparse  # noqa: PLC0415 - slow to import

    try:
        steps = np.frombuffer(zlib.decompress(base64.b64decode(gaps)), "<u8")
    except zlib.error as error:
        raise ValueError(f"a mask is damaged: {error}") from None
    places = np.unravel_index(np.cumsum(steps, dtype=np.int64), shape)
    return sparse.csr_array((np.ones(len(steps), bool), places), tuple(shape))
