"""The estimate behind the memory refusal, beside what each run really takes. Linux only.

python benchmarks/memory_needs.py
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import localpc
from localpc.training.memory_needs import needed

RUNS = [
    {"model": "mlp:4096,4096", "batch_size": 128},
    {"model": "mlp:1024,1024,1024", "rule": "pc", "steps": 4, "batch_size": 8192},
    {"model": "vgg5", "batch_size": 1024},
    {"model": "vgg5", "batch_size": 256, "count": True, "steps": 5},
    {"model": "vgg13", "batch_size": 256, "activation": "gelu"},
    {"model": "resnet18", "batch_size": 128, "schedule": "wave"},
]


def resident(figure: str) -> int:
    return 1024 * int(re.search(rf"{figure}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class Comparison(localpc.Watcher):
    def planned(self, options: localpc.Options, data: localpc.Dataset) -> None:
        self.options, self.before = options, resident("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here

    def started(self, trainer: localpc.Trainer, updates: int) -> None:
        o = self.options
        self.estimate = needed(trainer, o.batch_size, counting=o.count, saving=True)


def measure(options: dict) -> None:
    rng, count = np.random.default_rng(0), options["batch_size"]
    split = localpc.Split(
        rng.integers(256, size=(count, 3, 32, 32), dtype="u1"), np.arange(count) % 10
    )
    data, watcher = localpc.Dataset(split, split[:128], "0123456789"), Comparison()
    with tempfile.TemporaryDirectory() as out:
        localpc.train(data=data, epochs=1, device="cpu", out=out, watcher=watcher, **options)
    taken = resident("VmHWM") - watcher.before
    print(
        f"estimated {watcher.estimate / 1e6:5.0f} MB, took {taken / 1e6:5.0f} MB, "
        f"ratio {watcher.estimate / taken:.2f}: {options}"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(json.loads(sys.argv[1]))
    else:
        for run in RUNS:
            subprocess.run([sys.executable, __file__, json.dumps(run)], check=True)
