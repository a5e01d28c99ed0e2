"""TOML files that users write."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neurons.checks import blamed_on


def read_toml(path: Path, kind: str, largest: int) -> dict[str, Any]:
    if path.stat().st_size > largest:
        raise ValueError(f"a {kind} holds at most {largest:,} bytes; is this one?")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not valid TOML: {error}") from None


@contextmanager
def opened_toml(what: str, path: Path, kind: str, largest: int) -> Iterator[dict[str, Any]]:
    """The file's tables. A bad value that is met while they are in use is blamed on the file."""
    with blamed_on(f"{what}: {path}"):
        yield read_toml(path, kind, largest)
