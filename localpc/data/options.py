"""The options of a run that say which data it takes. `Options` holds these and all the rest."""

from dataclasses import dataclass, replace
from typing import Any, Self

from localpc.choices import option
from localpc.data.catalog import CATALOG, entry, load_data
from localpc.data.dataset import Augment, Dataset, checked_share
from neurons.checks import whole
from neurons.paths import user_path


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    data: str = option("Data", "Data set", "digits", CATALOG)
    data_dir: str = option("Data", "Folder that holds the data sets", "data")
    augment: bool | None = option("Data", "Random shifts and, for objects, flips. On for cifar10")
    train_samples: int | None = option("Data", "Use only this many training samples")
    validation: float | None = option("Data", "Share of the training data to score, not train on")
    split_seed: int = option("Data", "Seeds the test and validation splits that are drawn", 0)

    def load_data(self) -> Dataset:
        data = load_data(self.data, self.data_dir)
        if self.validation:
            data = data.with_validation(self.validation, self.split_seed)
        return data if self.train_samples is None else data.first(self.train_samples)

    def augmentation(self) -> Augment | None:
        known = entry(self.data)
        wanted = known.augment if self.augment is None else self.augment
        return known.augmentation if wanted else None

    def _data_defaults(self) -> dict[str, Any]:
        """What this data set gives to the options that are left out."""
        if self.train_samples is not None:
            whole("train_samples", self.train_samples)
        if self.validation:
            checked_share("validation", self.validation)
        whole("split_seed", self.split_seed, at_least=0)
        known = entry(self.data)
        return {"augment": known.augment, "epochs": known.epochs}

    def _located(self) -> Self:
        """With paths that mean the same from any folder."""
        return replace(self, data_dir=str(user_path(self.data_dir).absolute()))
