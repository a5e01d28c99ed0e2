"""How much of backprop's gradient each schedule delivers to each depth of a Meta-PC network."""

import argparse

import numpy as np

import localpc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="four hidden modules")
depth = 4 if parser.parse_args().quick else 12

data = localpc.load_data("digits")
net = localpc.build("mlp:" + ",".join(["32"] * depth), data.input_shape, 10, dtype="float64")
x, y = data.standardize(data.train.x[:64], net.dtype), data.train.y[:64]


def weight_gradients(**settings):
    """Their lengths, from the output down."""
    gradients = localpc.Trainer(net, **settings).gradients(x, y)
    return np.array([np.linalg.norm(array) for array in reversed(gradients) if array.ndim == 2])


exact = weight_gradients(rule="backprop")
print("hops       ", *(f"{hops:6}" for hops in range(len(exact))))
for schedule in ("jacobi", "blocked", "top-down", "alternating", "wave"):
    gains = weight_gradients(rule="meta", schedule=schedule, steps=20, rate=0.2) / exact
    print(f"{schedule:11}", *(f"{gain:6.4f}" for gain in gains))
