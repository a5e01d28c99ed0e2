import json
import warnings

import numpy as np
import pytest
from typer.testing import CliRunner

import localpc
from localpc import Conv, Dense
from localpc.cli.commands import app
from localpc.dynamics.ensemble import Ensemble
from localpc.dynamics.probes import record
from localpc.dynamics.stability import largest_stable_rate
from localpc.dynamics.stepping import Stepper, Subject
from tests.helpers import assert_same_state, batch, mlp, network, recurrent, residual

DEEP = mlp((6,) * 13)


def linear(**settings):
    chain = Ensemble(**{"layers": 7, "width": 8, "samples": 2} | settings)
    return chain.trainer().net, *chain.batch()[[0, -1]]


def by_schedule(trainer, x, y):
    return {each.schedule: each for each in localpc.diagnose(trainer, x, y).schedules}


def warned(trainer):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        localpc.warn_of_trouble(trainer, *batch(trainer.net))
    return "\n".join(str(each.message) for each in caught)


@pytest.mark.parametrize("sigma", [0.5, 1.0, 2.0])
def test_the_blocked_factor_is_the_square_of_jacobis_on_an_orthogonal_chain(sigma):
    net, x, y = linear(weights="orthogonal", sigma_w=sigma)
    found = by_schedule(localpc.Trainer(net, "pc", rate=1 / (1 + sigma**2), loss="mse"), x, y)
    coupling = 2 * sigma * np.cos(np.pi / 6)  # of five hidden modules
    assert found["jacobi"].factor == pytest.approx(coupling / (1 + sigma**2), rel=1e-6)
    assert found["blocked"].factor == pytest.approx(found["jacobi"].factor ** 2, rel=1e-6)
    assert found["jacobi"].largest_stable_rate == pytest.approx(2 / (1 + sigma**2 + coupling))
    assert found["blocked"].largest_stable_rate == pytest.approx(2 / (1 + sigma**2))


@pytest.mark.parametrize(
    ("rule", "schedule"),
    [
        *(("pc", name) for name in ("jacobi", "blocked", "top-down", "alternating")),
        ("pc", localpc.Blocked(block_size=2)),
        (localpc.PC(state_momentum=0.5), "jacobi"),
        (localpc.PC(state_momentum=0.5), "blocked"),
        (localpc.PC(state_momentum=0.5), "alternating"),
        ("meta", "blocked"),
    ],
    ids=str,
)
def test_inference_settles_5_percent_below_the_predicted_rate_and_not_above(rule, schedule):
    net, x, y = linear(sigma_w=1.5)

    def trainer(rate):
        return localpc.Trainer(net, rule, schedule, 2, rate, "mse", normalize=None)

    def growth(rate):
        objective = record(Stepper(Subject.of(trainer(rate), x, y)), [0, 1500]).objective
        return objective[1] / objective[0]

    limit = largest_stable_rate(Subject.of(trainer(0.01), x, y))
    assert growth(0.95 * limit) < 1 < growth(1.05 * limit)


@pytest.mark.parametrize("graph", [residual, recurrent])
def test_the_limit_holds_with_skips_and_cycles(graph):
    net = network(graph())
    x, _ = batch(net)

    def final_energy(rate):
        trainer = localpc.Trainer(net, "pc", "jacobi", 2, rate, "mse")
        return record(Stepper(Subject.of(trainer, x, y)), [0, 100]).energy[-1]

    y = np.random.default_rng(0).normal(0, 0.3, (len(x), 3))
    limit = largest_stable_rate(Subject.of(localpc.Trainer(net, "pc", "jacobi", loss="mse"), x, y))
    assert 10 * final_energy(0.5 * limit) < final_energy(2 * limit)


def test_meta_pc_converges_by_one_less_its_rate_and_a_wave_at_once():
    net = network(mlp())
    found = by_schedule(localpc.Trainer(net, "meta", rate=0.3), *batch(net))
    factors = {name: each.factor for name, each in found.items()}
    assert factors == pytest.approx(dict.fromkeys(factors, 0.7) | {"wave": 0})
    assert found["wave"].largest_stable_rate is None


def test_the_steps_to_reach_every_module_are_those_that_a_trace_shows():
    net = network(DEEP)
    found = by_schedule(localpc.Trainer(net, "meta"), *batch(net))
    assert [each.steps_to_reach for each in found.values()] == [6, 11, 1, 1, 1]
    for name, each in found.items():
        errors = localpc.trace(localpc.Trainer(net, "meta", name), *batch(net)).errors
        assert errors.all(axis=1).argmax() == each.steps_to_reach


def test_norms_are_those_of_the_whole_map_and_of_the_weights_as_a_matrix():
    net = network(localpc.chain((2, 4, 4), [Conv(3, padding=1), localpc.Flatten(), Dense(5)]))
    convolution, dense = localpc.diagnose(localpc.Trainer(net, "pc"), *batch(net)).norms
    kernel, _, matrix, _ = net.parameters()
    padded = np.pad(np.eye(32).reshape(32, 2, 4, 4), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    whole = np.einsum("nchwij,ocij->nohw", windows, kernel).reshape(32, -1)
    assert convolution.spectral_norm == pytest.approx(np.linalg.norm(whole, 2), rel=1e-3)
    assert convolution.matrix_norm == pytest.approx(np.linalg.norm(kernel.reshape(3, 18), 2))
    assert convolution.estimate == pytest.approx((3**0.5 + 18**0.5) * kernel.std())
    assert dense.spectral_norm == pytest.approx(np.linalg.norm(matrix, 2))


@pytest.mark.parametrize(
    ("dtype", "settings", "words"),
    [
        ("float32", {"rule": "pc", "rate": 1.0}, "predicted to diverge: rate 1 is above"),
        ("float32", {"rule": "meta", "rate": 2.5}, "is above 2, "),
        ("float64", {"rule": "meta", "schedule": "jacobi", "steps": 10}, "needs 11"),
        ("float32", {"rule": "pc", "schedule": "top-down"}, "lost to rounding in float32"),
        ("float64", {"rule": "meta", "schedule": "top-down", "rate": 0.01}, "AdamW's eps"),
        ("float64", {"rule": "meta", "optimizer": "sgd"}, "of the strongest"),
    ],
)
def test_trouble_is_named_by_the_warning_and_by_the_diagnosis(dtype, settings, words, device):
    net = network(DEEP, dtype)
    trainer, before = localpc.Trainer(net, **settings), net.state()
    assert words in warned(trainer)
    assert words in "\n".join(localpc.diagnose(trainer, *batch(net)).advice)
    assert_same_state(net, before)


@pytest.mark.parametrize("rule", ["pc", "meta", "backprop"])
@pytest.mark.parametrize("widths", [(7, 3), (7, 6, 5, 4, 3)])
def test_sound_settings_draw_no_warning(rule, widths):
    trainer = localpc.Trainer(network(mlp(widths), "float32"), rule)
    assert not warned(trainer)
    assert not localpc.diagnose(trainer, *batch(trainer.net)).advice


def test_the_advised_steps_end_the_starvation():
    net = network(DEEP)
    diagnosis = localpc.diagnose(localpc.Trainer(net, "meta", "jacobi", 3), *batch(net))
    assert diagnosis.starved[0].module == "hidden1"
    enough = int(diagnosis.advice[-1].split()[1])
    assert not warned(localpc.Trainer(net, "meta", "jacobi", enough))
    assert warned(localpc.Trainer(net, "meta", "jacobi", int(enough / 1.25) - 1))


@pytest.mark.parametrize(("scale", "words"), [(0, "gradient is zero"), (1e30, "overflows")])
def test_hopeless_weights_are_reported_in_valid_json(scale, words):
    net = network(localpc.chain((4,), [Dense(4)] * 3), "float32")
    net.load_state({key: scale * array for key, array in net.state().items()})
    trainer = localpc.Trainer(net, "pc", loss="mse")
    assert words in json.dumps(localpc.diagnose(trainer, *batch(net)).as_dict(), allow_nan=False)
    assert words in warned(trainer)


def test_train_warns_and_its_run_is_diagnosed_with_other_settings(tmp_path):
    def run(words):
        return CliRunner().invoke(app, [*words.split(), str(tmp_path / "run")])

    trained = run("train --model mlp:8,8,8 --schedule jacobi --steps 2 --epochs 1 --out")
    assert trained.exit_code == 0
    assert "warning: hidden1 is predicted to starve" in trained.stderr
    found = json.loads(run("diagnose --json").stdout)
    assert found["starved"] == [{"module": "hidden1", "cause": "unreached"}]
    weights = localpc.load(tmp_path / "run").net.parameters()[0]
    assert found["norms"][0]["spectral_norm"] == pytest.approx(np.linalg.norm(weights, 2), rel=1e-3)
    assert "no divergence or starvation" in run("diagnose --steps 20").stdout
    assert "the run has" in run("diagnose --model mlp").stderr
    assert "one of each" in run("diagnose --rule pc,meta").stderr
    assert "samples" in run("diagnose --samples 0").stderr
