"""Each constraint: its neutral setting, its invariant, and what the ledger counts."""

from dataclasses import dataclass

import numpy as np
import pytest

import localpc
from localpc import Trainer
from tests.helpers import assert_close, assert_same_state, batch, mlp, network, residual, tangled

pytestmark = pytest.mark.usefixtures("device")
NEUTRAL = [
    localpc.RandomFeedback(strength=0),
    localpc.SignSymmetric(strength=0),
    localpc.KolenPollack(strength=0, decay=0),
    localpc.Dale(0, 0),
    localpc.OnOffErrors(),
    localpc.Delay(0),
    localpc.MessageLoss(0),
    localpc.Noise(0),
    localpc.FewBitMessages(None),
    localpc.FewBitWeights(None),
    localpc.SendOnDelta(0, 0),
    localpc.Online(None),
]
ALL = [
    *(localpc.KolenPollack(), localpc.Dale(), localpc.OnOffErrors(1e-3), localpc.Delay()),
    *(localpc.MessageLoss(), localpc.Noise(), localpc.FewBitMessages(), localpc.FewBitWeights()),
    localpc.SendOnDelta(),
]
WEIGHT = "hidden1->hidden2.0.weight"


def trained(*constraints, net=None, rule="pc", batches=3, **settings):
    net = net or network(mlp((7, 10, 5, 3)))
    trainer = Trainer(net, rule, steps=3, lr=0.02, constraints=constraints, **settings)
    for seed in range(batches):
        trainer.step(*batch(net, seed=seed))
    return trainer


def feedback(trainer):
    return trainer.state()[f"synapse_feedback.{WEIGHT}"]


def wire(*constraints, size=2000):
    """Outputs that are the messages themselves."""
    net = localpc.Network(localpc.chain((2,), [localpc.Dense(2, bias=False)]), "float64")
    net.load_state({"input->output.0.weight": np.eye(2)})
    return Trainer(net, steps=3, constraints=constraints).predict(np.full((size, 2), [0.3, -2.0]))


@pytest.mark.parametrize("rule", ["meta", "pc"])
@pytest.mark.parametrize("constraint", NEUTRAL, ids=lambda each: type(each).__name__)
def test_the_neutral_setting_changes_nothing(constraint, rule):
    assert_close(trained(constraint, rule=rule).net.state(), trained(rule=rule).net.state())


def test_neutral_settings_combine_on_a_graph_with_cycles(pieces):
    plain, constrained = (trained(*each, net=tangled(), batches=2) for each in ([], NEUTRAL[2:]))
    assert_close(constrained.net.state(), plain.net.state())
    clamp = {"output": np.arange(3)}
    assert_close(*(each.query(clamp, steps=12).states for each in (constrained, plain)))


def test_neutral_settings_combine_on_convolutions(pieces):
    layers = [localpc.Conv(3), localpc.Tanh(), localpc.Conv(2), localpc.Flatten(), localpc.Dense(3)]
    nets = [network(localpc.chain((2, 6, 5), layers)) for _ in range(2)]
    trained(net=nets[0], batches=2)
    trained(*NEUTRAL[2:], net=nets[1], batches=2)
    assert_close(*(net.state() for net in nets))


def test_random_feedback_is_fixed_and_is_what_errors_return_through():
    fresh = trained(localpc.RandomFeedback(), rule="backprop", loss="mse", batches=0)
    assert np.array_equal(feedback(trained(localpc.RandomFeedback())), feedback(fresh))
    (x, y), (w1, b1, w2, b2, w3, b3) = batch(fresh.net), fresh.net.parameters()
    first = np.tanh(x @ w1.T + b1)
    second = np.tanh(first @ w2.T + b2)
    error = (second @ w3.T + b3 - np.eye(3)[y]) @ fresh.state()[
        "synapse_feedback.hidden2->output.0.weight"
    ]
    error = (error * (1 - second**2)) @ feedback(fresh) * (1 - first**2)
    assert_close(fresh.gradients(x, y)[:1], [error.T @ x / len(x)])


def test_sign_symmetric_feedback_keeps_the_signs():
    trainer = trained(localpc.SignSymmetric(), batches=8)
    assert_close([feedback(trainer)], [np.sign(trainer.net.state()[WEIGHT]) / (2 * 10**0.5)])


@pytest.mark.parametrize("rule", ["pc", "ipc"])
def test_kolen_pollack_closes_the_gap_by_its_decay(rule):
    start, end = (
        trained(localpc.KolenPollack(decay=0.1), rule=rule, optimizer=localpc.AdamW(), batches=n)
        for n in (0, 3)
    )
    gaps = [feedback(each) - each.net.state()[WEIGHT] for each in (start, end)]
    assert_close(gaps[1:], [0.9 ** (3 * end.program.updates) * gaps[0]])


class Silenced(localpc.Constraint):
    """Nothing of one kind arrives."""

    def send(self, channel):
        if channel.carries == self.lost:
            yield channel.message.set(0)


@pytest.mark.parametrize("lost", ["activity", "errors"])
def test_each_synapse_of_a_kolen_pollack_pair_learns_from_what_reached_it(lost):
    key = "hidden2->output.0.weight"
    constraints = localpc.KolenPollack(decay=0), type("Lost", (Silenced,), {"lost": lost})()
    start, end = (trained(*constraints, optimizer="sgd", batches=n) for n in (0, 1))
    forward = (end.net.state()[key] != start.net.state()[key]).any()
    backward = end.state()[f"synapse_feedback.{key}"] != start.state()[f"synapse_feedback.{key}"]
    assert (forward, backward.any()) == (lost == "errors", lost == "activity")


def test_dales_law_and_few_bits_hold_after_training():
    trainer = trained(localpc.Dale(), localpc.FewBitWeights(4), localpc.KolenPollack(), rule="meta")
    weights = trainer.net.state()[WEIGHT]
    assert weights[:, :8].min() == 0 == weights[:, 8:].max()
    assert weights[:, :8].max() > 0 > weights[:, 8:].min()
    for array in (weights, feedback(trainer)):
        steps = array / (4 / 10**0.5 / 7)
        np.testing.assert_allclose(steps, np.clip(steps.round(), -7, 7), atol=1e-12)


def test_on_and_off_are_bounded_rates():
    net = localpc.Network(localpc.chain((1,), [localpc.Dense(4)]), "float64")
    trainer = Trainer(net, "pc", loss="mse", constraints=[localpc.OnOffErrors(0.2, 0.5)])
    _, bias = trainer.gradients([[0.0]], [[0.1, 0.3, -0.3, -4.0]])
    np.testing.assert_allclose(bias, [0, -0.3, 0.3, 0.5], atol=1e-15)


def test_noise_loss_and_rounding_have_their_distributions():
    noisy, lossy = wire(localpc.Noise(0.2)) / [0.3, -2], wire(localpc.MessageLoss(0.25))[:, 0]
    assert (noisy.mean(), noisy.std()) == pytest.approx((1, 0.2), abs=0.01)
    assert set(lossy) == {0, 0.3}
    assert (lossy == 0).mean() == pytest.approx(0.25, abs=0.03)
    rounded = wire(localpc.FewBitMessages(2, activity=1))
    assert (set(rounded[:, 0]), set(rounded[:, 1])) == ({0, 1}, {-1})
    assert rounded[:, 0].mean() == pytest.approx(0.3, abs=0.03)
    assert wire(localpc.SendOnDelta(0.5), size=1).tolist() == [[0, -2]]


def test_a_delay_costs_the_errors_that_many_steps():
    net = network(mlp((4, 5, 3)))
    late, early = Trainer(net, steps=5, constraints=[localpc.Delay(2)]), Trainer(net, steps=3)
    assert_close(late.gradients(*batch(net)), early.gradients(*batch(net)))
    assert (late.shortcuts, len(early.shortcuts)) == ((), 4)


def test_the_ledger_counts_what_is_really_sent():
    def counted(*constraints):
        trainer = trained(*constraints, rule="meta", batches=0)
        return trainer.count(*batch(trainer.net))

    plain, lossy = counted(), counted(localpc.MessageLoss(0.5))
    first = "forward", "input->hidden1"
    assert lossy.total(*first) == plain.total(*first)  # a lost message was sent all the same
    # The output's error never changes, so of its three messages only the first is sent.
    top = "inference", "hidden2->output"
    assert counted(localpc.SendOnDelta(0, 1e-12)).total(*top)["synops_event"] * 3 == 3 * 5 * 15
    assert plain.total(*top)["synops_event"] == 3 * 5 * 15
    bits = counted(localpc.FewBitMessages(5)).total()
    assert bits["message_bits"] == 5 * bits["messages"]
    writes = [
        each.per_update("hidden1->hidden2")["plasticity_writes"]
        for each in (
            plain,
            counted(localpc.RandomFeedback()),
            counted(localpc.KolenPollack(decay=0)),
        )
    ]
    assert writes == [2 * 50 + 5, 2 * 50 + 5, 4 * 50 + 5]


def test_all_together_resume_exactly_and_counting_changes_nothing():
    whole, half = trained(*ALL, batches=4), trained(*ALL, batches=2)
    resumed = trained(*ALL, net=half.net.copy(), batches=0)
    resumed.load_state(half.state())
    for seed in (2, 3):
        resumed.step(*batch(half.net, seed=seed), count=True)
    assert_same_state(resumed.net, whole.net.state())
    assert not np.array_equal(
        trained(*ALL, batches=4, seed=1).net.state()[WEIGHT], whole.net.state()[WEIGHT]
    )


def test_a_users_constraint_is_obeyed_and_counted():
    @dataclass(frozen=True)
    class Bounded(localpc.Constraint):
        def constrain(self, synapses):
            yield synapses.weights.apply("clip", synapses.weights, -0.1, 0.1)

    bounded, plain = trained(Bounded()), trained()
    assert abs(bounded.net.state()[WEIGHT]).max() == 0.1
    adds = [t.count(*batch(t.net)).per_update("input->hidden1")["adds"] for t in (bounded, plain)]
    assert adds[0] - adds[1] == 2 * 70


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: trained(localpc.Online()), "takes 1 at a time"),
        (lambda: trained(localpc.Delay(), rule="backprop"), "no error would ever arrive"),
        (lambda: trained(localpc.SendOnDelta(), rule="ipc"), "incremental rule"),
        (lambda: trained(localpc.Noise(), net=network(residual())), "a->c has none"),
        (lambda: trained(localpc.KolenPollack(), localpc.RandomFeedback()), "keep one"),
        (lambda: localpc.FewBitWeights(1), "must be at least 2"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
