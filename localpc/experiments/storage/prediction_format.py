"""How a run predicts, as plain data. So a run with a user's own parts predicts without their code.

A rule and a constraint only ever write operations, and these are the ones that they wrote.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from localpc.experiments.options.notation import clamped_units
from localpc.experiments.storage.stored_run import StoredRun
from localpc.model.devices import choose_device
from localpc.model.formula_format import as_data, from_data
from localpc.training.predicting import Predictor
from localpc.training.trainer import Trainer
from neurons.checks import blamed_on
from schedules.audit.reading import check_messages
from schedules.constraints.base import FEEDBACK, Bundle, Channel, Constraint
from schedules.constraints.combining import Constraints
from schedules.constraints.state import ConstraintState
from schedules.lasting import LastingValues
from schedules.operations import Compute, Recall
from schedules.program import Phase, Program


@dataclass(frozen=True)
class _Recorded(Constraint):
    """Does to messages what all of a run's constraints did."""

    channels: Mapping[str, tuple[Compute, ...]] = field(default_factory=dict)
    own_feedback: bool = False

    def send(self, channel: Channel) -> Iterable[Compute]:
        return self.channels.get(_key(channel), ())

    receive = send

    def memories(self, bundle: Bundle) -> Mapping[str, NDArray[Any]]:
        return {FEEDBACK: np.zeros(())} if self.own_feedback else {}


def describe_prediction(trainer: Trainer, kind: str) -> dict[str, Any]:
    program = trainer.predictor_of(kind).program
    constraints = trainer.setup.constraints_on(trainer.net.graph)
    # Steps repeat their operations, so each is stored once and phases give their numbers.
    numbers = {each: n for n, each in enumerate(dict.fromkeys(program.operations()))}
    channels = {_key(each): constraints.at_channel(each) for each in constraints.channels()}
    return {
        "operations": as_data(list(numbers)),
        "phases": [
            {"kind": phase.kind, "operations": [numbers[each] for each in phase.operations]}
            for phase in program.phases
        ],
        "input": as_data(program.input),
        "answer": as_data(program.answer),
        "target": as_data(program.target),
        "carried": as_data(program.carried),
        "given": as_data(program.given),
        "channels": {
            key: as_data(operations) for key, operations in channels.items() if operations
        },
        "own_feedback": any(key.startswith(f"synapse_{FEEDBACK}.") for key in trainer.state()),
    }


def rebuild_predictor(stored: dict[str, Any], run: StoredRun, device: str) -> Predictor:
    net, state = run.net, run.trainer_state or {}
    chosen = choose_device(device, "strict", run.options.route, net.dtype)
    with blamed_on("run: its stored prediction is damaged", LookupError, AttributeError):
        program = _program(stored)
        check_messages(program, net.graph)
        channels = {key: from_data(operations) for key, operations in stored["channels"].items()}
        settles_through_feedback = stored["own_feedback"] and len(program.parts) > 1
        constraints = Constraints(net.graph, [_Recorded(channels, settles_through_feedback)])
        with net.lock:
            weights = net.move_to(chosen)
            constraint_state = ConstraintState(constraints, weights, seed=0)
            if feedback := constraint_state.feedback:
                feedback.write({key: state[f"synapse_{FEEDBACK}.{key}"] for key in feedback.arrays})
            recalled = [each.out for each in program.operations() if isinstance(each, Recall)]
            learned = [slot for slot in recalled if str(slot) in (run.audit or {})["lasting"]]
            lasting = LastingValues(net.graph, weights.backend, learned)
            lasting.load(lasting.checked(state))
    clamp = clamped_units(run.options.clamp, net.graph)
    return Predictor(net, chosen, program, constraint_state, lasting, clamp)


def _program(stored: dict[str, Any]) -> Program:
    operations = from_data(stored["operations"])
    phases = tuple(
        Phase(phase["kind"], tuple(operations[number] for number in phase["operations"]))
        for phase in stored["phases"]
    )
    return Program(
        phases,
        input=from_data(stored["input"]),
        target=from_data(stored.get("target")),
        carried=from_data(stored.get("carried")),
        answer=from_data(stored["answer"]),
        given=from_data(stored["given"]),
    )


def _key(channel: Channel) -> str:
    return f"{channel.message.module}, {'first' if channel.first else 'later'}"
