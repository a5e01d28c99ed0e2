"""The CUDA source of every kernel, for one floating-point type."""

from importlib.resources import files
from typing import Any

import numpy as np

from neurons.activations import ACTIVATIONS
from neurons.pointwise import FUNCTIONS

# In this order, because later files call the helpers of earlier ones.
FILES = (
    "common.cuh",
    "elementwise.cu",
    "response.cu",
    "windows.cu",
    "sums.cu",
    "batch_norm.cu",
    "updates.cu",
    "samples.cu",
    "sparse.cu",
    "local.cu",
    "pointwise.cu",
)


def kernel_source(dtype: np.dtype[Any]) -> str:
    real = {"float32": "float", "float64": "double"}[dtype.name]
    codes = ", ".join(name.upper().replace("-", "_") for name in ACTIVATIONS)
    texts = [(files(__package__) / "source" / name).read_text(encoding="utf-8") for name in FILES]
    functions = ", ".join(f"F_{name.upper()}" for name in FUNCTIONS)
    enums = [f"enum {{ {names} }};" for names in (codes, functions)]
    return "\n".join([f"typedef {real} Real;", *enums, *texts])
