"""Records the operations that send no message on a back end's tape."""

from collections import Counter
from collections.abc import Callable, Hashable

from neurons.backend import Array, Backend, Tape
from neurons.pointwise import Draw, Pointwise, stream_of
from schedules.program import Apply, Compute, Mix, Slot, Softmax, Total


class ComputeRecorder:
    """A random draw is keyed by its slot and its turn there, so no shortcut can change it."""

    def __init__(self, backend: Backend, seed: Array) -> None:
        self._backend, self._seed = backend, seed
        self._draws: Counter[Hashable] = Counter()

    def record(
        self, tape: Tape, job: Compute, array: Callable[[Slot], Array], first_row: int = 0
    ) -> None:
        backend, out = self._backend, array(job.out)
        for slot in () if isinstance(job, Total) else job.reads:
            if array(slot).shape != out.shape:
                raise ValueError(f"{job.out}: its shape is not that of {slot}; sum it with total()")
        match job:
            case Mix(_, terms):
                backend.mix(tape, out, [(factor, array(slot)) for factor, slot in terms])
            case Softmax(_, logits):
                backend.softmax(tape, out, array(logits))
            case Total(_, values):
                backend.total(tape, out, array(values))
            case Apply(_, function, slots, constants):
                self._draws[job.out, first_row] += job.is_random
                stream = stream_of(job.out, self._draws[job.out, first_row])
                draw = Draw(self._seed, stream, first_row * (out.size // len(out)))
                arrays = tuple(map(array, slots))
                backend.apply(tape, out, Pointwise(function, arrays, constants, draw))
            case _:
                raise TypeError(f"rule: no back end can run {type(job).__name__}")
