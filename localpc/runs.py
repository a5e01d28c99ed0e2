"""A run: a trained network with what it needs to be used again, or to train further."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, NDArray

from localpc.batches import checked_inputs
from localpc.data.dataset import Standardize
from localpc.fitting import Epoch, EpochSoFar, Score, score
from localpc.network import Network
from localpc.options import Options
from localpc.storage.folder import claimed
from localpc.storage.run_format import read_run, write_run
from localpc.trainer import Trainer
from neurons.paths import user_path


@dataclass(frozen=True, repr=False)
class Run:
    net: Network
    options: Options
    classes: tuple[str, ...]
    standardize: Standardize
    history: list[Epoch]
    trained_on: str  # the device, route and precision at the end, in words
    audit: dict[str, Any] | None = None
    finished: bool = True  # if not, `net` is that of the last checkpoint
    versions: dict[str, str] = field(default_factory=dict)
    data_digest: str | None = None
    columns: list[str] | None = None  # the features, if the data were a table
    replanned: list[dict[str, Any]] = field(default_factory=list)  # earlier totals of epochs
    trainer_state: dict[str, NDArray[Any]] | None = field(default=None, compare=False)
    epoch_so_far: EpochSoFar | None = None  # if it was interrupted within an epoch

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

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Outputs for raw samples, which are standardised as the training data were."""
        raw = checked_inputs(x, self.net.graph, self.net.dtype)
        model = self.trainer(self.net.device) if self.net.graph.recurrent else self.net
        return model.predict(self.standardize(raw, self.net.dtype))

    def evaluate(self, data_dir: str | Path | None = None, device: str = "auto") -> Score:
        """Score the test split again, in strict precision. Give `data_dir` if the data moved."""
        data = replace(self.options, data_dir=str(data_dir or self.options.data_dir)).load_data()
        model = self.trainer(device) if self.net.graph.recurrent else self.net.to(device)
        return score(model, data.test, self.standardize)

    def save(self, folder: str | Path) -> None:
        """To a new or empty folder."""
        with claimed(folder) as path:
            write_run(self, path)

    def __repr__(self) -> str:
        o = self.options
        state = f"unfinished after {len(self.history)} of {o.epochs} epochs"
        if self.finished:
            state = f"test accuracy {self.test_accuracy:.4f}"
        return f"Run({o.model} on {o.data} by {o.rule}, {state})"


def load(folder: str | Path) -> Run:
    """Open what `train(out=...)` or `Run.save` wrote, finished or not."""
    return Run(**read_run(user_path(folder)))
