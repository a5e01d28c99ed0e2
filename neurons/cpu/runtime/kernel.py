"""Kernels: functions of pointers and integers, compiled on first use and cached on disk.

A kernel does one item of a job, and its first argument says which, much as a block of a GPU
grid does. Items never write to the same place, so their order cannot change a result.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba import types

Floats: TypeAlias = Annotated[Any, "a pointer to numbers of the network's type"]
Doubles: TypeAlias = Annotated[Any, "a pointer to float64"]
Indices: TypeAlias = Annotated[Any, "a pointer to int32"]
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def inline(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it."""
    compiler = numba.njit(
        forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast(Function, compiler(function))


class Kernel:
    """Decorates a function whose arguments are annotated `int`, or as one of the pointers above."""

    def __init__(self, function: Callable[..., None], variant: str = "") -> None:
        # numba notices edits to a function's own file only, and kernels inline other files.
        function.__qualname__ += f"{variant}_{_source_digest()}"
        self.function = function
        self.kinds = [p.annotation for p in inspect.signature(function).parameters.values()][1:]
        self._compiled: dict[np.dtype[Any], Any] = {}

    def address(self, dtype: np.dtype[Any]) -> int:
        """Where the machine code for this floating-point type starts."""
        if dtype not in self._compiled:
            native = {
                int: types.int64,
                Floats: types.CPointer(numba.from_dtype(dtype)),
                Doubles: types.CPointer(types.float64),
                Indices: types.CPointer(types.int32),
            }
            signature = types.void(types.int64, *(native[kind] for kind in self.kinds))
            self._compiled[dtype] = numba.cfunc(signature, cache=True, **_OPTIONS)(self.function)
        return int(self._compiled[dtype].address)


def blocks(total: int, size: int) -> int:
    """How many blocks of `size` cover `total`."""
    return -(-total // size)
