"""Files with no labels, as raw samples for a trained network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from localpc.data.files import Files, in_folder
from localpc.data.images import is_image, read_images
from localpc.data.own.arrays import as_samples, by_role, read_npz
from localpc.data.own.folders import warn_of_strays
from localpc.data.own.sheets import TABLE_SUFFIXES
from localpc.data.own.tables import read_features
from neurons.layers import Shape

IMAGES_AT_ONCE = 1024


@dataclass(frozen=True)
class SampleReader:
    """Reads files as a run's training data were read."""

    shape: Shape
    columns: Sequence[str] | None
    white: int | None

    def __call__(self, path: Path) -> Iterator[tuple[list[str], NDArray[Any]]]:
        """Batches, each with the words for where its samples came from."""
        suffix = path.suffix.lower()
        if not path.exists():
            raise FileNotFoundError(f"files: {path} does not exist; check the name")
        if path.is_dir():
            yield from self._images(in_folder(path))
        elif is_image(path.name):
            yield from self._images(Files(path.parent, [path.name], lambda _: path.read_bytes()))
        elif suffix in TABLE_SUFFIXES:
            if self.columns is None:
                raise ValueError(f"files: {path} is a table, but the run was not trained on one")
            x, lines = read_features(path, self.columns)
            yield [f"{path}:{line}" for line in lines], x
        elif suffix in (".npz", ".npy"):
            x = self._array(path)
            yield [f"{path}[{row}]" for row in range(len(x))], x
        else:
            raise ValueError(f"files: {path} is no image, folder, CSV table, .npz or .npy")

    def _images(self, files: Files) -> Iterator[tuple[list[str], NDArray[Any]]]:
        if self.white is None or self.shape[0] not in (1, 3):
            given = "a CSV table" if self.columns else "an .npz of samples on the same scale"
            raise ValueError(f"files: the run was not trained on plain images; give {given}")
        if not (names := sorted(filter(is_image, files.names))):
            raise ValueError(f"files: {files.place} holds no images; name a folder that does")
        warn_of_strays(files.place, sorted(set(files.names) - set(names)), "are no images")
        for start in range(0, len(names), IMAGES_AT_ONCE):
            some = names[start : start + IMAGES_AT_ONCE]
            x = read_images(files, some, self.shape)
            scaled = x if self.white == 255 else x * (self.white / 255)
            yield [str(files.place / name) for name in some], scaled

    def _array(self, path: Path) -> NDArray[Any]:
        found = by_role(path, read_npz(path))
        x = found.get(("test", "x"), found.get(("train", "x")))
        if x is None:
            raise ValueError(f"files: {path} has no array x or x_test; save the samples as x")
        if x.shape[1:] == self.shape:
            return x
        # Failing that, it is a batch with its channels elsewhere, or a single sample.
        for batch in (x, x[None]):
            if (
                2 <= batch.ndim <= 4
                and (arranged := as_samples(path, batch)).shape[1:] == self.shape
            ):
                return arranged
        raise ValueError(
            f"files: {path} has shape {x.shape}, but the run takes samples of shape {self.shape}"
        )
