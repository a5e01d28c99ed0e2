"""All that a run's folder holds."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from localpc.data.dataset import Standardize
from localpc.experiments.options.options import Options
from localpc.model.network import Network
from localpc.training.epochs import Epoch, EpochSoFar


@dataclass(frozen=True, repr=False)
class StoredRun:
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
    white: int | None = None  # that pixel's value, if the data were images
    replanned: list[dict[str, Any]] = field(default_factory=list)  # earlier totals of epochs
    trainer_state: dict[str, NDArray[Any]] | None = field(default=None, compare=False)
    epoch_so_far: EpochSoFar | None = None  # if it was interrupted within an epoch
    # How it predicts, if its options name code: see `prediction_format.py`.
    prediction: dict[str, Any] | None = None
