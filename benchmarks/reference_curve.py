"""Learning curves of the engine and of the torch reference, from the same weights and batches.

python benchmarks/reference_curve.py [--data-dir DIR] [--epochs 3] [--samples 1280] [RULE ...]
"""

import argparse

import numpy as np
from scipy.special import log_softmax

import localpc
from localpc import Conv, Dense, Flatten, MaxPool, ReLU

BATCH_SIZE, TEST_SAMPLES = 32, 1000
# Few steps, since the reference is slow: these bring the error to every module.
SETTINGS = {"schedule": "jacobi", "steps": 4, "rate": 0.2, "optimizer": localpc.AdamW(lr=3e-3)}


def small_network(dtype):
    """Drawn in float32, so that both types start from the very same weights."""
    blocks = [(Conv(channels, 3, padding=1), ReLU(), MaxPool(2)) for channels in (8, 16, 16)]
    graph = localpc.chain((3, 32, 32), [*sum(blocks, ()), Flatten(), Dense(10)])
    net = localpc.Network(graph, dtype)
    net.load_state(localpc.Network(graph, "float32").state())
    return net


def curve(side, data, epochs):
    """Test accuracy and loss after each epoch."""
    x, test_x = (data.standardize(x, "float32") for x in (data.train.x, data.test.x[:TEST_SAMPLES]))
    labels, rng = data.test.y[:TEST_SAMPLES], np.random.default_rng(0)
    for _ in range(epochs):
        for rows in np.split(rng.permutation(len(x)), range(BATCH_SIZE, len(x), BATCH_SIZE)):
            side.step(x[rows], data.train.y[rows])
        outputs = np.concatenate([side.predict(part) for part in np.array_split(test_x, 20)])
        losses = -log_softmax(outputs.astype(float), axis=1)[np.arange(len(labels)), labels]
        yield np.mean(outputs.argmax(1) == labels), losses.mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=["meta", "pc"])
    parser.add_argument("--data-dir", default="data")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--samples", type=int, default=1280)
    arguments = parser.parse_args()
    data = localpc.load_data("cifar10", arguments.data_dir).first(arguments.samples)
    for rule in arguments.rules:
        ours = {
            dtype: localpc.Trainer(small_network(dtype), rule=rule, device="cpu", **SETTINGS)
            for dtype in ("float64", "float32")
        }
        sides = [localpc.reference(ours["float64"]), *ours.values()]
        curves = (curve(side, data, arguments.epochs) for side in sides)
        for epoch, ((accuracy, loss), *found) in enumerate(zip(*curves, strict=True), 1):
            beside = (
                f"{dtype} {share:.2%}, loss {own - loss:+.0e}"
                for dtype, (share, own) in zip(ours, found, strict=True)
            )
            start = f"{rule:8} epoch {epoch}: torch {accuracy:.2%}, loss {loss:.4f}"
            print(start, *beside, sep=" | ", flush=True)
