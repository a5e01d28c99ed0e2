"""What is studied: one batch, and a private copy of all that a trainer's next step would use."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from numpy.typing import ArrayLike, NDArray

from localpc.model.batches import Inputs, checked_inputs, checked_targets, smallest_batch
from localpc.model.network import Network
from localpc.training.trainer import Trainer
from localpc.training.updater import Updater
from neurons.backend import DeviceBatch
from neurons.checks import instance
from neurons.graph import Graph
from neurons.layout import public_batch, stored_shape
from neurons.plasticity import SGD
from schedules.constraints.combining import Constraints
from schedules.constraints.feedback import RandomFeedback
from schedules.constraints.state import ConstraintState
from schedules.executor import Learning
from schedules.inference import Inference
from schedules.losses import Loss
from schedules.site import Site
from schedules.sweeps import Wave


@dataclass(frozen=True)
class Subject:
    net: Network
    inference: Inference
    loss: Loss
    constraint_state: ConstraintState
    learning: Learning
    seed: int
    x: NDArray[Any]
    targets: NDArray[Any] | None

    @classmethod
    def of(cls, trainer: Trainer, x: Inputs, y: ArrayLike | None) -> "Subject":
        """On the trainer's device and in its type."""
        instance("trainer", trainer, Trainer, "pass localpc.Trainer(net)")
        graph, net = trainer.net.graph, trainer.net.copy().to(trainer.device)
        inputs, targets = checked_inputs(_on_host(x, net), graph, net.dtype), None
        if len(inputs) < smallest_batch(graph):
            raise ValueError("x: batch norm needs 2 or more samples; pass more")
        if trainer.labels and y is None:
            raise TypeError("y: give the labels, or make the Trainer with labels=False")
        if trainer.labels and y is not None:
            targets = checked_targets(y, len(inputs), graph.output_shape, trainer.loss, net.dtype)
        state, turns = trainer.state(), trainer.program.updates
        rule = trainer.rule_of_batch(int(state["progress"][0]))
        inference = replace(trainer.inference, rule=rule)
        constraint_state = ConstraintState(
            Constraints(graph, trainer.constraints), net.weights, trainer.seed
        )
        optimizer = trainer.optimizer if turns > 1 else SGD()  # which takes no memory
        settings = inference, trainer.loss, optimizer, trainer.normalize
        updater = Updater(net.weights, constraint_state, settings, turns, trainer.seed)
        updater.load_state({key: state[key] for key in updater.state()})
        with updater.whole_step():  # a first step begins by normalising and constraining
            updater.prepare(lr_scale=1.0)
            updater.guard.arm(learn=True)
        return cls(
            net,
            inference,
            trainer.loss,
            constraint_state,
            updater.learning,
            updater.seed,
            inputs,
            targets,
        )

    @property
    def graph(self) -> Graph:
        """Without labels the output is hidden too, if it sends anything."""
        graph = self.net.graph
        free = self.targets is None and graph.outgoing(graph.output)
        return graph.freeing([*graph.hidden, graph.output]) if free else graph

    @property
    def settles(self) -> bool:
        """Whether there is any inference whose rate matters."""
        return bool(self.graph.hidden) and not isinstance(self.inference.schedule, Wave)

    @property
    def frozen(self) -> bool:
        """Whether the rule moves errors, and leaves the predictions as they start."""
        return not self.inference.moves_states(self.graph)

    @property
    def distorted(self) -> bool:
        """Whether a constraint changes messages or errors."""
        constraints, site = self.constraint_state.constraints, Site(self.graph, self.graph.output)
        at_errors = (each.after_error(site) for each in constraints.members)
        return constraints.change_messages or any(map(list, at_errors))

    def smooth(self, exact: bool = False) -> "Subject":
        """With the same forward and feedback weights, and no other constraint.

        If `exact`, it is a copy in float64, on the CPU.
        """
        net, learning, feedback = self.net, self.learning, self.constraint_state.feedback
        if exact:
            net = Network(net.graph, "float64")
            net.load_state(self.net.state())
            learning = Learning(net.weights.blank(net.weights.arrays), lambda *_: None)
        constraint_state = ConstraintState(
            Constraints(net.graph, [RandomFeedback()] * bool(feedback)), net.weights, 0
        )
        if constraint_state.feedback and feedback:
            constraint_state.feedback.write(feedback.read_all())
        return replace(self, net=net, constraint_state=constraint_state, learning=learning)

    def but(self, **settings: Any) -> "Subject":
        """With another rule, schedule, number of steps or rate."""
        return replace(self, inference=replace(self.inference, **settings).on(self.net.graph))

    def one_cycle(self) -> "Subject":
        """With as few steps as the schedule takes to repeat itself."""
        schedule, steps = self.inference.schedule, max(self.inference.steps, 4)
        plans = [schedule.phases(self.graph, step) for step in range(steps)]
        return self.but(steps=next(n for n in count(1) if plans[n:] == plans[:-n]))

    def first(self, samples: int) -> "Subject":
        targets = None if self.targets is None else self.targets[:samples]
        return replace(self, x=self.x[:samples], targets=targets)


def _on_host(x: Inputs, net: Network) -> ArrayLike:
    if not isinstance(x, DeviceBatch):
        return x
    backend = net.weights.backend
    x.write(array := backend.zeros((len(x), *stored_shape(x.shape[1:]))))
    return backend.download(array, public_batch)
