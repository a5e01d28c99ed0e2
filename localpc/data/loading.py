"""From a name, a path or a Python object to a data set."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from localpc.data.dataset import Dataset, checked_share
from localpc.data.files import in_folder
from localpc.data.named.catalog import CATALOG, read_named
from localpc.data.own.arrays import read_arrays, read_npz
from localpc.data.own.folders import read_image_folder
from localpc.data.own.labelled import SPLIT_NAMES, Found
from localpc.data.own.sheets import TABLE_SUFFIXES
from localpc.data.own.tables import read_tables
from localpc.data.streams import gathered, is_pair
from neurons.checks import one_of, whole
from neurons.paths import user_path

FROM_PYTHON = "<from Python>"  # what a run records as its data, if they had no name or path

Source: TypeAlias = str | Path | Dataset | Mapping[str, Any] | Iterable[Any]


def load_data(
    name: Source = "digits",
    data_dir: str | Path = "data",
    *,
    label: str | None = None,
    ignore: str | Sequence[str] | None = None,
    image_size: int | None = None,
    test_share: float | None = None,
    split_seed: int = 0,
) -> Dataset:
    """A known data set, which is found in `data_dir` or downloaded to it, or your own.

    Your own is a folder of images by class, a CSV table, an .npz, a pair (x, y), a dict of arrays,
    or an iterable of batches. If it has no test split, `test_share` of each class is drawn.
    """
    for_tables, for_images = {"label": label, "ignore": ignore}, {"image_size": image_size}
    if test_share is not None:
        checked_share("test_share", test_share)
    whole("split_seed", split_seed, at_least=0)
    if isinstance(name, Dataset) or (isinstance(name, str) and name in CATALOG):
        _refuse(for_tables | for_images | {"test_share": test_share}, "a data set that is ready")
        return name if isinstance(name, Dataset) else read_named(name, user_path(data_dir))
    source = _existing(name) if isinstance(name, str | Path) else "what was passed"
    found: Found
    if not isinstance(source, Path) or source.suffix.lower() == ".npz":
        _refuse(for_tables | for_images, "arrays")
        found = read_arrays(source, read_npz(source) if isinstance(source, Path) else _named(name))
    elif tables := _tables(source):
        _refuse(for_images, "a table")
        ignored = ignore.split(",") if isinstance(ignore, str) else ignore or ()
        found = read_tables(tables, label, ignored)
    elif source.is_dir():
        _refuse(for_tables, "images")
        side = None if image_size is None else whole("image_size", image_size)
        found = read_image_folder(in_folder(source), side)
    else:
        raise ValueError(
            f"data: {source} is no kind of data that localpc reads; give a folder of images by "
            "class, an .npz, or a table saved as .csv"
        )
    return found.dataset(source, test_share, split_seed)


def check_name(name: str) -> None:
    """A bare word that is no file is most likely a known name, misspelt."""
    path = user_path(name)
    if not name or (path.name == name and not path.suffix and not path.exists()):
        try:
            one_of("data", name, CATALOG)
        except ValueError as error:
            raise ValueError(f"{error}, or give the path of your own") from None


def _existing(name: str | Path) -> Path:
    if name == FROM_PYTHON:
        raise ValueError("data: the run's data came from Python; give them again as data")
    check_name(str(name))
    if not (path := user_path(name)).exists():
        raise FileNotFoundError(f"data: {path} does not exist; give the data's path with --data")
    return path


def _tables(path: Path) -> dict[str, Path]:
    """By split: the file itself, or train.csv and its like in a folder that has no folders."""
    if not path.is_dir():
        return {"train": path} if path.suffix.lower() in TABLE_SUFFIXES else {}
    entries = [each for each in sorted(path.iterdir()) if not each.name.startswith(".")]
    tables = {
        SPLIT_NAMES[each.stem.lower()]: each
        for each in entries
        if each.stem.lower() in SPLIT_NAMES and each.suffix.lower() in TABLE_SUFFIXES
    }
    return tables if "train" in tables and not any(map(Path.is_dir, entries)) else {}


def _named(source: Any) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, Iterable) or hasattr(source, "shape"):
        raise TypeError(
            f"data: expected a name, a path, (x, y) or batches, got {type(source).__name__}"
        )
    return dict(zip("xy", source if is_pair(source) else gathered(source), strict=True))


def _refuse(options: Mapping[str, object], kind: str) -> None:
    for option, value in options.items():
        if value is not None:
            raise ValueError(f"{option}: it does not apply to {kind}; leave it out")
