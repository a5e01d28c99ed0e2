"""From the names and numbers that users give to the objects that they stand for."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, TypeVar, cast

from neurons.checks import one_of
from neurons.plasticity import OPTIMIZERS, Normalize, Optimizer

Kind = TypeVar("Kind")


def option(panel: str, about: str, default: Any = None, choices: Any = ()) -> Any:
    """A field of `Options`, with its help for the command line."""
    about += f": {', '.join(choices)}." if choices else "."
    return field(default=default, metadata={"panel": panel, "help": about})


def choose_normalize(
    given: float | str | Normalize | None, default: float | None
) -> Normalize | None:
    """From an object, a scale, "default", or what the command line gives: "0.9" or "none"."""
    if isinstance(given, str):
        words = {"default": default, "none": None}
        try:
            given = words[given.lower()] if given.lower() in words else float(given)
        except ValueError:
            raise ValueError(
                f"normalize: expected a scale such as 0.9, or none, got {given!r}"
            ) from None
    return given if given is None or isinstance(given, Normalize) else Normalize(given)


def choose_optimizer(
    optimizer: str | Optimizer | None, default: Optimizer, **settings: Any
) -> Optimizer:
    """The optimiser, with each of `settings` that is not None replaced."""
    chosen = default if optimizer is None else named("optimizer", optimizer, OPTIMIZERS, Optimizer)
    if isinstance(optimizer, str) and type(chosen) is type(default):
        chosen = default
    settings = {name: value for name, value in settings.items() if value is not None}
    for name in settings:
        if not hasattr(chosen, name):
            raise ValueError(f"{name}: {type(chosen).__name__} has no such setting; leave it out")
    return replace(chosen, **settings)


def named(what: str, choice: str | Kind, known: Mapping[str, type[Kind]], kind: type[Any]) -> Kind:
    if isinstance(choice, kind):
        return cast(Kind, choice)
    return known[one_of(what, choice, known)]()
