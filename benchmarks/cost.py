"""How long counting, placing and pricing take, and our estimate beside a measured Loihi run.

python benchmarks/cost.py [--data-dir DIR] [large | loihi | overhead]
"""

import argparse
import resource
import time

import numpy as np
from peers.turns import median_seconds, random_batch

import localpc
from localpc.experiments.costs.comparison import SAMPLES


def large(_: str) -> None:
    began = time.perf_counter()
    x, y = (array[:SAMPLES] for array in random_batch((3, 64, 64)))
    trainer = localpc.Trainer(localpc.build("resnet18", x.shape[1:], 200), device="cpu")
    ledger = trainer.count(x, y)
    print(f"resnet18, 64x64: {ledger} in {time.perf_counter() - began:.1f} s")
    for chip in localpc.known_chips():
        found = localpc.estimate(ledger, chip, batch_size=128)
        print(f"  {chip:11}{found.energy_j} {found.placement and found.placement.cores} cores")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"counted, placed and priced in {time.perf_counter() - began:.1f} s, {peak / 1e6:.0f} MB")


def loihi(data_dir: str) -> None:
    """Renner et al. 2024 trained a 400-400-10 network on MNIST, one sample at a time."""
    mnist = localpc.load_data("mnist", data_dir).train
    x = (mnist.x[:, 0, 4:24, 4:24].reshape(-1, 400) > 127).astype(np.float32)
    layers = [localpc.Dense(400, bias=False), localpc.ReLU(), localpc.Dense(10, bias=False)]
    net = localpc.Network(localpc.chain((400,), layers))
    trainer = localpc.Trainer(net, "backprop", device="cpu", optimizer="sgd", lr=0.1)
    for rows in np.array_split(np.arange(len(x)), len(x) // 32):
        trainer.step(x[rows], mnist.y[rows])
    x, y = x[:1000], mnist.y[:1000]
    for task, ledger in (("training", trainer.count(x, y)), ("prediction", trainer.count(x))):
        found = localpc.estimate(ledger, "loihi1", batch_size=1)
        print(f"{task} on {found.placement.cores} cores: {ledger}")
        writes = ledger.per_sample()["plasticity_writes"] + ledger.per_update()["plasticity_writes"]
        print(f"  {writes:,.0f} plasticity writes, without the second copy")
        for name, value in {
            "energy": found.energy_j,
            "latency": found.latency_s,
            **found.by_category,
        }.items():
            print(f"  {name:11}", value if isinstance(value, str) else np.array(value))


def overhead(_: str) -> None:
    for model, shape in (("mlp", (784,)), ("vgg5", (3, 32, 32))):
        trainer, (x, y) = (
            localpc.Trainer(localpc.build(model, shape, 10), device="cpu"),
            random_batch(shape),
        )
        trainer.step(x, y, count=True)
        plain, counted = (
            median_seconds(lambda t=trainer, b=(x, y), on=on: t.step(*b, count=on))
            for on in (False, True)
        )
        print(f"{model}: a step takes {1000 * plain:.1f} ms, and counted {1000 * counted:.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, loihi, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--data-dir", default="data")
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.data_dir)
