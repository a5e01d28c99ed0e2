"""The two theorems of the PC graphs paper, checked on random layered networks in float64."""

import numpy as np

import localpc


def random_layered(convention, rng):
    sizes = rng.integers(2, 9, size=rng.integers(4, 7)).tolist()
    layer = np.repeat(np.arange(len(sizes)), sizes)
    weights = rng.normal(0, 0.4, (len(layer),) * 2) * (layer[:, None] == layer + 1)
    biases = rng.normal(0, 0.2, len(layer)) * (layer > 0)
    return localpc.from_matrix(
        weights, sizes, biases, activation="tanh", convention=convention, dtype="float64"
    )


def first_theorem(net):
    """With only the input clamped, settling from anywhere reaches the feed-forward output."""
    rng, graph = np.random.default_rng(0), net.graph
    x = rng.normal(size=(4, *graph.input_shape))
    anywhere = {name: rng.normal(size=(4, *graph.shapes[name])) for name in graph.hidden}
    trainer = localpc.Trainer(net, "pc", rate=0.2)
    answer = trainer.query({"input": x}, initial=anywhere, steps=20_000, tolerance=1e-13)
    return {"output": abs(answer["output"] - net.predict(x)).max()}


def second_theorem(net):
    """One undivided pool of hidden units, wired to itself by the layered mask, is the network."""
    matrix, graph, rng = localpc.to_matrix(net), net.graph, np.random.default_rng(0)
    [inputs], [outputs] = graph.input_shape, graph.output_shape
    pooled = [inputs, len(matrix.biases) - inputs - outputs, outputs]
    pool = localpc.from_matrix(*matrix._replace(partition=pooled, precisions={}))
    x, y = rng.normal(size=(4, inputs)), rng.normal(size=(4, outputs))
    settings = {"loss": "mse", "start": "zeros", "optimizer": localpc.SGD(lr=1.0)}
    trainers = [localpc.Trainer(n, "pc", "jacobi", 10, 0.1, **settings) for n in (net, pool)]
    layers, whole = (t.query({"input": x, "output": y}, steps=10, tolerance=0) for t in trainers)
    for trainer in trainers:
        trainer.step(x, y)
    first, second = localpc.to_matrix(net), localpc.to_matrix(pool)
    return {
        "energy": abs(layers.energy - whole.energy),
        "states": abs(np.hstack([layers[name] for name in graph.hidden]) - whole["hidden1"]).max(),
        "updates": max(
            abs(first.weights - second.weights).max(), *abs(first.biases - second.biases)
        ),
    }


if __name__ == "__main__":
    for convention in ("after", "before"):
        for theorem in (first_theorem, second_theorem):
            net = random_layered(convention, np.random.default_rng(1))
            gaps = ", ".join(f"{name} {gap:.0e}" for name, gap in theorem(net).items())
            print(
                f"{theorem.__name__}, activation {convention} the synapses: differences in {gaps}"
            )
