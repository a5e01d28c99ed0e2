"""The ledger beside NeuroBench's figures, and beside a loop over every synapse."""

from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

import localpc
from localpc import Trainer
from tests.helpers import assert_same_state, batch, network, residual

pytestmark = pytest.mark.usefixtures("device")
RATE = 0.25


def pattern(shape, period, offset, divisor):
    return ((np.arange(np.prod(shape)) % period - offset) / divisor).reshape(shape)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("layers", "shape", "dense", "effective"),
    [
        ([nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 3)], (8,), 66, 41.75),
        (
            [
                *(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
                *(nn.Conv2d(2, 4, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)),
            ],
            *((1, 8, 8), 1216, 834.5),
        ),
    ],
)
def test_forward_counts_are_those_of_neurobench_2_3(layers, shape, dense, effective, dtype):
    module = nn.Sequential(*layers)
    for name, parameter in module.named_parameters():
        weights = pattern(parameter.shape, 7, 3, 8)
        parameter.data[:] = torch.from_numpy(weights) if "weight" in name else 0.125
    trainer, x = Trainer(localpc.from_torch(module, shape, dtype)), pattern((4, *shape), 5, 1, 4)
    for counts in (
        trainer.count(x, [0, 1, 2, 0]).per_sample("forward"),
        trainer.count(x).per_sample(),
    ):
        assert (counts["synops_dense"], counts["synops_effective"]) == (dense, effective)


def random_stages(rng):
    """(synapses, response) for each module, with some weights at zero."""
    shape = (2, *rng.integers(6, 9, size=2).tolist())
    x, stages = torch.zeros(1, *shape), []
    for last in (False, True):
        kernel, stride, padding = (rng.integers(1, 4, size=2).tolist() for _ in range(3))
        stride = [1, 1] if last and rng.random() < 0.5 else stride
        conv = nn.Conv2d(
            x.shape[1], 2 + last, kernel, stride, [p - 1 for p in padding] if not last else 1
        )
        pool = [nn.MaxPool2d(2, 1, 1), nn.AvgPool2d(2, 2, 1), nn.MaxPool2d(3, 2, 1)][
            rng.integers(3)
        ]
        stages.append((conv, nn.Sequential(nn.ReLU(), pool, *[nn.Flatten()] * last)))
        x = stages[-1][1](conv(x))
    stages.append((nn.Linear(x.shape[1], 4, bias=False), nn.Sequential(nn.ReLU())))
    stages.append((nn.Linear(4, 3), nn.Sequential()))
    for synapses, _ in stages:
        for array in synapses.double().parameters():
            values = rng.normal(0.1, 0.4, array.shape) * (rng.random(array.shape) < 0.8)
            array.data = torch.from_numpy(values)
    return shape, stages


def each_synapse(layer, inputs, outputs):
    """(input unit, output unit, weight), for one sample."""
    weights = layer.weight.detach().numpy()
    if isinstance(layer, nn.Linear):
        yield from ((i, o, weights[o, i]) for o, i in np.ndindex(weights.shape))
        return
    for (o, i, a, b), (r, c) in product(np.ndindex(weights.shape), np.ndindex(outputs.shape[1:])):
        row = r * layer.stride[0] - layer.padding[0] + a
        column = c * layer.stride[1] - layer.padding[1] + b
        if 0 <= row < inputs.shape[1] and 0 <= column < inputs.shape[2]:
            yield (i, row, column), (o, r, c), weights[o, i, a, b]


def visit(layer, action, inputs, outputs):
    """Does one sample's work synapse by synapse, and notes each touch of memory, in words."""
    done, senders, back = Counter(), set(), action == "feed back"
    for source, target, weight in each_synapse(layer, inputs, outputs):
        done["synops_dense"] += 1
        if not (outputs[target] if back else inputs[source]):
            continue
        senders.add(target if back else source)
        done.update(["synops_event", "state_read"])
        if action != "learn":
            done.update(["weight_read", "state_written", *["synops_effective"] * bool(weight)])
        elif outputs[target]:
            done.update(
                ["synops_effective", "plasticity_writes", "optimizer_read", "optimizer_written"]
            )
    done.update(messages=len(senders), state_read=len(senders))
    if action != "learn":
        done["state_written"] += (inputs if back else outputs).size  # the sums start from zero
    if layer.bias is not None and action == "predict":
        done["weight_read"] += outputs.size
    if layer.bias is not None and action == "learn":
        done.update(
            ["plasticity_writes", "optimizer_read", "optimizer_written"] * np.count_nonzero(outputs)
        )
    return done


def by_hand(stages, x, y, rule, steps):
    """Runs Jacobi sweeps, or backprop, in torch. Gives counts by phase and module."""
    found, sent, sums, predictions = defaultdict(Counter), {}, {}, {}

    def note(phase, action, k, outputs):
        for sample in zip(sent[k].detach().numpy(), outputs.detach().numpy(), strict=True):
            found[phase, k] += visit(stages[k][0], action, *sample)

    def predict(phase, k, activity):
        sent[k] = activity.detach().requires_grad_()
        sums[k] = stages[k][0](sent[k])
        predictions[k] = stages[k][1](sums[k])
        note(phase, "predict", k, sums[k])
        return predictions[k].detach()

    def send_back(phase, action, k):
        wanted = [sums[k], sent[k]]
        gated, message = torch.autograd.grad(predictions[k], wanted, errors[k], retain_graph=True)
        note(phase, action, k, gated)
        return message

    states, hidden = [], range(len(stages) - 1)
    for k in range(len(stages)):
        states.append(predict("forward", k, states[-1] if states else torch.from_numpy(x)))
    errors = [*(0 * states[k] for k in hidden), torch.from_numpy(y) - states[-1]]
    states[-1] = torch.from_numpy(y)
    for k in reversed(hidden) if rule == "backprop" else ():
        errors[k] = send_back("inference", "feed back", k + 1)
    for _ in range(0 if rule == "backprop" else steps):
        moves = [RATE * (errors[k] - send_back("inference", "feed back", k + 1)) for k in hidden]
        for k in hidden:
            moving = errors if rule == "meta" else states
            moving[k] = moving[k] - moves[k]
        if rule == "pc":
            for k in hidden:
                predict("inference", k + 1, states[k])
            errors = [state - predictions[k].detach() for k, state in enumerate(states)]
    for k in range(len(stages)):
        send_back("learning", "learn", k)
    return found


@pytest.mark.parametrize("rule", ["meta", "pc", "backprop"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("pieces")
def test_counts_equal_a_loop_over_synapses(rule, seed):
    rng = np.random.default_rng(seed)
    shape, stages = random_stages(rng)
    module = nn.Sequential(*(layer for synapses, rest in stages for layer in (synapses, *rest)))
    x, y = rng.normal(size=(3, *shape)) * (rng.random((3, *shape)) < 0.6), rng.normal(size=(3, 3))
    net = localpc.from_torch(module, shape, "float64")
    ledger, expected = (
        Trainer(net, rule, "jacobi", 4, RATE, "mse").count(x, y),
        by_hand(stages, x, y, rule, 4),
    )
    assert expected["learning", 0]["synops_effective"]
    for phase, k in product(("forward", "inference", "learning"), range(len(stages))):
        ours = ledger.total(phase, net.graph.projections[k].name)
        assert ours.pop("message_bits") == 64 * ours["messages"]
        words = {
            n.replace("_bytes", ""): c / 8 if "bytes" in n else c for n, c in ours.items() if c
        }
        assert words.pop("multiplies", 0) == words.get(
            "synops_effective" if phase == "learning" else "synops_event", 0
        )
        words.pop("adds", 0)
        assert words == expected[phase, k], (phase, k)


def test_a_modules_own_work_by_hand():
    layers = [localpc.Dense(3), localpc.Tanh(), localpc.Dense(2)]
    net = network(localpc.chain((4,), layers), "float32")
    trainer = Trainer(net, "meta", steps=5, loss="mse", optimizer="sgd", normalize=None)
    ledger = trainer.count(*batch(net))
    # Each step: e = 0.8 e + 0.2 feedback, for 3 units of 4 bytes.
    moved = ledger.per_sample("inference", "hidden1")
    assert (moved["neuron_updates"], moved["multiplies"], moved["adds"]) == (15, 30, 15)
    assert (moved["state_bytes_read"], moved["state_bytes_written"]) == (120, 60)
    update = ledger.per_update()
    assert update["plasticity_writes"] == 23 == net.footprint.parameters
    assert update["weight_bytes_written"] == update["optimizer_bytes_read"] == 4 * 23


def test_shortcuts_send_messages_and_cross_no_synapse():
    net = network(residual())
    x, y = batch(net)
    counts = Trainer(net, "backprop").count(x, y).total("forward", "a->c")
    assert 0 < counts["messages"] == counts["adds"] < 5 * 8 * 7 * 5
    assert counts["synops_dense"] == counts["multiplies"] == 0


def test_winograds_rounding_does_not_pass_for_activity():
    layers = [localpc.Conv(8, padding=1, bias=False), localpc.Conv(8, padding=1), localpc.Flatten()]
    net = network(localpc.chain((8, 12, 12), layers), "float32")
    x = np.zeros((1, 8, 12, 12))
    x[0, 0, 5, 5] = 1
    assert Trainer(net).count(x).total("forward", "hidden1->output")["messages"] == 9 * 8


def test_a_sparse_layer_counts_as_a_dense_one_whose_other_weights_are_absent():
    mask = np.array([[1, 0, 1, 0], [0, 0, 1, 0], [1, 1, 1, 0]], bool)
    net = network(localpc.chain((4,), [localpc.Sparse(mask, bias=False)]))
    x = np.array([[1.0, 0, 2, 3], [0, 1, 0, 0]])
    targets = net.predict(x) + np.array([[1, 0, 0], [0, 0, 1]])
    ledger = Trainer(net, "pc", loss="mse").count(x, targets)
    names = "synops_dense", "synops_event", "synops_effective", "messages"
    assert [ledger.total("forward")[name] for name in names] == [12, 6, 6, 3]
    assert ledger.total("learning")["synops_effective"] == 2 + 1


@pytest.mark.parametrize("rule", ["pc", "backprop"])
def test_a_locally_connected_layer_counts_as_the_sparse_one_of_its_matrix(rule):
    local = localpc.LocallyConnected(3, (3, 2), stride=(2, 1), padding=1)
    head = [localpc.ReLU(), localpc.Flatten(), localpc.Dense(3)]
    net = network(localpc.chain((2, 5, 4), [local, localpc.ReLU(), local, *head]))
    rng = np.random.default_rng(0)
    net.load_state({key: a * (rng.random(a.shape) < 0.8) for key, a in net.state().items()})
    twin = localpc.from_matrix(**localpc.to_matrix(net)._asdict())
    x, y = batch(net)
    x *= rng.random(x.shape) < 0.6
    trainers = [Trainer(each, rule, steps=3, loss="mse") for each in (net, twin)]
    ours, theirs = (each.count(x, y) for each in trainers)
    names = "synops_dense", "synops_event", "synops_effective", "messages"
    for phase in ("forward", "inference", "learning"):
        assert [ours.total(phase)[n] for n in names] == [theirs.total(phase)[n] for n in names]


def test_ipc_counts_learning_and_an_update_for_each_step():
    net = network(localpc.chain((4,), [localpc.Dense(5), localpc.Tanh(), localpc.Dense(3)]))
    before, (x, y) = net.state(), batch(net)
    once, often = (Trainer(net, rule, steps=3, rate=0.1).count(x, y) for rule in ("pc", "ipc"))
    assert (often.updates, often.per_update()) == (3, once.per_update())
    assert often.total("learning") == {name: 3 * n for name, n in once.total("learning").items()}
    shares = [localpc.estimate(each, batch_size=8).by_phase["update"].mid for each in (once, often)]
    assert shares[1] == pytest.approx(3 * shares[0])
    assert_same_state(net, before)
