"""The CPU's products over the errors that a max pool leaves."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import localpc
from localpc import GELU, AvgPool, BatchNorm, Conv, Dense, Flatten, MaxPool, ReLU
from neurons.cpu import backend
from neurons.cpu.stages import pooled_conv
from tests.helpers import assert_matches_reference, batch, network
from tests.neurons.test_layers import check, pairs


@pytest.fixture
def _always_listed(monkeypatch):
    monkeypatch.setattr(backend, "suits_lists", lambda _, window, __: window.kernel == (3, 3))


@pytest.mark.usefixtures("_always_listed", "pieces")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 2e-5)])
@settings(max_examples=30)
@given(
    channels=pairs(1, 140),
    size=pairs(1, 13),
    padding=pairs(0, 3),
    bias=st.booleans(),
    after=st.sampled_from([[], [MaxPool(2)], [ReLU(), MaxPool(2)], [MaxPool(3, 2, 1)]]),
)
def test_listed_products_match_torch(dtype, tolerance, channels, size, padding, bias, after):
    assume(all(size[i] + 2 * padding[i] >= (4 if after else 3) for i in (0, 1)))
    # In float32, rounding may pick another winner than torch's.
    layers = [Conv(channels[1], 3, 1, padding, bias), *(after if dtype == "float64" else [])]
    check((channels[0], *size), layers, dtype, tolerance)


@pytest.mark.usefixtures("_always_listed")
def test_rows_longer_than_a_strip_and_images_in_several_groups():
    check((9, 4, 401), [Conv(10, 3, padding=1), MaxPool(2)], size=3)


@pytest.mark.usefixtures("_always_listed")
@pytest.mark.parametrize("rule", ["pc", "meta"])
def test_sweeps_match_the_reference(rule):
    block = [Conv(9, 3, padding=1), GELU(), MaxPool(2)]
    net = network(localpc.chain((2, 9, 11), [*block, *block, Flatten(), Dense(3)]))
    assert_matches_reference(localpc.Trainer(net, rule, steps=4, rate=0.1))


def _gradients(threads):
    layers = [Conv(40, 1), Conv(70, 3, padding=1), ReLU(), MaxPool(2)]
    net = network(localpc.chain((2, 9, 9), layers), "float32")
    net.weights.backend.threads = threads
    return localpc.Trainer(net, "backprop", loss="mse", device="cpu").gradients(*batch(net, 20))


@pytest.mark.usefixtures("_always_listed")
def test_the_number_of_threads_does_not_change_a_bit():
    one, five = _gradients(threads=1), _gradients(threads=5)
    assert all(np.array_equal(a, b) and a.any() for a, b in zip(one, five, strict=True))


@pytest.mark.parametrize(
    ("shape", "after", "dtype", "listed"),
    [
        ((64, 8, 8), [ReLU(), MaxPool(2)], "float32", True),
        ((64, 7, 7), [MaxPool(2)], "float32", True),
        ((64, 8, 8), [GELU(), MaxPool(2)], "float32", False),  # as many products as Winograd's
        ((8, 8, 8), [ReLU(), MaxPool(2)], "float32", False),  # most of a panel would be empty
        ((64, 8, 8), [ReLU(), AvgPool(2)], "float32", False),
        ((64, 7, 7), [BatchNorm(), MaxPool(2)], "float32", False),
        ((64, 8, 8), [ReLU()], "float32", False),
        ((64, 8, 8), [ReLU(), MaxPool(2)], "float64", False),
    ],
)
def test_lists_are_taken_where_they_save_products(monkeypatch, shape, after, dtype, listed):
    calls = []
    monkeypatch.setattr(pooled_conv, "TUNED_FOR_PROCESSOR", True)
    monkeypatch.setattr(pooled_conv, "weight_gradient", lambda *_, **named: calls.append(named))
    net = localpc.Network(localpc.chain(shape, [Conv(8, 3, padding=1), *after]), dtype)
    localpc.Trainer(net, "backprop", loss="mse", device="cpu").gradients(*batch(net))
    assert bool(calls) == listed
