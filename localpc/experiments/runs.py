"""A run: a trained network with what it needs to be used again, or to train further."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from localpc.data.dataset import Dataset
from localpc.data.loading import Source
from localpc.data.named.catalog import CATALOG
from localpc.data.own.arrays import as_array
from localpc.data.samples import SampleReader
from localpc.experiments.storage.folder import claimed
from localpc.experiments.storage.prediction_format import rebuild_predictor
from localpc.experiments.storage.run_format import read_run, write_run
from localpc.experiments.storage.stored_run import StoredRun
from localpc.model.batches import checked_inputs
from localpc.training.predicting import Predictor
from localpc.training.scoring import Score, score
from localpc.training.trainer import Trainer
from neurons.checks import flag
from neurons.paths import user_path


@dataclass(frozen=True)
class Prediction:
    source: str  # an image's path, a table's path and line, or an array's row
    name: str  # of the class
    probability: float | None  # the softmax's, if the run's loss was "ce"


@dataclass(frozen=True, repr=False)
class Run(StoredRun):
    @property
    def test_accuracy(self) -> float:
        """After the last whole epoch."""
        if not self.history:
            raise ValueError("run: it stopped within its first epoch; finish it with --resume")
        return self.history[-1].test_accuracy

    @property
    def counted(self) -> bool:
        return bool(self.history) and all(epoch.ledger for epoch in self.history)

    def trainer(self, device: str = "auto") -> Trainer:
        """One for `net` in the state that training left it in, but in strict precision."""
        trainer = replace(self.options, device=device, precision="strict").trainer(self.net)
        if self.trainer_state is not None:
            trainer.load_state(self.trainer_state)
        return trainer

    def carry_over(self, trainer: Trainer, prefixes: Sequence[str]) -> None:
        """Give a trainer with other settings these parts of the run's state, where it has them."""
        own = {k: v for k, v in (self.trainer_state or {}).items() if k.startswith(tuple(prefixes))}
        trainer.load_state({key: own.get(key, new) for key, new in trainer.state().items()})

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Outputs for raw samples, which are standardised as the training data were."""
        raw = checked_inputs(as_array(x), self.net.graph, self.net.dtype)
        return self._predictor(self.net.device).predict(self.standardize(raw, self.net.dtype))

    def classify(self, *sources: str | Path | ArrayLike) -> list[Prediction]:
        """The class of each sample in image files, folders, tables, .npz files or raw batches."""
        known = CATALOG.get(self.options.data)
        white = known.white if known else self.white
        read, predictions = SampleReader(self.net.graph.input_shape, self.columns, white), []
        for source in sources:
            if isinstance(source, str | os.PathLike):
                for places, x in read(user_path(os.fspath(source))):
                    predictions += self._named(places, self.predict(x))
            else:
                outputs = self.predict(source)
                predictions += self._named([f"[{row}]" for row in range(len(outputs))], outputs)
        return predictions

    def evaluate(
        self,
        data_dir: str | Path | None = None,
        device: str = "auto",
        *,
        data: Source | None = None,
    ) -> Score:
        """Score the test split again, in strict precision. The data are found by `load_data`."""
        test, batch_size = self.load_data(data_dir, data).test, self.options.batch_size or 1
        return score(self._predictor(device), test, self.standardize, batch_size)

    def load_data(self, data_dir: str | Path | None = None, data: Source | None = None) -> Dataset:
        """The data that it was trained and tested on.

        Give `data_dir` if a named data set moved, and `data` if your own did or came from Python.
        """
        options = replace(self.options, data_dir=str(data_dir or self.options.data_dir))
        found = options.load_data(data)
        if self.data_digest not in (None, found.digest()):
            # A split drawn from other data would put samples that were trained on into the test.
            if data is not None or options.data not in CATALOG:
                raise ValueError(
                    "data: these are not the data that the run was trained and tested on; restore "
                    "those, or classify new samples with localpc predict"
                )
            warnings.warn(f"this copy of {options.data} is not the run's own", stacklevel=3)
        return found

    def save(self, folder: str | Path) -> None:
        """To a new or empty folder."""
        with claimed(folder) as path:
            write_run(self, path)

    @cached_property
    def _predictors(self) -> dict[str, Predictor]:
        return {}

    def _predictor(self, device: str) -> Predictor:
        """A run that names code predicts by what that code wrote at the time, and runs none."""
        if device not in self._predictors:
            if self.prediction:
                self._predictors[device] = rebuild_predictor(self.prediction, self, device)
            else:
                self._predictors[device] = self.trainer(device).predictor
        return self._predictors[device]

    def _named(self, places: list[str], outputs: NDArray[Any]) -> list[Prediction]:
        best = outputs.argmax(axis=1)
        shares = 1 / np.exp(outputs - outputs.max(axis=1, keepdims=True)).sum(axis=1)
        return [
            Prediction(place, self.classes[index], share if self.options.loss == "ce" else None)
            for place, index, share in zip(places, best, shares.tolist(), strict=True)
        ]

    def __getstate__(self) -> dict[str, Any]:
        """A trainer cannot be copied or pickled, and is soon made again."""
        return {name: value for name, value in vars(self).items() if name != "_predictors"}

    def __repr__(self) -> str:
        o = self.options
        state = f"unfinished after {len(self.history)} of {o.epochs} epochs"
        if self.finished:
            state = f"test accuracy {self.test_accuracy:.4f}"
        return f"Run({o.model} on {o.data} by {o.rule}, {state})"


def load(folder: str | Path, *, trust_code: bool = False) -> Run:
    """Open what `train(out=...)` or `Run.save` wrote, finished or not.

    It imports nothing. With `trust_code`, the code that the run names is run once it is needed.
    """
    run = Run(**read_run(user_path(folder), flag("trust_code", trust_code)))
    for name in run.options.code_names():
        if name.has_changed:
            warnings.warn(f"{name} has changed since {folder} was trained with it", stacklevel=2)
    return run
