"""The trainer: one batch at a time, infer and then learn."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardware.counting.ledger import Ledger
from localpc.model.batches import Inputs, checked_inputs, checked_targets, smallest_batch
from localpc.model.devices import choose_device
from localpc.model.divergence import BLOW_UP
from localpc.model.network import Network, predictions
from localpc.training import auditing
from localpc.training.choices import choose_normalize, choose_optimizer, named
from localpc.training.counting import Counting
from localpc.training.queries import Answer, Querying, Values
from localpc.training.updater import Updater
from neurons.checks import flag, instance, number, one_of, positive, whole
from neurons.plasticity import Normalize, Optimizer
from neurons.pointwise import stream_of
from schedules.audit.report import LEVELS, Audit
from schedules.compiler import prediction_program, training_program
from schedules.constraints.base import Constraint
from schedules.constraints.combining import Constraints
from schedules.constraints.state import ConstraintState
from schedules.executor import Executor
from schedules.inference import Inference
from schedules.losses import LOSSES, Loss, check_loss
from schedules.program import Program
from schedules.rules import RULES, Rule, default_rule
from schedules.shortcuts import chosen_shortcuts, shorten
from schedules.sweeps import SCHEDULES, Schedule

COMPILED = (
    *("net", "device", "precision", "inference", "loss", "normalize", "optimizer"),
    *("shortcuts", "program", "shortened", "constraints", "labels", "locality", "seed"),
)
QUERY_STEPS = 200


@dataclass(frozen=True)
class StepReport:
    """Of one batch, before its weight update."""

    loss: float  # without labels, the energy
    energy: float  # half the sum of the settled errors' squares, for each sample
    outputs: NDArray[Any]
    ledger: Ledger | None = None  # if the step was counted


class Trainer:
    """Trains `net` in place. Settings that are left out take the rule's defaults.

    Names such as "meta" and "blocked" stand for objects such as `Meta()` and `Blocked()`. The rule
    is "meta", or "pc" on a graph with cycles. `normalize` is a scale, a `Normalize`, or None. `lr`
    replaces the optimiser's own. `precision` and `route` are for a GPU. `locality` is the audit
    level that is demanded, and `seed` is for whatever the rule or a constraint draws.
    """

    def __init__(
        self,
        net: Network,
        rule: str | Rule | None = None,
        schedule: str | Schedule | None = None,
        steps: int | None = None,
        rate: float | None = None,
        loss: str | Loss | None = None,
        device: str = "auto",
        *,
        normalize: float | str | Normalize | None = "default",
        optimizer: str | Optimizer | None = None,
        lr: float | None = None,
        shortcuts: bool | str | Collection[str] = True,
        precision: str = "strict",
        route: str = "fast",
        start: str | None = None,
        query_steps: int | None = None,
        labels: bool = True,
        constraints: Iterable[Constraint] = (),
        locality: str = "module",
        seed: int = 0,
    ) -> None:
        instance("net", net, Network, "make one with localpc.build or localpc.from_torch")
        self._device = choose_device(device, precision, route, net.dtype)
        self.net, self.device, self.precision = net, self._device.name, precision
        graph = net.graph
        rule = default_rule(bool(graph.recurrent)) if rule is None else rule
        rule = named("rule", rule, RULES, Rule)
        defaults = rule.defaults_on(graph.generative)
        schedule = defaults.schedule if schedule is None else schedule
        self.inference = Inference(
            rule,
            named("schedule", schedule, SCHEDULES, Schedule),
            whole("steps", defaults.steps if steps is None else steps, at_least=0),
            positive("rate", defaults.rate if rate is None else rate),
            defaults.start if start is None else start,
            defaults.query_steps if query_steps is None else query_steps,
        ).on(graph)
        self.loss = named("loss", defaults.loss if loss is None else loss, LOSSES, Loss)
        check_loss(self.loss, graph)
        self.normalize = choose_normalize(normalize, defaults.normalize)
        self.labels, self.seed = flag("labels", labels), whole("seed", seed, at_least=0)
        self.locality = one_of("locality", locality, LEVELS)
        self._constraints = Constraints(graph, constraints)
        self._constraints.check(self.inference)
        self.constraints = self._constraints.members
        optimizer = choose_optimizer(optimizer, defaults.optimizer, lr=lr)
        for constraint in self.constraints:
            optimizer = constraint.optimizer(optimizer)
        self.optimizer = optimizer
        self.shortcuts = self._constraints.allowed(chosen_shortcuts(shortcuts))
        self._compile()

    def _compile(self) -> None:
        graph, variants = self.net.graph, self.inference.rule.variants
        inferences = (replace(self.inference, rule=variant) for variant in variants)
        plain = (training_program(graph, each, self.loss, self.labels) for each in inferences)
        self._programs = [self._constraints.imposed_on(program) for program in plain]
        self._smallest_batch = smallest_batch(graph)
        with self.net.held_on(self._device) as weights:
            self._weights, self._constraint_state = (
                weights,
                ConstraintState(self._constraints, weights, self.seed),
            )
            if self._constraint_state.acts_at_synapses and self.precision != "strict":
                raise ValueError("precision: constrained messages and feedback need 'strict'")
            self._audit = auditing.read_programs(
                self._programs, self._constraint_state, self.normalize
            )
            self._audit.demand(self.locality)
            shortened = [shorten(program, self.shortcuts) for program in self._programs]
            self.program, self.shortened = self._programs[0], shortened[0]
            settings = self.inference, self.loss, self.optimizer, self.normalize
            turns = self.program.updates
            self._updater = Updater(weights, self._constraint_state, settings, turns, self.seed)
            self._executors = [
                Executor(
                    graph,
                    program,
                    weights,
                    self._updater.learning,
                    constraint_state=self._constraint_state,
                )
                for program in shortened
            ]
        self._querying = Querying(self._constraint_state, weights, self.loss)
        # Made once asked for. A counting goes by its variant of the rule, or None for predicting.
        self._countings: dict[int | None, Counting] = {}
        self._predictor: Executor | None = None

    @property
    def computes_on(self) -> str:
        """The device, route and precision in use now, in words."""
        return self._executors[0].backend.description + self._device.remark

    def rule_of_batch(self, batch: int) -> Rule:
        """The variant of the rule that this batch takes. The first batch is 0."""
        return self.inference.rule.variants[self._variant_of(batch)]

    def gradients(self, x: Inputs, y: ArrayLike | None = None) -> list[NDArray[Any]]:
        """Batch means, ordered, shaped and signed as torch's `.grad`s. Changes nothing.

        So an incremental rule settles with its weights held, and gives its last step's gradients.
        """
        batch, changes = self._checked(x, y), self._updater.changes
        with self.net.held_on(self._device):
            self._run(*batch, learn=False)
            return [changes.read(key) for key in changes.learned]

    def step(
        self, x: Inputs, y: ArrayLike | None = None, lr_scale: float = 1.0, *, count: bool = False
    ) -> StepReport:
        """Infer, then learn at `lr_scale` times the learning rate. If it fails, nothing changes."""
        batch = self._checked(x, y)
        number("lr_scale", lr_scale, at_least=0, below=BLOW_UP)
        with self.net.held_on(self._device), self._updater.whole_step():
            ledger = self._count_step(*batch, lr_scale) if count else None
            self._updater.prepare(lr_scale)
            report = self._run(*batch, learn=True)
        return replace(report, ledger=ledger) if ledger else report

    def count(self, x: Inputs, y: ArrayLike | None = None) -> Ledger:
        """The work of a step on this batch, or without `y` of predicting it. Changes nothing.

        It is that of the schedule that was asked for, whatever shortcuts `step` takes.
        """
        with self.net.held_on(self._device):
            if y is not None:
                return self._count_step(*self._checked(x, y))
            inputs = checked_inputs(x, self.net.graph, self.net.dtype)
            program = self._prediction_program()
            counting = self._counting(None, program)
            counting.run(program.ends(inputs, None), seed=0)
            return counting.ledger()

    def predict(self, x: Inputs) -> NDArray[Any]:
        """Outputs, before any softmax. Unlike `Network.predict`, it is under the constraints."""
        graph = self.net.graph
        with self.net.held_on(self._device) as weights:
            if not (self._constraints.change_messages or (self.constraints and graph.recurrent)):
                return self.net.predict(x, self.inference)
            if not self._predictor:
                program = shorten(self._prediction_program(), self.shortcuts)
                self._predictor = Executor(
                    graph, program, weights, constraint_state=self._constraint_state
                )
            return predictions(self._predictor, checked_inputs(x, graph, self.net.dtype))

    def query(
        self,
        clamp: Values,
        *,
        initial: Values | None = None,
        start: str | None = None,
        steps: int = QUERY_STEPS,
        rate: float | None = None,
        momentum: float | None = None,
        tolerance: float = 1e-4,
        count: bool = False,
        seed: int = 0,
    ) -> Answer:
        """Clamp modules by name, and let all the rest settle. A unit clamped to NaN is free.

        Free modules begin from `initial`, or else as `start` says. Settling ends once no force on a
        unit is above `tolerance`, or after `steps`. `rate` and the states' `momentum` are
        those of training unless given. No weight changes.
        """
        inference = self.inference.for_queries(self.net.graph)
        rule = inference.rule
        inference = replace(
            inference,
            rule=rule if momentum is None else replace(rule, state_momentum=momentum),
            steps=steps,
            rate=positive("rate", inference.rate if rate is None else rate),
            start=inference.start if start is None else start,
        )
        seed = stream_of(whole("seed", seed, at_least=0)) << 22
        with self.net.held_on(self._device):
            return self._querying(clamp, initial or {}, inference, tolerance, count, seed)

    def audit(self, perturb: bool = True) -> Audit:
        """How local the training is. To `perturb` confirms it by experiment, on a copy."""
        if not perturb:
            return self._audit
        ends = self.loss, self.optimizer
        return auditing.confirmed(self._audit, self.program, self._constraint_state, self.net, ends)

    def state(self) -> dict[str, NDArray[Any]]:
        """Copies of all that later steps depend on, other than the network's own state."""
        with self.net.held_on(self._device):
            return self._updater.state()

    def load_state(self, state: dict[str, NDArray[Any]]) -> None:
        """Carry on from the `state` of a trainer with the same settings."""
        instance("state", state, dict, "pass what Trainer.state gives")
        with self.net.held_on(self._device):
            self._updater.load_state(state)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and name in COMPILED:
            raise AttributeError(f"{name}: it is compiled into this Trainer; make a new one")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            "a Trainer is tied to its network's memory; copy the network, and make another"
        )

    @property
    def _variant(self) -> int:
        return self._variant_of(self._updater.guard.updates)

    def _variant_of(self, batch: int) -> int:
        choices = len(self._programs)
        return 0 if choices == 1 else int(np.random.default_rng([self.seed, batch]).choice(choices))

    def _checked(self, x: Inputs, y: ArrayLike | None) -> tuple[Any, NDArray[Any] | None]:
        graph, dtype = self.net.graph, self.net.dtype
        inputs, most = checked_inputs(x, graph, dtype), self._constraints.largest_batch
        if len(inputs) < self._smallest_batch:
            raise ValueError(
                "x: batch norm cannot learn from one value a channel; pass 2 or more samples"
            )
        if most and len(inputs) > most:
            raise ValueError(
                f"x: has {len(inputs)} samples, and online learning takes {most} at a time; "
                f"use batch_size {most}"
            )
        if not self.labels:
            return inputs, None
        if y is None:
            raise TypeError("y: give the labels, or make the Trainer with labels=False")
        return inputs, checked_targets(y, len(inputs), graph.output_shape, self.loss, dtype)

    def _prediction_program(self) -> Program:
        return self._constraints.imposed_on(prediction_program(self.net.graph, self.inference))

    def _counting(self, variant: int | None, program: Program) -> Counting:
        if variant not in self._countings:
            learning = self._updater.learning if program.learns else None
            update = self.optimizer, self.normalize
            self._countings[variant] = Counting(
                self._constraint_state, self._weights, program, update, learning
            )
        return self._countings[variant]

    def _count_step(self, inputs: Any, targets: Any, lr_scale: float = 1.0) -> Ledger:
        program = self._programs[self._variant]
        counting = self._counting(self._variant, program)
        with self._updater.rehearsal(lr_scale):
            counting.run(program.ends(inputs, targets), self._updater.seed)
        return counting.ledger()

    def _run(self, inputs: Any, targets: NDArray[Any] | None, learn: bool) -> StepReport:
        guard = self._updater.guard
        guard.arm(learn)
        outputs = self._executors[self._variant].run(inputs, targets, self._updater.seed)
        energy = guard.check() / 2
        with np.errstate(over="ignore", invalid="ignore"):
            loss = energy if targets is None else self.loss.mean(outputs, targets)
        return StepReport(loss, energy, outputs)
