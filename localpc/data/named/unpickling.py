"""Pickles of arrays and plain containers. Nothing that a file names is imported or called.

Even NumPy's own constructors can be made to follow pointers, so stand-ins collect an array's
bytes, and only those reach NumPy.
"""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray


def unpickle_dict(content: bytes) -> dict[str, Any]:
    """Text from Python 2 arrives as bytes, except in the keys."""
    try:
        loaded = _Unpickler(io.BytesIO(content), encoding="bytes").load()
        return {
            text(key): value.values if isinstance(value, _Array) else value
            for key, value in loaded.items()
        }
    except Exception as error:  # a broken pickle may raise anything
        raise ValueError(f"it is no pickle of arrays and plain containers ({error})") from None


def text(word: str | bytes) -> str:
    return word.decode("latin1") if isinstance(word, bytes) else word


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code, self.order = text(code), "|"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = text(state[1])


class _Array:
    def __init__(self, *_: object) -> None:
        self.values: NDArray[Any] = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, content = state
        self.values = _from_buffer(content, dtype, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    kind = np.dtype(dtype.order + dtype.code)
    if kind.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of {kind}")
    return np.frombuffer(content, kind).reshape(shape, order=order)


STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, content: _from_buffer(content, dtype).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda word, _: word.encode("latin1"),  # bytes, in protocol 2
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := STAND_INS.get(f"{module}.{name}".replace("._core.", ".core.")):
            return stand_in
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")
