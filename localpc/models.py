"""The model zoo. Every model fits itself to the input's size and the number of classes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from numpy.typing import DTypeLike

from localpc.graphs.blocks import CONVENTIONS, Part, wired
from localpc.graphs.model_files import opened_model
from localpc.graphs.topologies import chosen_connections, connected
from localpc.network import Network
from neurons.activations import Activation, Identity, as_activation
from neurons.checks import number, one_of, whole
from neurons.graph import Graph, Module, Projection, chain
from neurons.layers import (
    AvgPool,
    BatchNorm,
    Conv,
    Dense,
    Flatten,
    Layer,
    MaxPool,
    Shape,
    checked_shape,
)
from neurons.paths import user_path

# Channels of 3x3 convolutions. P: a 2x2 max pool follows. U: unpadded.
VGGS = {
    "vgg5": "128P 256P 512P 512P",  # Pinchetti et al. 2024
    "vgg7": "128P 128 256P 256U 512P 512U",  # the same
    "vgg9": "128P 128 256P 256 512P 512 512P 512",  # Goemaere et al. 2025
    "vgg11": "64P 128P 256 256P 512 512P 512 512P",  # Simonyan and Zisserman 2015
    "vgg13": "64 64P 128 128P 256 256P 512 512P 512 512P",  # the same
}
WIDTHS = {"mlp": [128, 128, 128], "all-to-all": [256]}  # of the hidden modules, unless given
MODELS = ("mlp", *VGGS, "resnet18", "all-to-all")
INPUT_PRECISION = 0.1  # where it is predicted: hundreds of pixels would drown a few labels


def build(
    model: str | Path,
    input_shape: Sequence[int],
    classes: int,
    *,
    activation: str | Activation = "relu",
    dtype: DTypeLike = "float32",
    seed: int = 0,
    connections: str | Collection[str] = "forward",
    convention: str = "after",
) -> Network:
    """A network by name, or from a TOML file.

    The names are "mlp", "mlp:256,256" (hidden widths), "all-to-all", "all-to-all:256", "vgg5" to
    "vgg13" and "resnet18". `connections` names kinds that an mlp has beside its forward ones.
    """
    shape, function = checked_shape(input_shape), as_activation(activation)
    classes, kinds = whole("classes", classes), checked_wiring(model, connections, convention)
    if path := model_path(model):
        with opened_model(path, function, convention) as file:
            return file.network(shape, classes, dtype, seed)
    model = str(model)
    widths = mlp_widths(model)
    if widths is not None:
        number("model: each width", max(widths), below=1e7)
        if kinds == {"forward"} and convention == "after":
            return Network(_mlp(shape, widths, classes, function), dtype, seed)
        parts = _parts(shape, widths, classes, function)
        blocks = connected(parts, kinds)
        if any(target == "input" for _, target in blocks):
            parts["input"] = Part(shape, precision=INPUT_PRECISION)
        return wired(parts, blocks, convention, dtype, seed)
    if len(shape) != 3:
        raise ValueError(f"model: {model} needs images (C, H, W), not shape {shape}; use 'mlp'")
    try:
        graph = (
            _vgg(shape, VGGS[model], classes, function)
            if model in VGGS
            else _resnet18(shape, classes, function)
        )
    except ValueError as error:
        raise ValueError(
            f"model: {shape[1]}x{shape[2]} images are too small for {model}. {error}"
        ) from None
    return Network(graph, dtype, seed)


def model_path(model: str | Path) -> Path | None:
    """None for a name."""
    is_file = isinstance(model, Path) or (isinstance(model, str) and set(model) & set("./\\"))
    return (
        user_path(model) if is_file and not str(model).startswith(("mlp:", "all-to-all:")) else None
    )


def mlp_widths(model: str) -> list[int] | None:
    """The hidden widths, or None for a known model that has none to choose."""
    name, colon, given = model.partition(":") if isinstance(model, str) else (model, "", "")
    if not (colon and name in WIDTHS):
        return WIDTHS.get(one_of("model", model, MODELS))
    widths = [width.strip() for width in given.split(",")]
    if not all(width.isdecimal() and int(width) for width in widths):
        raise ValueError(
            f"model: cannot read the widths in {model!r}; write them as {name}:256,256"
        )
    return [int(width) for width in widths]


def checked_wiring(
    model: str | Path, connections: str | Collection[str], convention: str
) -> frozenset[str]:
    """The kinds of connection that a named model gets."""
    kinds = chosen_connections(connections) | {"forward"}
    one_of("convention", convention, CONVENTIONS)
    is_file = model_path(model) is not None
    if is_file or mlp_widths(model) is None:  # type: ignore[arg-type]
        if kinds != {"forward"}:
            raise ValueError(f"connections: {model} has its own; leave it out, or use an mlp")
        if convention != "after" and not is_file:
            raise ValueError(f"convention: {model} has its own; leave it out, or use an mlp")
    return kinds | {"all"} if not is_file and str(model).startswith("all-to-all") else kinds


def sketch(model: str, connections: str) -> Graph:
    """A tiny graph that has cycles, or is generative, wherever this model does."""
    kinds, links = checked_wiring(model, connections, "after"), list[tuple[str, str]]()
    if path := model_path(model):
        with opened_model(path, Identity(), "after") as file:
            sizes = {name: min(part.units, 2) for name, part in file.parts.items()}
            kinds, links = file.connections, list(file.projections)
            return _sketch({name: Part((units,)) for name, units in sizes.items()}, kinds, links)
    widths = [min(width, 2) for width in mlp_widths(model) or [2]]
    return _sketch(_parts((2,), widths, 2, Identity()), kinds, links)


def _sketch(parts: dict[str, Part], kinds: Collection[str], links: list[tuple[str, str]]) -> Graph:
    ends = dict.fromkeys([*connected(parts, kinds), *links])
    return Graph((1,), [Module(n, shape=(1,)) for n in parts], [Projection(*pair) for pair in ends])


def _parts(shape: Shape, widths: list[int], classes: int, function: Activation) -> dict[str, Part]:
    hidden = {f"hidden{i}": Part((width,), function) for i, width in enumerate(widths, 1)}
    return {"input": Part(shape), **hidden, "output": Part((classes,))}


def _mlp(shape: Shape, widths: list[int], classes: int, activation: Activation) -> Graph:
    layers: list[Layer] = [Flatten()] if len(shape) > 1 else []
    for width in widths:
        layers += [Dense(width), activation]
    return chain(shape, [*layers, Dense(classes)])


def _vgg(shape: Shape, plan: str, classes: int, activation: Activation) -> Graph:
    layers: list[Layer] = []
    for entry in plan.split():
        layers += [Conv(int(entry.rstrip("PU")), 3, padding=0 if "U" in entry else 1), activation]
        if "P" in entry:
            layers.append(MaxPool(2))
    return chain(shape, [*layers, Flatten(), Dense(classes)])


def _resnet18(shape: Shape, classes: int, activation: Activation) -> Graph:
    """He et al. 2016, with the 3x3 stem for small images. A shortcut is a second projection."""
    modules, projections = [Module("input")], []

    def connect(source: str, target: str, channels: int, kernel: int = 3, stride: int = 1) -> None:
        convolution = Conv(channels, kernel, stride, kernel // 2, bias=False)
        projections.append(Projection(source, target, [convolution, BatchNorm()]))

    modules.append(Module("stem", [activation]))
    connect("input", "stem", 64)
    strides = (1, 1, 2, 1, 2, 1, 2, 1)
    for index, stride in enumerate(strides):
        source, channels = modules[-1].name, 64 * 2 ** (index // 2)
        middle, end = f"block{index + 1}a", f"block{index + 1}b"
        modules += [Module(middle, [activation]), Module(end, [activation])]
        connect(source, middle, channels, stride=stride)
        connect(middle, end, channels)
        if stride == 1:
            projections.append(Projection(source, end))
        else:
            connect(source, end, channels, kernel=1, stride=stride)
    last_map = -(-shape[1] // 8), -(-shape[2] // 8)
    modules[-1] = Module(end, [activation, AvgPool(last_map), Flatten()])
    projections.append(Projection(end, "output", [Dense(classes)]))
    return Graph(shape, [*modules, Module("output")], projections)
