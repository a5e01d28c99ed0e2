"""Epochs over a data set, and scores on its test split."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardware.counting.ledger import Ledger
from localpc.batches import check_labels, smallest_batch
from localpc.data.dataset import Dataset, Split, Standardize
from localpc.data.feeding import Augmentation, Feed
from localpc.learning_rates import LrSchedule
from localpc.network import Network
from localpc.options import Options
from localpc.trainer import StepReport, Trainer
from neurons.checks import instance, whole


@dataclass(frozen=True)
class Score:
    accuracy: float
    top5: float


@dataclass(frozen=True)
class Epoch:
    """The training figures are means over the epoch's batches, each taken before its update."""

    epoch: int
    train_loss: float
    train_accuracy: float
    test_accuracy: float
    test_top5: float
    seconds: float
    samples: int
    updates: int
    ledger: Ledger | None = field(default=None, repr=False)  # of the batches that were counted
    validation_accuracy: float | None = None  # if the data have a validation split

    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "ledger"}


@dataclass
class EpochSoFar:
    """Sums over the batches of an epoch that is under way, and its generator's state after them."""

    updates: int = 0
    samples: int = 0
    right: int = 0
    loss: float = 0.0
    seconds: float = 0.0
    ledger: Ledger | None = None
    random_state: dict[str, Any] | None = None

    def add(self, report: StepReport, labels: NDArray[Any]) -> None:
        self.updates += 1
        self.samples += len(labels)
        self.right += int((report.outputs.argmax(axis=1) == labels).sum())
        self.loss += report.loss * len(labels)
        if report.ledger:
            self.ledger = self.ledger + report.ledger if self.ledger else report.ledger


@dataclass
class Progress:
    """How far `fit` has come. It is up to date whenever a watcher is called."""

    history: list[Epoch] = field(default_factory=list)
    so_far: EpochSoFar = field(default_factory=EpochSoFar)

    @property
    def updates(self) -> int:
        return sum(epoch.updates for epoch in self.history) + self.so_far.updates


class Watcher:
    """Is told how training goes. This one does nothing about it."""

    def planned(self, options: Options, data: Dataset) -> None:
        """Only by `train`, and first: the options with their defaults, and the data as read."""

    def started(self, trainer: Trainer, updates: int) -> None: ...

    def resumed(self, epochs: int, updates: int) -> None:
        """After `started`, if this many were done before."""

    def updated(self, loss: float) -> None: ...

    def finished(self, epoch: Epoch) -> None: ...


def fit(
    trainer: Trainer,
    data: Dataset,
    epochs: int = 10,
    batch_size: int = 128,
    *,
    lr_schedule: str | Callable[[int, int], float] = "cosine",
    augment: Augmentation | None = None,
    seed: int = 0,
    watcher: Watcher | None = None,
    count_every: int | None = None,
    progress: Progress | None = None,
) -> list[Epoch]:
    """Train on shuffled, standardised batches, and score the test split after each epoch.

    With `count_every` n, each epoch gets a ledger of its first batch and every nth after that.
    A `progress` is carried on from, and kept up to date.
    """
    instance("trainer", trainer, Trainer, "pass localpc.Trainer(net)")
    instance("data", data, Dataset, "make one with localpc.load_data or localpc.Dataset")
    if augment and not callable(augment):
        raise TypeError(f"augment: expected localpc.Augment(shift, flip) or None, got {augment!r}")
    schedule = lr_schedule if callable(lr_schedule) else LrSchedule(lr_schedule)
    watcher, net = watcher or Watcher(), trainer.net
    starts = batch_starts(net, len(data.train), batch_size)
    updates = whole("epochs", epochs) * len(starts)
    whole("seed", seed, at_least=0)
    counted = (
        range(0) if count_every is None else range(0, updates, whole("count_every", count_every))
    )
    for split in data.splits:
        check_labels(split.y, net.graph.output_shape[0])
    training = Feed(data.train, data.standardize, trainer.device, net.dtype, augment)
    testing, *validating = (
        Feed(split, data.standardize, trainer.device, net.dtype) for split in data.splits[1:]
    )
    progress = progress or Progress()
    watcher.started(trainer, updates)
    if progress.updates:
        watcher.resumed(len(progress.history), progress.updates)
    for epoch in range(len(progress.history), epochs):
        so_far = progress.so_far
        began = time.perf_counter() - so_far.seconds
        # Each epoch has a generator of its own, so that it does not depend on those before.
        rng = np.random.default_rng([seed, epoch + 1])
        for x, y in training_batches(net, training, batch_size, rng, so_far):
            lr_scale = schedule(epoch * len(starts) + so_far.updates, updates)
            so_far.add(trainer.step(x, y, lr_scale, count=so_far.updates in counted), y)
            so_far.random_state = dict(rng.bit_generator.state)
            so_far.seconds = time.perf_counter() - began
            watcher.updated(so_far.loss / so_far.samples)
        test, seen = _score(trainer, testing), so_far.samples
        validation = _score(trainer, *validating).accuracy if validating else None
        scores = so_far.loss / seen, so_far.right / seen, test.accuracy, test.top5
        work = time.perf_counter() - began, seen, so_far.updates, so_far.ledger
        progress.history.append(Epoch(epoch + 1, *scores, *work, validation))
        progress.so_far = EpochSoFar()
        watcher.finished(progress.history[-1])
    return progress.history


def batch_starts(net: Network, samples: int, batch_size: int) -> range:
    """The last batch may be smaller. It is left out only if batch norm could not learn from it."""
    fewest = smallest_batch(net.graph)
    if min(samples, whole("batch_size", batch_size)) < fewest:
        raise ValueError("batch_size: batch norm cannot learn from one sample; use 2 or more")
    return range(0, samples - fewest + 1, batch_size)


def training_batches(
    net: Network,
    feed: Feed,
    batch_size: int,
    rng: np.random.Generator,
    after: EpochSoFar | None = None,
) -> Iterator[tuple[Any, NDArray[Any]]]:
    order = rng.permutation(len(feed.split))
    starts = batch_starts(net, len(order), batch_size)
    if after and after.random_state:
        starts, rng.bit_generator.state = starts[after.updates :], after.random_state
    for start in starts:
        rows = order[start : start + batch_size]
        yield feed(rows, rng), feed.split.y[rows]


def score(model: Trainer | Network, split: Split, standardize: Standardize) -> Score:
    """Top-1 and top-5 accuracy. Equal outputs rank by class, so that ties earn nothing."""
    net = model.net if isinstance(model, Trainer) else model
    check_labels(split.y, net.graph.output_shape[0])
    return _score(model, Feed(split, standardize, model.device, net.dtype))


def _score(model: Trainer | Network, feed: Feed) -> Score:
    labels, first, five = feed.split.y, 0, 0
    for rows in np.split(np.arange(len(labels)), range(1024, len(labels), 1024)):
        ranked = np.argsort(-model.predict(feed(rows)), axis=1, kind="stable")
        hits = ranked[:, :5] == labels[rows, None]
        first, five = first + int(hits[:, 0].sum()), five + int(hits.sum())
    return Score(first / len(labels), five / len(labels))
