"""Epochs over a data set."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardware.counting.ledger import Ledger
from localpc.data.dataset import Dataset
from localpc.data.feeding import Augmentation, Batches, Feed
from localpc.data.streams import Stream
from localpc.model.batches import check_labels, smallest_batch
from localpc.model.network import Network
from localpc.model.whitening import awaits_whitening, whiten
from localpc.training.learning_rates import LrSchedule
from localpc.training.memory_needs import check_run_fits
from localpc.training.scoring import Score, classes_of, in_order, score_batches
from localpc.training.trainer import StepReport, Trainer
from neurons.checks import instance, whole

WHITENING_IMAGES = 5000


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
        self.right += int((classes_of(report.outputs) == classes_of(labels)).sum())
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

    def planned(self, options: Any, data: Dataset) -> None:
        """Only by `train`, and first: the `Options` with their defaults, and the data as read."""

    def started(self, trainer: Trainer, updates: int) -> None: ...

    def resumed(self, epochs: int, updates: int) -> None:
        """After `started`, if this many were done before."""

    def updated(self, loss: float) -> None: ...

    def finished(self, epoch: Epoch) -> None: ...


def fit(
    trainer: Trainer,
    data: Dataset | Iterable[Any],
    epochs: int = 10,
    batch_size: int = 128,
    *,
    lr_schedule: str | Callable[[int, int], float] = "cosine",
    augment: Augmentation | None = None,
    seed: int = 0,
    watcher: Watcher | None = None,
    count_every: int | None = None,
    progress: Progress | None = None,
    test: Iterable[Any] | None = None,
) -> list[Epoch]:
    """Train on shuffled, standardised batches, and score the test split after each epoch.

    `data` may instead be an iterable of (x, y) batches, such as a DataLoader. Those are taken as
    they come, and `test` is another to score. Without it, the test figures are NaN.

    A data set's samples are unrelated, so each of its batches is a sequence of its own. An iterable
    is one sequence from its first batch to its last.

    With `count_every` n, each epoch gets a ledger of its first batch and every nth after that.
    A `progress` is carried on from, and kept up to date.
    """
    instance("trainer", trainer, Trainer, "pass localpc.Trainer(net)")
    if augment and not callable(augment):
        raise TypeError(f"augment: expected localpc.Augment(shift, flip) or None, got {augment!r}")
    schedule = lr_schedule if callable(lr_schedule) else LrSchedule(lr_schedule)
    whole("epochs", epochs)
    whole("seed", seed, at_least=0)
    counting = count_every is not None and bool(whole("count_every", count_every))
    if isinstance(data, Dataset):
        if test is not None:
            raise ValueError("test: a Dataset has its own test split; leave it out")
        supply = _held(trainer, data, batch_size, augment, counting)
    else:
        if augment:
            raise ValueError("augment: batches are taken as they come; augment them at the source")
        supply = _streamed(trainer, data, test)
    updates, watcher = epochs * supply.updates, watcher or Watcher()
    counted = range(0, updates, count_every) if count_every else range(0)
    progress = progress or Progress()
    watcher.started(trainer, updates)
    if progress.updates:
        watcher.resumed(len(progress.history), progress.updates)
    for epoch in range(len(progress.history), epochs):
        so_far = progress.so_far
        began = time.perf_counter() - so_far.seconds
        # Each epoch has a generator of its own, so that it does not depend on those before.
        rng = np.random.default_rng([seed, epoch + 1])
        for x, y in supply.training(rng, so_far):
            if isinstance(data, Dataset) or not so_far.updates:
                trainer.new_sequence()
            # An iterable may give more batches than its length promised.
            lr_scale = schedule(min(epoch * supply.updates + so_far.updates, updates - 1), updates)
            so_far.add(trainer.step(x, y, lr_scale, count=so_far.updates in counted), y)
            so_far.random_state = dict(rng.bit_generator.state)
            so_far.seconds = time.perf_counter() - began
            watcher.updated(so_far.loss / so_far.samples)
        if not (seen := so_far.samples):
            raise ValueError("data: batch norm cannot learn from one sample; use larger batches")
        tested = score_batches(trainer, supply.test()) if supply.test else Score(math.nan, math.nan)
        validation = (
            score_batches(trainer, supply.validation()).accuracy if supply.validation else None
        )
        progress.history.append(
            Epoch(
                epoch=epoch + 1,
                train_loss=so_far.loss / seen,
                train_accuracy=so_far.right / seen,
                test_accuracy=tested.accuracy,
                test_top5=tested.top5,
                seconds=time.perf_counter() - began,
                samples=seen,
                updates=so_far.updates,
                ledger=so_far.ledger,
                validation_accuracy=validation,
            )
        )
        progress.so_far = EpochSoFar()
        watcher.finished(progress.history[-1])
    return progress.history


class _Supply(NamedTuple):
    updates: int  # in each epoch
    training: Callable[[np.random.Generator, EpochSoFar], Batches]
    test: Callable[[], Batches] | None = None
    validation: Callable[[], Batches] | None = None


def _held(
    trainer: Trainer, data: Dataset, batch_size: int, augment: Augmentation | None, counting: bool
) -> _Supply:
    net = trainer.net
    starts = batch_starts(net, len(data.train), batch_size)
    for split in data.splits:
        check_labels(split.y, net.graph.output_shape[0])
    whiten_if_new(net, data)
    check_run_fits(trainer, min(batch_size, len(data.train)), counting=counting)
    training = Feed(data.train, data.standardize, trainer.device, net.dtype, augment)
    scored = (Feed(split, data.standardize, trainer.device, net.dtype) for split in data.splits[1:])
    return _Supply(
        len(starts),
        partial(training_batches, net, training, batch_size),
        *(partial(in_order, feed, batch_size) for feed in scored),
    )


def _streamed(trainer: Trainer, data: Iterable[Any], test: Iterable[Any] | None) -> _Supply:
    stream, scored = Stream("data", data), None if test is None else Stream("test", test)
    fewest = smallest_batch(trainer.net.graph)
    if awaits_whitening(trainer.net):
        raise ValueError("data: the network's whitening is not fitted; call localpc.whiten(net, x)")

    def training(_: np.random.Generator, after: EpochSoFar) -> Batches:
        for x, y in islice(
            (each for each in stream if len(each[0]) >= fewest), after.updates, None
        ):
            check_run_fits(trainer, len(x))
            yield x, y

    return _Supply(stream.length, training, scored.__iter__ if scored else None)


def whiten_if_new(net: Network, data: Dataset) -> None:
    """On training images from all over the split, which may be sorted."""
    if awaits_whitening(net):
        images = data.train.x[:: -(-len(data.train) // WHITENING_IMAGES)]
        whiten(net, data.standardize(images, net.dtype))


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
