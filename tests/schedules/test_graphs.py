"""Graphs with cycles, queries, ipc, nudging and precision, beside the torch reference."""

import numpy as np
import pytest

import localpc
from localpc import IPC, PC, Meta, Module, Nudge, Projection, Trainer
from tests.helpers import (
    assert_close,
    assert_matches_reference,
    assert_same_state,
    batch,
    convnet,
    mlp,
    network,
    recurrent,
    tangled,
)

pytestmark = pytest.mark.usefixtures("device")


def assert_trains_as_the_reference(trainer, batches=3):
    reference = localpc.reference(trainer)
    for seed in range(batches):
        x, y = batch(trainer.net, seed=seed)
        trainer.step(x, y)
        reference.step(x, y)
    assert_close(trainer.net.state(), reference.state())
    assert_close([trainer.predict(x)], [reference.predict(x)])


def precise(graph):
    precisions = dict(zip(list(graph.shapes)[1:], (0.5, 2.0, 1.0, 3.0, 1.5), strict=False))
    return localpc.rewire(network(graph), precisions=precisions)


@pytest.mark.parametrize(
    ("convention", "schedule", "start", "labels"),
    [
        ("after", "blocked", "forward", True),
        ("before", "jacobi", "zeros", True),
        ("after", "alternating", "zeros", False),
        ("before", "blocked", "passes", False),
    ],
)
def test_a_graph_with_cycles_matches_the_reference(convention, schedule, start, labels, pieces):
    settings = {"start": start, "labels": labels, "query_steps": 5, "normalize": 0.9}
    trainer = Trainer(tangled(convention), PC(0.3), schedule, 3, 0.1, **settings)
    assert_matches_reference(trainer)
    assert_trains_as_the_reference(trainer, batches=2)


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize("make", [lambda: network(mlp()), lambda: network(recurrent()), tangled])
def test_ipc_updates_after_every_step(make, shortcuts):
    sgd = localpc.SGD(0.05, 0.01, 0.5) if shortcuts else None
    assert_trains_as_the_reference(
        Trainer(make(), "ipc", rate=0.1, optimizer=sgd, shortcuts=shortcuts)
    )


def test_a_diverging_ipc_step_undoes_its_earlier_updates():
    trainer = Trainer(network(mlp()), IPC(), steps=30, loss="mse", optimizer=localpc.SGD(50.0))
    before = trainer.net.state()
    with pytest.raises(localpc.DivergenceError):
        trainer.step(*batch(trainer.net))
    assert_same_state(trainer.net, before)


@pytest.mark.parametrize("loss", ["ce", "mse"])
@pytest.mark.parametrize("nudging", ["positive", "negative", "centred"])
def test_nudging_matches_the_reference(nudging, loss):
    trainer = Trainer(precise(mlp()), Nudge(beta=0.4, nudging=nudging), steps=3, loss=loss, seed=1)
    assert_matches_reference(trainer)
    assert_trains_as_the_reference(trainer, batches=4)
    signs = {trainer.rule_of_batch(index).nudging for index in range(4)}
    assert signs == ({"positive", "negative"} if nudging == "centred" else {nudging})


@pytest.mark.parametrize(
    ("rule", "schedule"),
    [("pc", "blocked"), ("meta", "wave"), (Meta(0.2, "relaxed"), "jacobi"), ("backprop", None)],
)
def test_precision_matches_the_reference(rule, schedule):
    assert_matches_reference(Trainer(precise(mlp()), rule, schedule, 4, 0.1))


def test_a_locally_connected_network_starts_as_its_convolutions(pieces):
    shared = network(convnet())
    unshared, (x, y) = localpc.rewire(shared, locally_connected=True), batch(shared)
    assert_close([unshared.predict(x)], [shared.predict(x)])
    trainer = Trainer(unshared, "pc", steps=2)
    assert_matches_reference(trainer)
    sums = [[g.sum() for g in t.gradients(x, y)] for t in (trainer, Trainer(shared, "pc", steps=2))]
    np.testing.assert_allclose(*sums, atol=1e-10)


@pytest.mark.parametrize(("convention", "start"), [("after", "passes"), ("before", "forward")])
def test_queries_match_the_reference(convention, start):
    trainer, rng = (
        Trainer(tangled(convention), PC(0.3), rate=0.1, start=start),
        np.random.default_rng(0),
    )
    x, hidden, y = (rng.normal(size=(5, size)) for size in (4, 5, 3))
    gaps = np.where(rng.random(x.shape) < 0.5, np.nan, x)
    for clamp, initial in [
        ({"output": y}, {}),
        ({"input": gaps, "hidden1": hidden}, {"output": y}),
        ({}, {"input": x}),
    ]:
        answer = trainer.query(clamp, initial=initial, steps=12, tolerance=0)
        assert (answer.steps, answer.converged) == (12, False)
        assert_close(answer.states, localpc.reference(trainer).query(clamp, 12, initial))


def test_a_module_that_nothing_predicts_is_pulled_to_zero():
    modules = [Module("input"), Module("cause", shape=(2,)), Module("output", shape=(3,))]
    downward = [
        Projection("cause", "input", [localpc.Dense(4)]),
        Projection("output", "cause", [localpc.Dense(2)]),
    ]
    trainer = Trainer(network(localpc.Graph((4,), modules, downward)), steps=3, query_steps=4)
    assert_trains_as_the_reference(trainer, batches=1)


def test_a_query_stops_at_its_tolerance_and_counts_the_steps_it_took():
    trainer, x = Trainer(network(mlp((4, 5, 3))), "pc", rate=0.2, start="zeros"), np.ones((2, 4))
    for tolerance, steps in ((1e-1, 20), (1e-3, 40)):  # the force shrinks by 0.8 a step
        answer = trainer.query({"input": x}, tolerance=tolerance, count=True)
        assert (answer.converged, answer.steps) == (True, steps)
        force = abs(answer.predictions["hidden1"]).max() * 0.8 ** (steps - 1)
        assert answer.residual == pytest.approx(force)
        counts = answer.ledger.total("inference")  # predictions go up, and no error comes down
        assert (counts["synops_dense"], counts["synops_event"]) == (60 * steps, 30 * steps)


def test_a_noisy_start_follows_its_seed():
    net = network(mlp((2, 500, 2)))
    trainer, x = Trainer(net, "pc", rate=1e-12, start="noise"), np.zeros((4, 2))
    first, again, other = (
        trainer.query({"input": x}, steps=1, seed=s)["hidden1"] for s in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert (first.std(), (first - other).std()) == pytest.approx((0.1, 0.1 * 2**0.5), rel=0.05)
