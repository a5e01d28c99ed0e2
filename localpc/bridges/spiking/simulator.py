"""Brian2 itself, and the choice of the code that it generates."""

from collections.abc import Iterator
from contextlib import contextmanager

try:
    import brian2
except ImportError as error:
    raise ImportError(
        'this needs Brian2: in the localpc checkout, run pip install ".[brian2]"', name="brian2"
    ) from error
except AttributeError as error:  # how Brian2 2.9 fails on NumPy 2.4
    raise ImportError(
        f"Brian2 does not work with this NumPy ({error}); for versions that fit, run "
        'pip install ".[brian2]" in the localpc checkout',
        name="brian2",
    ) from error

__all__ = ["TICK", "brian2", "generating"]

TICK = 1 * brian2.ms  # only a label: nothing in a circuit depends on it


@contextmanager
def generating(target: str) -> Iterator[None]:
    """The target is a global preference, which the user's other models may depend on."""
    before, brian2.prefs.codegen.target = brian2.prefs.codegen.target, target
    try:
        yield
    finally:
        brian2.prefs.codegen.target = before
