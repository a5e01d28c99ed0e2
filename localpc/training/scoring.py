"""Top-1 and top-5 accuracy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localpc.data.dataset import Split, Standardize
from localpc.data.feeding import Batches, Feed
from localpc.model.batches import check_labels
from localpc.model.network import PREDICTION_BATCH, Network
from localpc.training.predicting import Predictor
from localpc.training.trainer import Trainer


@dataclass(frozen=True)
class Score:
    accuracy: float
    top5: float


def score(
    model: Trainer | Predictor | Network,
    split: Split,
    standardize: Standardize,
    batch_size: int = PREDICTION_BATCH,
) -> Score:
    """Top-1 and top-5 accuracy. Equal outputs rank by class, so that ties earn nothing."""
    net = model if isinstance(model, Network) else model.net
    check_labels(split.y, net.graph.output_shape[0])
    return score_batches(
        model, in_order(Feed(split, standardize, model.device, net.dtype), batch_size)
    )


def in_order(feed: Feed, batch_size: int) -> Batches:
    """A batch size that is small for want of memory holds here too, unless samples are tiny."""
    tiny = feed.split.x[0].size <= 1024
    size = 8 * PREDICTION_BATCH if tiny else min(batch_size, PREDICTION_BATCH)
    for rows in np.split(np.arange(len(feed.split)), range(size, len(feed.split), size)):
        yield feed(rows), feed.split.y[rows]


def score_batches(model: Trainer | Predictor | Network, batches: Batches) -> Score:
    first, five, seen = 0, 0, 0
    for x, y in batches:
        outputs, labels = _flat(model.predict(x)), classes_of(y)
        if len(labels) != len(outputs):
            raise ValueError(f"test: a batch has {len(x)} samples and {len(y)} labels; match them")
        check_labels(labels, outputs.shape[1])
        hits = np.argsort(-outputs, axis=1, kind="stable")[:, :5] == labels[:, None]
        first, five, seen = first + int(hits[:, 0].sum()), five + int(hits.sum()), seen + len(y)
    return Score(first / seen, five / seen)


def classes_of(y: NDArray[Any]) -> NDArray[Any]:
    """Labels as they are. For targets or outputs, the place of the largest."""
    classes: NDArray[Any] = y if y.ndim == 1 else _flat(y).argmax(axis=1)
    return classes


def _flat(batch: NDArray[Any]) -> NDArray[Any]:
    return batch.reshape(len(batch), -1)
