"""Peak memory and time to train a graph of 20,000 units with 1% of its connections."""

import resource
import time

import numpy as np

import localpc

PARTITION, BATCH = [784, 19_206, 10], 128

net = localpc.from_mask(localpc.random_mask(20_000, 20_000, 0.01), PARTITION, "tanh")
trainer, rng = localpc.Trainer(net, device="cpu"), np.random.default_rng(0)
x, y = rng.normal(size=(BATCH, PARTITION[0])), rng.integers(PARTITION[-1], size=BATCH)
for step in range(5):
    began = time.process_time()
    energy = trainer.step(x, y).energy
    print(f"step {step + 1}: energy {energy:.1f}, {time.process_time() - began:.1f} s of CPU")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{net.footprint.connections:,} connections; the process peaked at {peak:.0f} MiB")
