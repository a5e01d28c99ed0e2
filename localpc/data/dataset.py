"""Labelled samples in memory, as they were read, and how to prepare them for a network."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localpc.model.batches import check_labels
from neurons.checks import flag, instance, number, set_fields, whole
from neurons.layers import Shape


@dataclass(frozen=True, eq=False)
class Split:
    """Samples, batch first with images as (N, C, H, W), and their integer labels."""

    x: NDArray[Any]
    y: NDArray[Any]

    def __post_init__(self) -> None:
        set_fields(self, x=np.asarray(self.x), y=np.asarray(self.y))
        if self.x.ndim < 2 or not len(self.x) or self.x.dtype.kind not in "biuf":
            raise ValueError(
                f"Split.x: expected a batch of numbers, got {self.x.dtype} {self.x.shape}"
            )
        if self.y.shape != self.x.shape[:1] or self.y.dtype.kind not in "iu":
            raise ValueError(
                f"Split.y: expected {len(self.x)} integer labels, got {self.y.dtype} {self.y.shape}"
            )
        if self.x.dtype.kind == "f" and not np.isfinite(self.x).all():
            sample = np.argwhere(~np.isfinite(self.x))[0, 0]
            raise ValueError(
                f"Split.x: sample {sample} holds NaN or infinity; remove or replace it"
            )

    @classmethod
    def joined(cls, parts: Sequence["Split"]) -> "Split":
        return cls(np.concatenate([p.x for p in parts]), np.concatenate([p.y for p in parts]))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Split":
        return Split(self.x[rows], self.y[rows])

    def slices(self, size: int) -> Iterator["Split"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def divided(self, option: str, share: float, seed: int) -> tuple["Split", "Split"]:
        """What is kept, and a `share` of each class that is drawn at random. Order is kept.

        A class of two or more gives at least one sample to each side.
        """
        shuffled = np.random.default_rng(seed).permutation(len(self))
        by_class = shuffled[np.argsort(self.y[shuffled], kind="stable")]
        sizes = np.unique(self.y, return_counts=True)[1]
        quotas = np.rint(checked_share(option, share) * sizes).clip(1, sizes - 1)
        places = np.arange(len(self)) - np.repeat(sizes.cumsum() - sizes, sizes)
        drawn = np.zeros(len(self), bool)
        drawn[by_class] = places < np.repeat(quotas, sizes)
        if not drawn.any():
            raise ValueError(
                f"{option}: no class has two samples, so none can be held out; "
                "check the labels, or add samples"
            )
        return self[~drawn], self[drawn]


def checked_share(option: str, share: float) -> float:
    if not 0 < number(option, share) < 1:
        raise ValueError(f"{option}: expected a share between 0 and 1, such as 0.1, got {share:g}")
    return share


@dataclass(frozen=True)
class Standardize:
    """(x - mean) / std, for each channel of an image or each feature of a vector."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def fitted(cls, split: Split) -> "Standardize":
        axes = (0, *range(2, split.x.ndim))
        count = split.x.size // split.x.shape[1]
        # In slices, because a float64 copy of a whole data set would dwarf the network.
        mean = (
            sum(part.x.sum(axes, np.float64, keepdims=True) for part in split.slices(512)) / count
        )
        spread = sum(np.square(part.x - mean).sum(axes) for part in split.slices(512)) / count
        varies = split.x.max(axes) > split.x.min(axes)
        return cls(
            tuple(np.ravel(mean).tolist()), tuple(np.where(varies, np.sqrt(spread), 1).tolist())
        )

    def __call__(self, x: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        shape = (-1,) + (1,) * (x.ndim - 2)
        mean, std = (np.array(values, dtype).reshape(shape) for values in (self.mean, self.std))
        standard: NDArray[Any] = np.subtract(x, mean, dtype=dtype)
        standard /= std
        return standard

    def undone(self, standard: NDArray[Any]) -> NDArray[Any]:
        shape = (-1,) + (1,) * (standard.ndim - 2)
        return np.asarray(standard * np.reshape(self.std, shape) + np.reshape(self.mean, shape))


@dataclass(frozen=True)
class Augment:
    """A random crop from the image padded with `shift` black pixels, and a mirror half the time.

    With `reflect`, the padding is the image's own reflection instead.
    """

    shift: int = 4
    flip: bool = True
    reflect: bool = False

    def __post_init__(self) -> None:
        whole("Augment.shift", self.shift, at_least=0)
        flag("Augment.flip", self.flip)
        flag("Augment.reflect", self.reflect)

    def moves(self, batch: Shape, rng: np.random.Generator) -> NDArray[Any]:
        """For each image: how far down and right its crop lies, and whether that is mirrored."""
        if len(batch) != 4:
            raise ValueError(f"augment: needs images, not shape {batch[1:]}; turn it off")
        if self.reflect and self.shift >= min(batch[2:]):
            raise ValueError(f"shift: {self.shift} is more than these images can reflect; lower it")
        shifts = rng.integers(2 * self.shift + 1, size=(2, batch[0])) - self.shift
        return np.vstack([shifts, rng.random(batch[0]) < 0.5 if self.flip else 0 * shifts[0]])

    def __call__(self, images: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        down, right, mirrored = self.moves(images.shape, rng)
        border = [(0, 0), (0, 0), (self.shift, self.shift), (self.shift, self.shift)]
        padded = np.pad(images, border, "reflect" if self.reflect else "constant")
        axes: Any = (1, 2, 3)  # older stubs of NumPy allow only one
        crops = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], axes)
        chosen: NDArray[Any] = crops[range(len(images)), 0, down + self.shift, right + self.shift]
        chosen[mirrored == 1] = chosen[mirrored == 1, :, :, ::-1]
        return chosen


@dataclass(frozen=True, eq=False)
class Dataset:
    """`standardize` is fitted to the training split alone.

    `columns` names a table's features. `white` is that pixel's value, if the samples are images.
    """

    train: Split
    test: Split
    classes: Sequence[str]
    validation: Split | None = None
    columns: Sequence[str] | None = None
    white: int | None = None
    standardize: Standardize = field(init=False)

    def __post_init__(self) -> None:
        for split in self.splits:
            instance("Dataset", split, Split, "wrap the arrays as localpc.Split(x, y)")
        instance("Dataset.classes", self.classes, Collection, "give a name for each class")
        for name, split in zip(("training", "test", "validation"), self.splits, strict=False):
            if split.x.shape[1:] != self.input_shape:
                raise ValueError(
                    f"Dataset: training samples have shape {self.input_shape}, and {name} samples "
                    f"{split.x.shape[1:]}; make them agree"
                )
            check_labels(split.y, len(self.classes))
        set_fields(self, classes=tuple(self.classes), standardize=Standardize.fitted(self.train))

    @property
    def input_shape(self) -> Shape:
        return self.train.x.shape[1:]

    @property
    def splits(self) -> tuple[Split, ...]:
        """For training, for testing, and for validation if there is one."""
        return self.train, self.test, *([] if self.validation is None else [self.validation])

    def digest(self) -> str:
        """Changes if any sample, label or class name does, or their order."""
        digest = hashlib.sha256(repr([str(name) for name in self.classes]).encode())
        for split in self.splits:
            digest.update(f"{split.x.shape} {split.x.dtype}".encode())
            digest.update(split.y.astype("<i8").tobytes())
            for part in split.slices(512):
                digest.update(part.x.tobytes())
        return digest.hexdigest()

    def with_validation(self, share: float, seed: int = 0) -> "Dataset":
        """With this share of each class moved from the training split to a validation split."""
        if self.validation is not None:
            raise ValueError("validation: the data come with a validation split; leave it out")
        train, validation = self.train.divided("validation", share, seed)
        return replace(self, train=train, validation=validation)

    def first(self, count: int) -> "Dataset":
        """With only the first `count` training samples."""
        return replace(self, train=self.train[:count])

    def sampled(self, count: int, seed: int) -> "Dataset":
        """With only `count` training samples, drawn at random and kept in order."""
        drawn = np.random.default_rng(seed).permutation(len(self.train))[:count]
        return replace(self, train=self.train[np.sort(drawn)])
