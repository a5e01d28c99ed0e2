"""One all-to-all graph classifies, generates, completes and denoises. Another recalls."""

import argparse

import numpy as np

import localpc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="mnist")
parser.add_argument("--data-dir", default="data")
parser.add_argument("--run", help="an all-to-all run on these data, in place of a new one")
parser.add_argument("--quick", action="store_true", help="a few digits")
data = vars(parser.parse_args())
saved, quick = data.pop("run"), data.pop("quick")
small = {"model": "all-to-all:8", "epochs": 1, "query_steps": 2} if quick else {}
data |= {"data": "digits"} if quick else {}
asking = {"samples": 10, "steps": 10} if quick else {"samples": 500}

# With the default decay a graph classifies better, but its pixels only predict their neighbours.
drawing = {"model": "all-to-all", "weight_decay": 10.0}
graph = localpc.load(saved) if saved else localpc.train(**drawing | data | small)
judge = localpc.train(rule="backprop", seed=1, **data, **{"epochs": 1} if quick else {})
print(f"test accuracy: the graph {graph.test_accuracy:.1%}, its judge {judge.test_accuracy:.1%}")


def agreement(images, labels):
    return f"{(judge.predict(images).argmax(axis=1) == labels).mean():.1%}"


made = localpc.query(graph, "generate", **asking)
made.figure().savefig("generate.png", dpi=150)
print("generate: the judge agrees with", agreement(made.samples["generated"], made.labels))

for task, with_labels in (("complete", False), ("complete", True), ("denoise", False)):
    limits = {"samples": asking["samples"]} if task == "denoise" else asking
    result = localpc.query(graph, task, with_labels=with_labels, **limits)
    name = task + "-with-labels" * with_labels
    result.figure().savefig(f"{name}.png", dpi=150)
    cue = np.nan_to_num(result.samples["given"])  # the judge sees a hidden half as blank
    before, after = (agreement(x, result.labels) for x in (cue, result.samples["answer"]))
    errors = "{error_before:.2f} to {error:.2f}".format(**result.figures)
    print(f"{name}: the judge agrees with {before} before and {after} after; error {errors}")

storing = {"model": "all-to-all:32", "train_samples": 50, "epochs": 200, "query_steps": 0}
memory = localpc.train(labels=False, weight_decay=0.0, **data, **storing | small)
recall = localpc.query(memory, "recall", **asking)
recall.figure().savefig("recall.png", dpi=150)
print("recall: {recalled:.0%}; error {error_before:.2f} to {error:.2f}".format(**recall.figures))
