"""The options of a run that say which data it takes. `Options` holds these and all the rest."""

from dataclasses import dataclass, replace
from typing import Any, Self

from localpc.data.dataset import Augment, Dataset, checked_share
from localpc.data.loading import FROM_PYTHON, Source, check_name, load_data
from localpc.data.named.catalog import CATALOG, Entry
from localpc.training.choices import option
from neurons.checks import whole
from neurons.paths import user_path

# Users' own images are not mirrored, which can change a class, as from b to d.
OWN = Entry(Augment(2, flip=False), shuffled=False, epochs=50)


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    data: str = option("Data", "Folder of images by class, CSV, .npz, or one of", "digits", CATALOG)
    data_dir: str = option("Data", "Folder that holds the named data sets, or gets them", "data")
    label: str | None = option("Data", "A table's column of classes")
    ignore: str | None = option("Data", "A table's columns to leave out, with commas")
    image_size: int | None = option("Data", "Side of the square that your images are fitted to")
    augment: bool | None = option(
        "Data", "Random shifts and, for objects, flips. On for CIFAR and TinyImageNet"
    )
    train_samples: int | None = option("Data", "Use only this many training samples")
    test_share: float | None = option("Data", "Held out, if your data have no test split: 0.2")
    validation: float | None = option("Data", "Share of the training data to score, not train on")
    split_seed: int = option("Data", "Seeds the test and validation splits that are drawn", 0)

    def load_data(self, source: Source | None = None) -> Dataset:
        """A `source` stands in for `data`."""
        reading = ("label", "ignore", "image_size", "test_share", "split_seed")
        settings = {name: getattr(self, name) for name in reading}
        data = load_data(self.data if source is None else source, self.data_dir, **settings)
        if self.validation:
            data = data.with_validation(self.validation, self.split_seed)
        if self.train_samples is None:
            return data
        if CATALOG.get(self.data, OWN).shuffled:
            return data.first(self.train_samples)
        return data.sampled(self.train_samples, self.split_seed)

    def augmentation(self) -> Augment | None:
        known = CATALOG.get(self.data, OWN)
        wanted = known.augment if self.augment is None else self.augment
        return known.augmentation if wanted else None

    def _data_defaults(self) -> dict[str, Any]:
        """What this data set gives to the options that are left out."""
        for name in ("train_samples", "image_size"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name))
        if self.validation:
            checked_share("validation", self.validation)
        whole("split_seed", self.split_seed, at_least=0)
        if self.data != FROM_PYTHON:
            check_name(self.data)
        known = CATALOG.get(self.data, OWN)
        return {"augment": known.augment, "epochs": known.epochs}

    def _located(self) -> Self:
        """With paths that mean the same from any folder."""
        paths = ["data_dir"] if self.data in (*CATALOG, FROM_PYTHON) else ["data_dir", "data"]
        located: Any = {name: str(user_path(getattr(self, name)).absolute()) for name in paths}
        return replace(self, **located)
