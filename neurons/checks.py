"""Argument checks, so that every description fails where it is made, in the same words."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real


class PartError(TypeError, ValueError):
    """A part of the user's own is not written as its kind must be. The message says how."""


def one_of(what: str, name: object, known: Collection[str]) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what}: expected one of {', '.join(known)}, got {name!r}")
    if name not in known:
        close = get_close_matches(name.lower(), known, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise ValueError(f"{what}: unknown name {name!r}{hint}; choose from {', '.join(known)}")
    return name


def several_of(what: str, names: str | Collection[str], known: Collection[str]) -> frozenset[str]:
    """From a list, or a string with commas."""
    if not isinstance(names, Collection):
        raise TypeError(f"{what}: expected a list of names, got {names!r}")
    listed = map(str.strip, names.split(",")) if isinstance(names, str) else names
    return frozenset(one_of(what, name, known) for name in listed)


def whole(what: str, value: object, at_least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{what}: expected a whole number, got {value!r}")
    if int(value) < at_least:
        raise ValueError(f"{what}: must be at least {at_least}, got {value}")
    return int(value)


def number(what: str, value: object, at_least: float = -math.inf, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{what}: expected a number, got {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{what}: must be finite, got {value}")
    if result < at_least:
        raise ValueError(f"{what}: must be at least {at_least:g}, got {value}")
    if result >= below:
        raise ValueError(f"{what}: must be below {below:g}, got {value}")
    return result


def positive(what: str, value: object) -> float:
    result = number(what, value)
    if result <= 0:
        raise ValueError(f"{what}: must be above 0, got {value}")
    return result


def share(what: str, value: object) -> float:
    result = number(what, value, at_least=0)
    if result > 1:
        raise ValueError(f"{what}: must be at most 1, got {value}")
    return result


def flag(what: str, value: object) -> bool:
    if value not in (True, False):
        raise TypeError(f"{what}: expected True or False, got {value!r}")
    return bool(value)


def instance(what: str, value: object, kind: type, remedy: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{what}: expected a {kind.__name__}, got {type(value).__name__}; {remedy}")


def pair(what: str, value: object, at_least: int = 1) -> tuple[int, int]:
    """A height and a width, from one number or two."""
    values = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{what}: expected one number or (height, width), got {value!r}")
    return whole(what, values[0], at_least), whole(what, values[1], at_least)


def set_fields(description: object, **fields: object) -> None:
    """Store checked values in a frozen dataclass while it is being built."""
    for name, value in fields.items():
        object.__setattr__(description, name, value)


@contextmanager
def blamed_on(place: str, *others: type[Exception]) -> Iterator[None]:
    """Says where bad input stands. A wrong type in a file is a bad value like any other."""
    faults: tuple[type[Exception], ...] = (ValueError, TypeError, OverflowError, *others)
    try:
        yield
    except faults as error:
        raise ValueError(f"{place}: {error}") from None
