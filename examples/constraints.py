"""What each biological constraint costs: its audit level, accuracy and energy, beside backprop."""

import argparse

import localpc

PC = {"rule": "pc", "loss": "mse", "schedule": "jacobi"}
LOCAL = PC | {"feedback": "kolen-pollack"}
WAYS = {
    "backprop": {"rule": "backprop", "loss": "mse"},
    "PC, transposed feedback": PC,
    "PC, sign-symmetric feedback": PC | {"feedback": "sign-symmetric"},
    "PC, random feedback": PC | {"feedback": "random"},
    "PC, Kolen-Pollack feedback": LOCAL,
    "and Dale's law, 80% excitatory": LOCAL | {"dale": 0.8},
    "and ON/OFF errors": LOCAL | {"on_off": True},
    "and a delay of one message": LOCAL | {"delay": 1},
    "and 1% of messages lost": LOCAL | {"message_loss": 0.01},
    "and 10% noise": LOCAL | {"noise": 0.1},
    "and 8-bit messages": LOCAL | {"message_bits": 8},
    "and 8-bit weights": LOCAL | {"weight_bits": 8},
    "and send-on-delta": LOCAL | {"delta": 0.02},
    "and one sample at a time": LOCAL | {"online": True, "lr": 1e-4},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="digits")
parser.add_argument("--data-dir", default="data")
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--quick", action="store_true", help="a few samples")
options = vars(parser.parse_args()) | {"model": "mlp:128,128"}
if options.pop("quick"):
    options |= {"model": "mlp:4", "epochs": 1, "train_samples": 8, "steps": 2}

print("| Training | Level | Accuracy | Synaptic events | Energy, µJ |\n|---|---|---|---|---|")
for name, way in WAYS.items():
    run = localpc.train(**options | {"batch_size": None if "online" in way else 32} | way)
    cost = localpc.cost(run).costs[0]  # of a training sample, at the trained weights
    events = cost.counted.training.per_sample()["synops_event"]
    low, mid, high = (1e6 * joules for joules in cost.training.energy_j)
    figures = f"{run.test_accuracy:.1%} | {events:,.0f} | {mid:.1f} ({low:.1f} to {high:.1f})"
    print(f"| {name} | `{run.audit['level']}` | {figures} |", flush=True)
