"""Each way to have no working GPU has its own message. These need no CUDA package."""

import sys
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from localpc.cli.commands import app
from localpc.model import devices
from neurons.cuda.gpu import open_gpu
from tests.cuda.stand_in import fake_cupy
from tests.devices import find


def cupy(driver=13000, error="", kind=RuntimeError):
    def count():
        raise kind(error)

    runtime = SimpleNamespace(driverGetVersion=lambda: driver, getDeviceCount=count)
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))


def train(*arguments):
    return CliRunner().invoke(app, ["train", "--epochs", "1", *arguments])


@pytest.fixture(autouse=True)
def _really_look(monkeypatch, _no_gpu):
    find(monkeypatch, open_gpu.__wrapped__)


@pytest.mark.parametrize(
    ("installed", "cause"),
    [
        (None, "CuPy is not installed"),
        (cupy(driver=0), "there is no NVIDIA driver"),
        (cupy(error="cudaErrorNoDevice: no CUDA-capable device is detected"), "finds no GPU"),
        (cupy(error="cudaErrorInsufficientDriver: ..."), "driver is too old"),
        (cupy(error="libnvrtc.so.13: cannot open"), "does not work with this CuPy (libnvrtc"),
        (cupy(error="a compiler's own error", kind=Exception), "(a compiler's own error)"),
    ],
)
def test_cuda_without_a_gpu_names_the_cause_and_the_install_command(monkeypatch, installed, cause):
    monkeypatch.setitem(sys.modules, "cupy", installed)
    for arguments in (["--device", "cuda"], ["--precision", "tf32"]):
        refused = train(*arguments)
        assert (refused.exit_code, type(refused.exception)) == (1, SystemExit)
        assert cause in refused.stderr
        assert 'pip install ".[cuda13]"' in refused.stderr
    auto = train()
    assert (auto.exit_code, "on cpu" in auto.stderr) == (0, True)
    assert (cause in auto.stderr) == (installed is not None)


def test_cuda_refuses_cupys_own_tf32_switch(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy())
    monkeypatch.setenv("CUPY_TF32", "1")
    assert "CUPY_TF32" in train("--device", "cuda").stderr


def test_cuda_before_ampere_refuses_narrow_products(monkeypatch):
    find(monkeypatch, lambda: SimpleNamespace(name="Tesla T4", has_narrow_products=False))
    assert "Ampere GPU or later, and this is a Tesla T4" in train("--precision", "tf32").stderr


@pytest.mark.cuda
def test_cuda_is_tried_out_before_it_is_taken(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy.cupy)
    assert devices.open_gpu().name == "stand-in"
    monkeypatch.setattr(fake_cupy.cupy, "matmul", lambda *_, out: None)
    assert "a trial product came out wrong" in train("--device", "cuda").stderr
