"""From a model's name or file to a network that fits the input and the number of classes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from numpy.typing import DTypeLike

from localpc.model.blocks import CONVENTIONS, Part, wired
from localpc.model.model_files import opened_model
from localpc.model.network import Network
from localpc.model.topologies import chosen_connections, connected
from localpc.model.zoo import VGGS, mlp, resnet18, vgg
from neurons.activations import Activation, Identity, as_activation
from neurons.checks import number, one_of, whole
from neurons.graph import Graph, Module, Projection
from neurons.layers import Shape, checked_shape
from neurons.paths import user_path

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
            return Network(mlp(shape, widths, classes, function), dtype, seed)
        parts = _parts(shape, widths, classes, function)
        blocks = connected(parts, kinds)
        if any(target == "input" for _, target in blocks):
            parts["input"] = Part(shape, precision=INPUT_PRECISION)
        return wired(parts, blocks, convention, dtype, seed)
    if len(shape) != 3:
        raise ValueError(f"model: {model} needs images (C, H, W), not shape {shape}; use 'mlp'")
    try:
        graph = (
            vgg(shape, VGGS[model], classes, function)
            if model in VGGS
            else resnet18(shape, classes, function)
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
