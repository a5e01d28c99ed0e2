"""Time one whole training step beside a peer: batch 128, float32, every core.

    python benchmarks/speed.py [--pcx PYTHON] [--fabricpc PYTHON] [CASE ...]

PCX and FabricPC need different versions of JAX, so each lives in an environment of its own, and
its flag names that environment's interpreter. A case whose peer is not given is skipped.

The two sides take turns, so that a busy neighbour on the machine slows both alike.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peers.turns import BATCH, CLASSES, median_seconds, random_batch

import localpc

ROUNDS = 7
SETTLE = 0.3  # seconds for the other side's idle threads to stop spinning
# Torch allocates in every step. It is faster if the C library keeps what is freed.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


@dataclass(frozen=True)
class Case:
    model: str
    rule: str
    schedule: str
    steps: int
    peer: str
    shortcuts: str = "all"


CASES = {
    "meta-vgg5": Case("vgg5", "meta", "blocked", 20, "torch"),
    "meta-vgg13": Case("vgg13", "meta", "blocked", 20, "torch"),
    "meta-resnet18-wave": Case("resnet18", "meta", "wave", 1, "torch"),
    "pc-vgg5": Case("vgg5", "pc", "jacobi", 8, "pcx"),
    "pc-mlp": Case("mlp", "pc", "jacobi", 20, "fabricpc"),
    "meta-resnet18-blocked": Case("resnet18", "meta", "blocked", 20, "torch"),
    "meta-vgg5-no-shortcuts": Case("vgg5", "meta", "blocked", 20, "torch", shortcuts="none"),
}


def measure(case: Case, interpreter: str) -> tuple[list[float], list[float]]:
    x, y = random_batch((784,) if case.model == "mlp" else (3, 32, 32))
    like_peers = case.rule == "pc"  # they use GELU and squared error
    trainer = localpc.Trainer(
        localpc.build(
            case.model, x.shape[1:], CLASSES, activation="gelu" if like_peers else "relu"
        ),
        case.rule,
        case.schedule,
        case.steps,
        rate=0.05 if like_peers else 0.2,
        loss="mse" if like_peers else "ce",
        device="cpu",
        lr=1e-4,
        shortcuts=case.shortcuts,
    )
    trainer.step(x, y)
    script = Path(__file__).parent / "peers" / f"step_{case.peer}.py"
    command = [interpreter, str(script), case.model, str(case.steps)]
    environment = os.environ | (KEEP_MEMORY if case.peer == "torch" else {})
    ours, theirs = [], []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as peer:
        assert peer.stdin and peer.stdout
        if (size := peer.stdout.readline().strip()) != str(trainer.net.footprint.parameters):
            sys.exit(
                f"{case.peer} did not build the same network; its parameters: {size or 'none'}"
            )
        for _ in range(ROUNDS):
            time.sleep(SETTLE)
            ours.append(median_seconds(lambda: trainer.step(x, y)))
            time.sleep(SETTLE)
            print(file=peer.stdin, flush=True)
            theirs.append(float(peer.stdout.readline()))
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--pcx", metavar="PYTHON")
    parser.add_argument("--fabricpc", metavar="PYTHON")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")
    interpreters = {"torch": sys.executable, **vars(arguments)}
    print(f"batch {BATCH}; medians of {ROUNDS} rounds, and the range of the rounds' ratios")
    for name in arguments.cases or CASES:
        case = CASES[name]
        if not interpreters[case.peer]:
            print(f"{name:24} skipped: give --{case.peer}")
            continue
        ours, theirs = measure(case, interpreters[case.peer])
        ratios = np.divide(ours, theirs)
        print(
            f"{name:24} localpc {1000 * statistics.median(ours):8.2f} ms  "
            f"{case.peer:8} {1000 * statistics.median(theirs):8.2f} ms  "
            f"ratio {np.median(ratios):.3f} ({ratios.min():.3f} to {ratios.max():.3f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
