"""The stand-in offers nothing that CuPy lacks, and refuses what would go wrong on a GPU."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

from localpc.model import devices
from tests.cuda.stand_in import fake_cupy
from tests.cuda.stand_in.machine import Refused

pytestmark = pytest.mark.cuda
FLOAT = np.dtype("float32")


def foreign_names(ours, real, path):
    if isinstance(ours, SimpleNamespace) or inspect.isclass(ours):
        for name, part in vars(ours).items():
            if name == "__init__":
                yield from foreign_names(part, real, path)
            elif name.startswith("_") and name not in ("__enter__", "__getitem__", "__len__"):
                continue
            elif not hasattr(getattr(real, "null", real), name):  # a stream sets `ptr` when made
                yield f"{path}.{name}"
            elif not isinstance(part, property):
                yield from foreign_names(part, getattr(real, name), f"{path}.{name}")
    elif inspect.isfunction(ours) and path.split(".")[-1] in ("RawModule", "Stream", "matmul"):
        keyword = list(inspect.signature(ours).parameters)[-1]  # the ones that are called by name
        if keyword not in real.__doc__:
            yield f"{path}({keyword})"


def test_cuda_stand_in_has_only_names_of_the_installed_cupy():
    import cupy

    assert list(foreign_names(fake_cupy.cupy, cupy, "cupy")) == []
    assert list(foreign_names(SimpleNamespace(errstate=0), cupy, "cupy")) == ["cupy.errstate"]


def noise(gpu, array, items=4, seed=1):
    return gpu.kernel(FLOAT, "noise", items, array, seed)


def replay_after_free(gpu, _):
    gpu.capture([noise(gpu, gpu.zeros((4,), FLOAT))]).launch(gpu.stream)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda gpu, _: noise(gpu, np.zeros(4, FLOAT))(), "argument 1 is not a pointer"),
        (lambda gpu, _: noise(gpu, gpu.zeros((4,), "float64"))(), "not a pointer to 'f'"),
        (lambda gpu, a: noise(gpu, a, seed=1.0)(), "argument 2 is not 'i'"),
        (lambda gpu, a: noise(gpu, a, items=5)(), "wrote out of bounds"),
        (lambda gpu, a: gpu.matmul(a, np.ones((2, 2), FLOAT), a), "matmul: kind"),
        (lambda gpu, a: gpu.capture([lambda: gpu.matmul(a, a, a)]), "cuBLAS during a capture"),
        (lambda gpu, a: gpu.capture([a.get]), "synchronise during a capture"),
        (lambda _, a: np.asarray(a), "used as a host value"),
        (replay_after_free, "has been freed"),
    ],
)
def test_cuda_stand_in_refuses(stand_in, misuse, message):
    gpu = devices.open_gpu()
    with pytest.raises(Refused, match=message):
        gpu.run(misuse, gpu, gpu.zeros((2, 2), FLOAT))
