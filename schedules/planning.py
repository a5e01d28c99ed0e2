"""Orders a program's operations as jobs, merging those that use one error."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from schedules.program import Compute, FeedBack, Learn, Operation, Phase, Predict, Slot, Update


@dataclass
class BackwardJob:
    """Feedback and learning from one error. Together they gate and transform it only once."""

    error: Slot
    messages: list[Slot] = field(default_factory=list)
    learn: Learn | None = None


class Entry(NamedTuple):
    phase: str
    operation: Operation  # the first, if the job merges several
    job: Compute | Predict | Update | BackwardJob


def plan(phases: Iterable[Phase], known: Iterable[Slot], merge: bool) -> list[Entry]:
    """The operations in order. To `merge` moves each use of an error up to the last, if it can."""
    entries: list[Entry] = []
    # Places in the plan: of each slot's last write (-1 if known), of its last read or write, and
    # of the last job for each error. An operation may join that job if nothing since has written
    # what it reads, or touched what it writes.
    written = dict.fromkeys(known, -1)
    touched: dict[Slot, int] = {}
    latest: dict[Slot, tuple[int, BackwardJob]] = {}
    for phase in phases:
        for operation in phase.operations:
            for slot in operation.reads:
                if slot not in written:
                    raise ValueError(f"rule: {slot} is read before it is set; set it in start()")
            place = len(entries)
            if isinstance(operation, FeedBack | Learn):
                earlier, job = latest.get(operation.error, (-1, BackwardJob(operation.error)))
                settled = merge and all(written[slot] < earlier for slot in operation.reads)
                taken = isinstance(operation, Learn) and job.learn
                if (
                    settled
                    and not taken
                    and all(touched.get(slot, -1) < earlier for slot in operation.writes)
                ):
                    place = earlier
                else:
                    job = BackwardJob(operation.error)
                    latest[operation.error] = place, job
                    entries.append(Entry(phase.kind, operation, job))
                if isinstance(operation, Learn):
                    job.learn = operation
                else:
                    job.messages.append(operation.out)
            else:
                entries.append(Entry(phase.kind, operation, operation))
                if isinstance(operation, Update):
                    latest.clear()
            written.update(dict.fromkeys(operation.writes, place))
            for slot in (*operation.reads, *operation.writes):
                touched[slot] = max(touched.get(slot, -1), place)
    return entries
