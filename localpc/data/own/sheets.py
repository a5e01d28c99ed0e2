"""The header and the rows of a CSV file, as spreadsheets and people save one."""

import csv
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import TypeAlias

from localpc.data.own.labelled import tidy

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
LARGEST_FILE = 1_000_000_000  # bytes
DELIMITERS = "\t;|,"  # the comma is last, since it may be a decimal mark
BLANK = " \t\xa0\x1a"  # the last ended files under DOS
SURVEYED = 1000  # rows, from which a table's habits are learnt

Row: TypeAlias = tuple[int, list[str]]  # with the number of its line


@dataclass(frozen=True)
class Sheet:
    delimiter: str
    header: list[str]
    first_rows: list[Row]
    later_rows: Iterator[Row]

    def rows(self) -> Iterator[Row]:
        """Only once."""
        return chain(self.first_rows, self.later_rows)


@contextmanager
def opened_sheet(path: Path) -> Iterator[Sheet]:
    """A `ValueError` within is given the file's name."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"a table holds at most {LARGEST_FILE:,} bytes; use an .npz")
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, SURVEYED))
            delimiter = next((each for each in DELIMITERS if _divides(each, lines)), ",")
            yield _sheet(path, delimiter, _filled_rows(chain(lines, file), delimiter))
    except UnicodeDecodeError:
        raise ValueError(f"data: {path} is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise ValueError(f"data: {path}: {error}") from None


def _divides(delimiter: str, lines: list[str]) -> bool:
    filled = [line for line in lines if line.strip()]
    return 2 * sum(delimiter in line.strip() for line in filled) > len(filled)


def _filled_rows(lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    """Without empty rows and comments, and without the empty cells that end a row."""
    # Strict, because a quote that is left open would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip(BLANK):
                cells.pop()
            if cells and not (len(cells) == 1 and cells[0].startswith("#")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV ({error}); check its quotes") from None


def _sheet(path: Path, delimiter: str, rows: Iterator[Row]) -> Sheet:
    """The header is the first row that is as wide as most. Titles above it are narrower."""
    first = list(islice(rows, SURVEYED))
    if len(first) < 2:
        raise ValueError("it needs a header and rows below it")
    width = mode(len(cells) for _, cells in reversed(first))
    titles = next(index for index, (_, cells) in enumerate(first) if len(cells) >= width)
    line, names = first[titles]
    header = [tidy(name) for name in names]
    if titles:
        warnings.warn(f"{path}: line {line} is taken as the header", stacklevel=1)
    name, uses = Counter(name.casefold() for name in header).most_common(1)[0]
    if uses > 1:
        raise ValueError(
            f"line {line} should be a header with a name for each column, but has {name!r} "
            f"{uses} times"
        )

    def checked(rows: Iterator[Row]) -> Iterator[Row]:
        for line, cells in rows:
            if len(cells) > len(header):
                raise ValueError(
                    f"line {line} has {len(cells)} cells, and the header {len(header)}; name "
                    f"every column, and quote cells that hold {delimiter!r}"
                )
            if cells != names:  # pasted tables repeat their header
                yield line, cells + [""] * (len(header) - len(cells))

    if not (surveyed := list(checked(iter(first[titles + 1 :])))):
        raise ValueError("it needs a header and rows below it")
    return Sheet(delimiter, header, surveyed, checked(rows))
