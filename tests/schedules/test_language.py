"""What a user's rule can say, beside NumPy, the built-in rules and torch's run of the program."""

from dataclasses import dataclass

import numpy as np
import pytest

import localpc
from localpc import PC, Dense, Meta, Trainer
from localpc.bridges.pytorch.validation import compare
from tests.helpers import (
    assert_close,
    assert_same_state,
    batch,
    convnet,
    mlp,
    network,
    recurrent,
    residual,
)

pytestmark = pytest.mark.usefixtures("device")


def trained(trainer, sizes=(5, 3, 6)):
    for seed, size in enumerate(sizes):
        trainer.step(*batch(trainer.net, size, seed))
    return trainer.net.state()


class OwnPC(localpc.Rule):
    defaults = PC.defaults

    def activity(self, site):
        return site.state

    def moving(self, site):
        return site.state

    def start(self, site):
        yield site.state.set(+site.prediction)

    def compare(self, site):
        yield site.error.set((-site.prediction + site.state) / (1 / site.precision))

    def integrate(self, site, rate):
        yield site.state.set(site.state + (site.feedback - site.error) * rate)


@pytest.mark.parametrize("graph", [mlp, convnet, recurrent])
def test_pc_written_by_a_user_is_the_built_in_and_takes_the_same_shortcuts(graph):
    # Its terms are summed in another order, and Adam would amplify that where a gradient is zero.
    sgd = localpc.SGD(0.05)
    own, built_in = (
        Trainer(network(graph()), rule, steps=4, optimizer=sgd) for rule in (OwnPC(), PC())
    )
    assert_close(trained(own), trained(built_in), 1e-12)
    assert len([*own.shortened.operations()]) == len([*built_in.shortened.operations()])


def watched(value, **settings):
    """hidden1's value of an expression after the last step, with its state and error."""

    class Watching(PC):
        def start(self, site):
            yield from super().start(site)
            yield site.memory("seen").set(0)

        def after_messages(self, site):
            yield value(site, site.memory("seen"))

    trainer = Trainer(network(mlp((4, 5, 3))), Watching(), **settings)
    courses = trainer.record(*batch(trainer.net), memories="seen")
    return courses.memories["seen"]["hidden1"], courses.states["hidden1"], courses.errors["hidden1"]


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (lambda site, out: out.set(site.state - 1.0), lambda z, e: z - 1),
        (lambda site, out: out.set(-site.error), lambda z, e: -e),
        (lambda site, out: out.set(site.state * site.error), lambda z, e: z * e),
        (lambda site, out: out.apply("sign", site.error - site.state), lambda z, e: np.sign(e - z)),
        (lambda site, out: out.apply("product", site.error, 3), lambda z, e: 3 * e),
        (lambda site, out: out.total(site.error**2), lambda z, e: (e * e).sum(1)[:, None] + 0 * z),
    ],
)
def test_arithmetic_works_wherever_a_slot_is_read(operation, expected):
    seen, states, errors = watched(operation)
    assert_close([seen[-1]], [expected(states[-1], errors[-1])], 1e-14)


def test_feedback_may_be_a_functions_argument():
    seen, _, errors = watched(lambda site, out: out.apply("sign", site.feedback), steps=1)
    assert np.array_equal(seen[1], np.sign(errors[1]))  # the first move is along the feedback


def test_a_rule_knows_its_step():
    seen, *_ = watched(lambda site, out: out.set(10 * site.steps + site.step), steps=3)
    assert seen[:, 0, 0].tolist() == [0, 30, 31, 32]


def test_a_query_gives_a_rule_its_true_step():
    class Counting(PC):
        def integrate(self, site, rate):
            yield site.state.set(site.step)

    answer = Trainer(network(mlp()), Counting()).query({"input": np.ones((1, 7))}, steps=30)
    assert answer["hidden1"].max() == 29


@pytest.mark.parametrize("name", ["error", "state", "prediction", "answer", "residual", "on"])
def test_a_memory_is_its_own_whatever_its_name(name):
    class Scribbling(PC):
        def compare(self, site):
            yield from super().compare(site)
            yield site.memory(name).set(7)

    own, plain = (Trainer(network(mlp()), rule) for rule in (Scribbling(), PC()))
    assert_close(trained(own), trained(plain), 0)


@dataclass(frozen=True)
class Multipliers(PC):
    """An augmented Lagrangian, whose multipliers converge to backprop's errors."""

    dual_rate: float = 1.0

    def start(self, site):
        yield from super().start(site)
        yield site.memory("multiplier").set(0)

    def compare(self, site):
        yield site.error.set(site.state - site.prediction + site.memory("multiplier"))

    def after_messages(self, site):
        multiplier = site.memory("multiplier")
        yield multiplier.set(multiplier + self.dual_rate * (site.state - site.prediction))


def test_the_hook_after_messages_sees_fresh_predictions_and_refreshes_the_errors():
    net = network(mlp((4, 4, 4, 3)))
    gradients = Trainer(net, Multipliers(), "jacobi", 300, 0.2, "mse").gradients(*batch(net))
    assert_close(gradients, Trainer(net, "backprop", loss="mse").gradients(*batch(net)), 1e-6)
    courses = Trainer(net, Multipliers(), "jacobi", 1, 0.2, "mse").record(*batch(net))
    plain = Trainer(net, "pc", "jacobi", 1, 0.2, "mse").record(*batch(net))
    assert_close([courses.errors["hidden2"][1]], [2 * plain.errors["hidden2"][1]], 1e-14)


@dataclass(frozen=True)
class Remembering(PC):
    lasts: str = "run"

    def trace(self, site):
        return site.memory("trace", lasts=self.lasts, start=2.0)

    def compare(self, site):
        yield site.error.set((site.state - site.prediction) * (1 + 0.1 * self.trace(site).tanh()))

    def finish(self, site):
        yield self.trace(site).set(0.5 * self.trace(site) + site.state)


def last_states(trainer, x, y):
    return trainer.record(x, y).states["hidden1"][-1]


@pytest.mark.parametrize("graph", [mlp, convnet])
def test_a_memory_of_the_run_carries_its_batch_mean_on(graph):
    trainer, expected = Trainer(network(graph()), Remembering(), steps=2), 2.0
    for seed, size in enumerate((5, 3, 6)):
        x, y = batch(trainer.net, size, seed)
        expected = 0.5 * expected + last_states(trainer, x, y).mean(0)
        trainer.step(x, y, count=seed == 1)
        assert_close([trainer.state()["run.hidden1.trace"]], [expected], 1e-12)


def test_a_memory_of_a_sequence_keeps_each_samples_value_until_a_new_one():
    trainer, expected = Trainer(network(mlp()), Remembering(lasts="sequence")), np.full((6, 6), 2.0)
    for seed, size in enumerate((5, 3, 6, 5)):
        x, y = batch(trainer.net, size, seed)
        expected[:size] = 0.5 * expected[:size] + last_states(trainer, x, y)
        trainer.step(x, y)
    assert_close([trainer.state()["sequence.hidden1.trace"]], [expected], 1e-12)
    trainer.new_sequence()
    assert (trainer.state()["sequence.hidden1.trace"] == 2).all()


def test_fit_begins_a_sequence_with_each_batch_of_a_data_set_and_each_pass_of_a_stream():
    class Frames(PC):
        def finish(self, site):
            seen = site.memory("frames", lasts="sequence")
            yield seen.set(seen + 1)

    x, y = batch(network(mlp()), 12)
    data = localpc.Dataset(localpc.Split(x, y), localpc.Split(x, y), "abc")
    for source, frames in ((data, 1), ([(x, y)] * 3, 3)):
        trainer = Trainer(network(mlp()), Frames(), steps=1)
        localpc.fit(trainer, source, epochs=2, batch_size=4)
        assert trainer.state()["sequence.hidden1.frames"].max() == frames


@pytest.mark.parametrize("lasts", ["run", "sequence"])
def test_only_a_step_that_succeeds_changes_a_lasting_memory(lasts):
    trainer = Trainer(network(mlp()), Remembering(lasts=lasts), loss="mse")
    x, y = batch(trainer.net)
    trainer.step(x, y)
    before = trainer.state()
    for look in (trainer.gradients, trainer.count, trainer.record):
        look(x, y)
    trainer.query({"input": x}, steps=4, count=True)
    trainer.audit()
    with pytest.raises(localpc.DivergenceError):
        trainer.step(x, np.full((5, 3), 1e12))
    assert_close(trainer.state(), before, 0)
    twin = Trainer(trainer.net.copy(), Remembering(lasts=lasts), loss="mse")
    twin.load_state(before)
    assert_close(trained(twin), trained(trainer), 0)


def test_a_lasting_memory_that_overflows_stops_the_step():
    class Exploding(PC):
        def finish(self, site):
            yield site.memory("size", lasts="run").set((1000 + site.state).exp())

    trainer = Trainer(network(mlp()), Exploding())
    before = trainer.net.state()
    with pytest.raises(localpc.DivergenceError, match="lasting memories"):
        trainer.step(*batch(trainer.net))
    assert_same_state(trainer.net, before)


def test_lasting_memories_and_functions_are_audited_and_counted():
    class Averaging(PC):
        def finish(self, site):
            mean = site.memory("mean", lasts="run")
            yield mean.set(0.9 * mean + site.error**2 + 1)

    net = network(mlp((4, 5, 3)))
    own, plain = (Trainer(net, rule) for rule in (Averaging(), PC()))
    ours, theirs = (each.count(*batch(net)) for each in (own, plain))
    more = {n: ours.per_sample()[n] - theirs.per_sample()[n] for n in ("multiplies", "adds")}
    assert more == {"multiplies": 2 * 5, "adds": 3 * 5}  # the third adds it to the batch's sum
    assert ours.per_update()["multiplies"] - theirs.per_update()["multiplies"] == 5
    audit = own.audit()
    assert (audit.level, audit.lasting) == ("module", {"hidden1.mean": "run"})


class Gated(PC):
    """Each projection's learning is scaled by numbers of its own."""

    def learn(self, link):
        if link.name != "a->b":
            yield link.error.set(len(link.name) * link.error)
        if link.source.name == "input":
            yield link.activity.set(-link.activity)


@pytest.mark.parametrize("shortcuts", [True, False])
def test_the_hook_on_learning_reaches_every_projection_alone(shortcuts):
    modules = [
        localpc.Module(name, [localpc.Tanh()] * (name in "ab"))
        for name in ("input", "a", "b", "output")
    ]
    links = [("input", "a"), ("a", "b"), ("input", "b"), ("b", "output")]
    projections = [
        localpc.Projection(*ends, [localpc.Flatten(), Dense(3, bias=False)]) for ends in links
    ]
    net = network(localpc.Graph((2, 3, 2), modules, projections))
    own, plain = (Trainer(net, rule, lr=0, shortcuts=shortcuts) for rule in (Gated(), PC()))
    scaled = zip((-8, 1, -8, 9), plain.gradients(*batch(net)), strict=True)
    assert_close(own.gradients(*batch(net)), [factor * each for factor, each in scaled], 1e-13)
    assert own.step(*batch(net)).energy == pytest.approx(plain.step(*batch(net)).energy, rel=1e-13)


def test_the_audit_catches_a_hook_that_mixes_a_projections_two_ends():
    class Mixing(PC):
        def learn(self, link):
            yield link.error.set(link.error * link.source.state.tanh())

    with pytest.raises(ValueError, match="which another module holds"):
        Trainer(network(mlp((4, 4, 4))), Mixing())


class Squashing(PC):
    def activity(self, site):
        return site.state.tanh()


class SquashingByHand(PC):
    def activity(self, site):
        return site.memory("rate")

    def start(self, site):
        yield from super().start(site)
        yield site.memory("rate").set(site.state.tanh())

    def integrate(self, site, rate):
        yield from super().integrate(site, rate)
        yield site.memory("rate").set(site.state.tanh())


@pytest.mark.parametrize("rule", [Squashing(), SquashingByHand()], ids=lambda r: type(r).__name__)
def test_a_rules_own_neuron_is_used_in_predictions_and_queries(rule):
    net = network(localpc.chain((4,), [Dense(5), Dense(3)]))
    (x, y), (w1, b1, w2, b2) = batch(net), net.parameters()
    trainer, expected = Trainer(net, rule, lr=0), np.tanh(x @ w1.T + b1) @ w2.T + b2
    found = trainer.predict(x), trainer.step(x, y).outputs, trainer.query({"input": x})["output"]
    assert_close(found, [expected] * 3, 1e-14)
    assert (
        trainer.count(x).total()["multiplies"] > Trainer(net, "pc").count(x).total()["multiplies"]
    )


class Shrinking(PC):
    settles_to_predict = True

    def integrate(self, site, rate):
        moved = site.state - rate * (site.error - site.feedback)
        yield site.state.set(moved - moved.clip(-rate, rate))


def test_a_soft_threshold_converges_at_its_fixed_point():
    net = network(localpc.chain((4,), [Dense(50), Dense(3)]))
    (x, _), (w1, b1, w2, b2) = batch(net), net.parameters()
    trainer, drive = Trainer(net, Shrinking(), rate=0.5, query_steps=60), x @ w1.T + b1
    answer, expected = trainer.query({"input": x}, tolerance=1e-10), drive - drive.clip(-1, 1)
    assert answer.converged
    assert answer.steps < 200
    assert_close([answer["hidden1"], trainer.predict(x)], [expected, expected @ w2.T + b2], 1e-9)


class Saturating(localpc.Constraint):
    def send(self, channel):
        smooth = channel.memory("smooth")
        yield smooth.set(0.3 * smooth + 0.7 * channel.message.tanh())
        yield channel.message.set(smooth)

    def constrain(self, synapses):
        yield synapses.weights.set(synapses.weights.clip(-0.4, 0.4))

    def after_error(self, site):
        gain = site.memory("gain", lasts="run", start=1.0)
        yield gain.set(gain - 0.01 * site.error**2)
        yield site.error.set(gain * site.error / (1 + site.step))


class IncrementalMemory(Remembering):
    incremental = True


@pytest.mark.parametrize(
    ("graph", "rule", "constraints"),
    [
        (residual, Multipliers(dual_rate=0.3), []),
        (convnet, Remembering(), []),
        (recurrent, Remembering(lasts="sequence"), []),
        (recurrent, IncrementalMemory(), []),
        (convnet, Gated(), [localpc.KolenPollack(), localpc.Dale()]),
        (convnet, Squashing(), [Saturating(), localpc.SignSymmetric()]),
        (mlp, Meta(), [localpc.SendOnDelta(), localpc.Delay(), localpc.OnOffErrors(0.001)]),
        (convnet, PC(), [Saturating(), localpc.KolenPollack()]),
    ],
    ids=range(8),
)
def test_own_parts_match_torchs_run_of_their_operations(graph, rule, constraints):
    net = network(graph())
    sgd = localpc.SGD(0.01, momentum=0.5)
    # At a low rate, deep errors are such small differences that rounding alone gives 1e-9.
    trainer = Trainer(
        net, rule, steps=3, rate=0.2, constraints=constraints, optimizer=sgd, normalize=1.5
    )
    result = compare(trainer, [batch(net, size, seed) for seed, size in enumerate((5, 3, 6))])
    assert result.passed, result.comparisons
    assert "own operations" in result.reference


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"finish": lambda self, site: site.state.set(0) and None}, "must yield assignments"),
        ({"after_messages": lambda self, site: [site.state.set(0)]}, "has just been sent"),
        ({"finish": lambda self, site: [site.memory("m", start=1).set(0)]}, 'add lasts="run"'),
        ({"finish": lambda self, site: [site.memory("m", "epoch").set(0)]}, "batch, sequence, run"),
        (
            {
                "finish": lambda self, site: [
                    site.memory("m", "run").set(site.memory("m", "run", 1))
                ]
            },
            "asked for in two ways",
        ),
    ],
)
def test_a_slip_in_a_rule_is_explained(methods, message):
    with pytest.raises(ValueError, match=message):
        Trainer(network(mlp()), type("Slipped", (PC,), methods)())


def test_own_rules_are_diagnosed_by_their_own_steps():
    class Noisy(PC):
        def integrate(self, site, rate):
            yield site.memory("noise").apply("gaussian")
            yield site.state.set(site.state - 4 * rate * site.error + 1e-3 * site.memory("noise"))

    net = network(mlp((4, 5, 3)))
    limit = localpc.diagnose(Trainer(net, Noisy(), "jacobi"), *batch(net)).largest_stable_rate
    assert limit == pytest.approx(0.5, rel=0.02)
