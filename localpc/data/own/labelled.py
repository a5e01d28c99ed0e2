"""From samples with named labels to a data set, whatever kind of file they came from."""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localpc.data.dataset import Dataset, Split

MOST_CLASSES = 10_000
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


class Labelled(NamedTuple):
    x: NDArray[Any]
    labels: Sequence[str]


@dataclass(frozen=True)
class Found:
    """What a source holds. If it has no splits of its own, all is under "train"."""

    splits: Mapping[str, Labelled]
    classes: Sequence[str] | None = None  # if it gives their order
    columns: Sequence[str] | None = None
    white: int | None = None

    def dataset(self, source: object, test_share: float | None, seed: int) -> Dataset:
        """A validation split serves as the test split if there is no other."""
        classes = self.classes or sorted(set(self.splits["train"].labels), key=_natural)
        _check_classes(source, classes, self.splits["train"].labels)
        train, *held_out = (
            _numbered(source, name, self.splits[name], classes)
            for name in ("train", "test", "validation")
            if name in self.splits
        )
        if not held_out:
            train, *held_out = train.divided("test_share", test_share or 0.2, seed)
        elif test_share is not None:
            raise ValueError(f"test_share: {source} has a test split of its own; leave it out")
        test, *validation = held_out
        return Dataset(train, test, classes, next(iter(validation), None), self.columns, self.white)


def tidy(name: str) -> str:
    """One spelling for text that looks the same: macOS takes accents apart, and people pad."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more


def _natural(name: str) -> tuple[list[Any], str]:
    """So that 2 comes before 10."""
    parts = re.split(r"(\d{1,30})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _check_classes(source: object, classes: Sequence[str], labels: Sequence[str]) -> None:
    names, sizes = np.unique(np.array(labels, object), return_counts=True)
    if len(names) < 2:
        raise ValueError(
            f"data: {source} has only the class {some_of(list(names))}; give two or more"
        )
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"data: {source} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}; "
            "check that the labels are classes, not measurements"
        )
    lone = list(names[sizes == 1])
    if 2 * len(lone) > len(labels) > 20:
        raise ValueError(
            f"data: most labels in {source} occur only once ({some_of(lone)}); "
            "check that they are classes, not measurements or identifiers"
        )
    if lone:
        warnings.warn(f"{source} has only one training sample of {some_of(lone)}", stacklevel=1)


def _numbered(source: object, name: str, part: Labelled, classes: Sequence[str]) -> Split:
    numbers = {each: number for number, each in enumerate(classes)}
    for label in sorted(set(part.labels) - numbers.keys()):
        alike = [each for each in classes if each.casefold() == label.casefold()]
        if len(alike) != 1:
            raise ValueError(
                f"data: the {name} split of {source} has the class {label!r}, which training "
                "lacks; spell the two alike, or remove it"
            )
        numbers[label] = numbers[alike[0]]
    return Split(part.x, np.array([numbers[label] for label in part.labels]))
