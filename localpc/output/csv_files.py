"""Tables for a spreadsheet."""

import csv
from pathlib import Path
from typing import Any

from neurons.paths import user_path


def write_csv(path: str | Path, lines: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        value = "; ".join(value) if isinstance(value, tuple) else value
        # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if isinstance(value, str) and value.startswith((*"=+-@",)) else value

    with user_path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([lines[0], *(map(cell, line.values()) for line in lines)])
