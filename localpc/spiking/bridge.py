"""From a trainer to a circuit."""

from typing import TYPE_CHECKING

from localpc.choices import named
from localpc.spiking.codes import CODES, Code
from localpc.spiking.support import check_supported
from localpc.trainer import Trainer
from neurons.checks import one_of

if TYPE_CHECKING:
    from localpc.spiking.circuit import Circuit

TARGETS = ("numpy", "cython")


def to_brian2(trainer: Trainer, code: str | Code = "graded", target: str = "numpy") -> "Circuit":
    """A copy of the trainer and its network, in Brian2.

    `code` is "graded", "ternary" or "rate", or an object such as `Graded(0.1, 0.01)`. The target
    "cython" gives the same results faster, and needs a C++ compiler.
    """
    check_supported(trainer)
    code = named("code", code, CODES, Code)
    if type(code) not in CODES.values():
        raise TypeError(f"code: there are no Brian2 equations for {type(code).__name__}")
    one_of("target", target, TARGETS)
    from localpc.spiking import circuit, simulator  # noqa: PLC0415 - they import Brian2

    if target == "cython":
        simulator.check_compiler()
    return circuit.Circuit(trainer, code, target)
