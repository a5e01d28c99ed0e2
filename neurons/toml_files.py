"""TOML files that users write."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def opened_toml(what: str, path: Path, largest: int) -> Iterator[dict[str, Any]]:
    """The file's tables. A bad value that is met while they are in use is blamed on the file."""
    try:
        if path.stat().st_size > largest:
            raise ValueError(f"such a file holds at most {largest:,} bytes; is this one?")
        yield tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text; save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        cause = f"it is not valid TOML: {error}"
    except (ValueError, TypeError, OverflowError) as error:
        cause = str(error)
    raise ValueError(f"{what}: {path}: {cause}")
