"""A table with a sample in each row: which column is the label, and which are the features."""

import unicodedata
import warnings
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from localpc.data.own.cells import Numbers, is_text, label_of
from localpc.data.own.labelled import Found, Labelled, some_of, tidy
from localpc.data.own.sheets import Sheet, opened_sheet
from localpc.host_memory import check_data_fit

LABEL_NAMES = ("label", "labels", "class", "target")
ROW_NUMBERS = ("", "id", "index", "unnamed: 0")  # in a sorted table they give the label away
SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum", "mean", "average")

Value = TypeVar("Value")


def read_tables(paths: Mapping[str, Path], label: str | None, ignore: Sequence[str]) -> Found:
    """A file for each split. The training file decides the columns."""
    with opened_sheet(paths["train"]) as sheet:
        label, columns = _roles(paths["train"], sheet, label, ignore)
    splits = {}
    for split, path in paths.items():
        with opened_sheet(path) as sheet:
            x, labels, _ = _values(sheet, columns, label)
            _check_labels(labels)
        splits[split] = Labelled(x, labels)
    return Found(splits, columns=columns)


def read_features(path: Path, columns: Sequence[str]) -> tuple[NDArray[Any], list[int]]:
    """These columns, in whatever order the file has them, and the line of each row."""
    with opened_sheet(path) as sheet:
        x, _, lines = _values(sheet, columns, None)
    return x, lines


def _roles(
    path: Path, sheet: Sheet, label: str | None, ignore: Sequence[str]
) -> tuple[str, list[str]]:
    ignored = _places(sheet, ignore)
    names = [name for place, name in enumerate(sheet.header) if place not in ignored]
    numbering = [name for name in names if name.casefold() in ROW_NUMBERS]
    if label is None:
        label = _likely_label(sheet, [name for name in names if name not in numbering])
    label = sheet.header[_places(sheet, [label])[0]]
    if numbering := [name for name in numbering if name != label]:
        if "" in sheet.header[1:]:
            raise ValueError(f"column {sheet.header.index('', 1) + 1} has no name; give it one")
        warnings.warn(
            f"{path}: the column {some_of(numbering)} is left out, as it numbers the rows",
            stacklevel=1,
        )
    if not (columns := [name for name in names if name not in (label, *numbering)]):
        raise ValueError(f"it has no column but the label {label!r}; add the features")
    return label, columns


def _likely_label(sheet: Sheet, names: Sequence[str]) -> str:
    """The one that is named as a label, or else the only one with text, or else y."""
    named = [name for name in names if name.casefold() in LABEL_NAMES]
    if not named and 2 * sum(map(is_text, names)) <= len(names):
        raise ValueError(
            f"its first row ({some_of(names)}) does not look like a header; add one, or if it "
            "is, name the column of classes with --label"
        )
    rows = [cells for _, cells in sheet.first_rows]
    textual = [
        name
        for name, place in zip(names, _places(sheet, names), strict=True)
        if 2 * sum(is_text(cells[place]) for cells in rows) > len(rows)
    ]
    axes = [name for name in names if name.casefold() in ("x", "y")]
    likely = named or textual or [name for name in axes if len(axes) == 1 and name in "yY"]
    if len(likely) != 1:
        raise ValueError(
            f"name the column of classes with --label: it is one of {some_of(likely or names, 12)}"
        )
    return likely[0]


def _places(sheet: Sheet, names: Sequence[str]) -> list[int]:
    places = {name.casefold(): place for place, name in enumerate(sheet.header)}
    if lacking := [name for name in names if tidy(name).casefold() not in places]:
        raise ValueError(f"it has no column {some_of(lacking)}, only {some_of(sheet.header, 12)}")
    return [places[tidy(name).casefold()] for name in names]


def _values(
    sheet: Sheet, columns: Sequence[str], label: str | None
) -> tuple[NDArray[Any], list[str], list[int]]:
    places, label_places = _places(sheet, columns), _places(sheet, [] if label is None else [label])
    surveyed = (cells[place] for _, cells in sheet.first_rows for place in places)
    numbers = Numbers(surveyed, sheet.delimiter)

    def read(reader: Callable[[str], Value], place: int) -> Value:
        try:
            return reader(cells[place])
        except ValueError as error:
            where = f"line {line}, column {sheet.header[place]!r}"
            raise ValueError(f"{where}: {cells[place][:60]!r} {error}") from None

    values, lines = array("d"), []
    labels: list[str] = []
    for line, cells in sheet.rows():
        try:
            values.extend(numbers.row([cells[place] for place in places]))
        except ValueError:
            values.extend(read(numbers.cell, place) for place in places)
        labels += (read(label_of, place) for place in label_places)
        lines.append(line)
        if len(lines) % 4096 == 0:
            check_data_fit("the table", len(values) * values.itemsize)
    return np.frombuffer(values).reshape(-1, len(places)), labels, lines


def _check_labels(labels: Sequence[str]) -> None:
    sizes, spellings = Counter(labels), dict[str, str]()
    for label, size in sizes.items():
        if size == 1 and label.casefold().rstrip(":") in SUMMARIES:
            raise ValueError(f"its row {label!r} looks like a summary, not a sample; remove it")
        # "A" and "a" may well be two classes, and so may the genotypes "Aa" and "aa".
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".\0")
        if len(label) > 2 and (other := spellings.setdefault(plain, label)) != label:
            raise ValueError(
                f"the labels {other!r} and {label!r} are nearly the same; spell them alike, or "
                "rename one"
            )
