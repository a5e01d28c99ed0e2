"""Time a training step on a GPU beside torch at the same precision. It needs a CUDA build of torch.

    python benchmarks/gpu_steps.py [--rule meta|pc] [--model vgg13]

`meta` is set beside backprop, and `pc` beside the torch reference. Both have T = 20. Each side
has its data on the GPU. Torch has the faster of its two layouts, cuDNN's timed search, and fused
AdamW in backprop.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from peers.turns import BATCH, CLASSES, median_seconds

import localpc
from localpc.bridges.pytorch.reference import Reference
from localpc.data.feeding import Feed

ROUNDS = 3
LAYOUTS = {"channels last": torch.channels_last, "channels first": torch.contiguous_format}
QUEUED = 5  # steps between waits, so that torch's Python can run ahead of the GPU


class PlacedReference(Reference):
    """On the GPU, and with torch's own convolution in place of the exact one."""

    def __init__(self, trainer: localpc.Trainer, layout: torch.memory_format) -> None:
        super().__init__(trainer, "float32")
        self.model.to(trainer.device, memory_format=layout)
        for layer in self.model.modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.__class__ = torch.nn.Conv2d

    def _clamped(self, x: Any, y: Any) -> dict[str, torch.Tensor]:
        """They are on the GPU already, and need no copy."""
        targets = torch.nn.functional.one_hot(y, CLASSES).float()
        return {self.graph.input: x, self.graph.output: targets}


def torch_step(
    trainer: localpc.Trainer, x: torch.Tensor, y: torch.Tensor, layout: torch.memory_format
) -> Callable[[], None]:
    x = x.contiguous(memory_format=layout)
    if isinstance(trainer.inference.rule, localpc.PC):
        reference = PlacedReference(trainer, layout)
        return lambda: reference.step(x, y)
    model = localpc.to_torch(trainer.net).to(trainer.device, memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    return step


def compare(model: str, rule: str, precision: str, device: str) -> str:
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(BATCH, 3, 32, 32), dtype=np.uint8)
    split = localpc.Split(pixels, rng.integers(CLASSES, size=BATCH))
    standardize, net = localpc.Standardize.fitted(split), localpc.build(model, (3, 32, 32), CLASSES)
    schedule, rate = ("jacobi", 0.05) if rule == "pc" else ("blocked", 0.2)
    trainer = localpc.Trainer(
        net, rule, schedule, 20, rate, "ce", device, lr=1e-4, precision=precision
    )
    feed = Feed(split, standardize, device, net.dtype)

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    x = torch.from_numpy(standardize(pixels, net.dtype)).to(device)
    y = torch.from_numpy(split.y).to(device)

    def ours() -> None:
        for _ in range(QUEUED):
            trainer.step(feed(np.arange(BATCH)), split.y)

    def repeated(step: Callable[[], None]) -> None:
        for _ in range(QUEUED):
            with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16"):
                step()
        x[0, 0, 0, 0].item()  # waits

    peers = {
        name: partial(repeated, torch_step(trainer, x, y, each)) for name, each in LAYOUTS.items()
    }
    for warm_up in (ours, *peers.values()):
        warm_up()
    layout = min(peers, key=lambda name: median_seconds(peers[name]))
    theirs = peers[layout]
    rounds = [(median_seconds(ours), median_seconds(theirs)) for _ in range(ROUNDS)]
    mine, peer = (1000 * statistics.median(side) / QUEUED for side in zip(*rounds, strict=True))
    return (
        f"{rule} {model} on {trainer.computes_on}: "
        f"localpc {mine:.2f} ms, torch {peer:.2f} ms with {layout}, ratio {mine / peer:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", default="meta", choices=["meta", "pc"])
    parser.add_argument("--model", default="vgg13")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    arguments = parser.parse_args()
    for precision in ("tf32", "strict", "bf16") if arguments.device == "cuda" else ("strict",):
        print(compare(arguments.model, arguments.rule, precision, arguments.device), flush=True)
