"""The options of a run. Python and the command line both take them from this one list."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import numpy as np

from localpc.data.dataset import Dataset
from localpc.experiments.options.constraints import ConstraintOptions
from localpc.experiments.options.data import DataOptions
from localpc.experiments.options.model import ModelOptions
from localpc.model.building import sketch
from localpc.model.devices import DEVICES, PRECISIONS, ROUTES, choose_device
from localpc.model.network import Network
from localpc.training.choices import choose_normalize, choose_optimizer, option
from localpc.training.learning_rates import DECAYS, LrSchedule
from localpc.training.trainer import Trainer
from neurons.checks import one_of, set_fields, whole
from neurons.plasticity import OPTIMIZERS, Normalize, Optimizer
from schedules.inference import STARTS
from schedules.losses import LOSSES
from schedules.rules import NUDGINGS, RULES, Rule, default_rule
from schedules.shortcuts import SHORTCUTS
from schedules.sweeps import SCHEDULES, Schedule

# The Meta-PCN paper's recipe (its appendix E). It normalises for Meta-PC only, as the defaults do.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        **{"steps": 20, "rate": 0.2, "loss": "ce", "optimizer": "adamw", "lr": 1e-4},
        **{"weight_decay": 5e-4, "lr_schedule": "constant", "warmup": 0.0},
        **{"epochs": 50, "batch_size": 128},
    }
}
# Its standard PC moves all modules at once; blocked sweeps are part of its own method.
PRESET_SCHEDULES = {("paper", "pc"): "jacobi"}
BY_GRAPH = ("schedule", "steps", "rate", "loss", "start")  # a rule's defaults depend on the graph


@dataclass(frozen=True, kw_only=True)
class Options(ConstraintOptions, ModelOptions, DataOptions):
    """None leaves an option to the preset, and then to the rule or the data set."""

    rule: str | None = option(
        "Inference", "meta, or pc on a graph with cycles. One of", None, RULES
    )
    schedule: str | None = option("Inference", "Order in which modules move", None, SCHEDULES)
    steps: int | None = option("Inference", "Inference steps for each batch, T")
    rate: float | None = option("Inference", "Inference rate, eta")
    loss: str | None = option("Inference", "Error at the output", None, LOSSES)
    start: str | None = option("Inference", "Where the states begin", None, STARTS)
    query_steps: int | None = option("Inference", "Steps for a prediction, on a graph with cycles")
    beta: float | None = option("Inference", "How far nudging moves the output")
    nudging: str | None = option("Inference", "Its direction", None, NUDGINGS)
    state_momentum: float | None = option("Inference", "Momentum of the moving populations")
    learn_from: str | None = option(
        "Inference", "Meta-PC's presynaptic activity: frozen or relaxed"
    )
    block_size: int | None = option("Inference", "Modules in a block of the blocked schedule")
    repeats: int | None = option("Inference", "Times that each phase of the blocked schedule runs")
    shortcuts: str = option(
        "Inference", "all, none, or some of these with commas", "all", SHORTCUTS
    )

    labels: bool = option("Learning", "Clamp the output to the labels", True)
    optimizer: str | None = option("Learning", "Optimiser", None, OPTIMIZERS)
    lr: float | None = option("Learning", "Learning rate of the weights")
    weight_decay: float | None = option("Learning", "Weight decay")
    momentum: float | None = option("Learning", "SGD's momentum")
    eps: float | None = option("Learning", "AdamW's epsilon")
    lr_schedule: str | None = option("Learning", "Decay of the learning rate", None, DECAYS)
    warmup: float | None = option("Learning", "Share of the updates over which the rate rises")
    normalize: float | str | None = option(
        "Learning",
        "Scale of the weight normalisation, or none. The default is 0.9 for meta",
        "default",
    )
    clip: bool = option("Learning", "Let the normalisation only scale weights down", False)

    preset: str | None = option("Run", "Recipe that fills in what you leave out", None, PRESETS)
    epochs: int | None = option("Run", "Passes over the training data")
    batch_size: int | None = option("Run", "Samples for each update")
    seed: int = option("Run", "Seeds the weights, the order and the augmentation", 0)
    count: bool = option("Run", "Count the work of training, for localpc cost", False)
    count_every: int | None = option("Run", "Count only one batch in this many; implies --count")

    device: str = option("Device", "Where to compute; auto takes a working GPU", "auto", DEVICES)
    precision: str = option("Device", "Of a GPU's float32 products", "strict", PRECISIONS)
    route: str = option("Device", "A GPU's products by cuDNN, or by CuPy alone", "fast", ROUTES)

    def __post_init__(self) -> None:
        # Plain values only, so that a run can always be saved, and read back as it was.
        for each in fields(self):
            value, kinds = getattr(self, each.name), get_args(each.type) or (each.type,)
            if isinstance(value, np.generic):
                value = value.item()
            elif isinstance(value, Path):
                value = str(value)
            if type(value) not in kinds and not (type(value) is int and float in kinds):
                wanted = " or ".join(kind.__name__ for kind in kinds if kind is not NoneType)
                raise TypeError(
                    f"{each.name}: expected {wanted}, got {value!r}; options are plain values, "
                    "and objects go to localpc.Trainer and localpc.fit"
                )
            set_fields(self, **{each.name: value})
        if self.rule is None:
            cycles = sketch(self.model, self.connections).recurrent
            set_fields(self, rule=default_rule(bool(cycles)))

    def resolved(self) -> "Options":
        """With the defaults filled in, so that the options mean the same in any later release."""
        options = self
        if self.preset is not None:
            options = options._filled(**PRESETS[one_of("preset", self.preset, PRESETS)])
            options = options._filled(schedule=PRESET_SCHEDULES.get((self.preset, str(self.rule))))
        options = options._filled(**self._data_defaults())
        # A stored run has every setting, so it never needs its model file again.
        open_ended = any(getattr(options, name) is None for name in BY_GRAPH)
        graph = sketch(self.model, self.connections) if open_ended else None
        defaults = options._rule().defaults_on(bool(graph and graph.generative))
        if graph and graph.recurrent and not graph.generative:
            options = options._filled(start="passes")  # or it learns from its first mismatch
        default_name = next(n for n, kind in OPTIMIZERS.items() if type(defaults.optimizer) is kind)
        options = options._filled(
            **{name: getattr(defaults, name) for name in (*BY_GRAPH, "query_steps")},
            **{"optimizer": default_name, "lr_schedule": "cosine", "warmup": 0.05},
            batch_size=1 if self.online else 128,
        )
        if options.optimizer == default_name:
            options = options._filled(weight_decay=defaults.optimizer.weight_decay)
        for part in (options._rule(), options._schedule(), options._optimizer()):
            options = options._filled(**{k: v for k, v in vars(part).items() if hasattr(self, k)})
        normalize = choose_normalize(self.normalize, defaults.normalize)
        options = replace(options, normalize=normalize.scale if normalize else None)
        options = options._filled(count_every=1 if self.count else None)
        options = replace(options, count=options.count_every is not None)
        options._check()
        return replace(options, model=self._located_model())._located()

    def network(self, data: Dataset) -> Network:
        """A new one, that fits this data."""
        return self._built(data.input_shape, len(data.classes), self.seed)

    def trainer(self, net: Network) -> Trainer:
        o = self.resolved()
        return Trainer(
            net,
            *(o._rule(), o._schedule(), o.steps, o.rate, o.loss, o.device),
            normalize=None if o.normalize is None else Normalize(float(o.normalize), o.clip),
            optimizer=o._optimizer(),
            shortcuts=o.shortcuts,
            precision=o.precision,
            route=o.route,
            start=o.start,
            query_steps=o.query_steps,
            labels=o.labels,
            constraints=o._constraints(),
            locality=o.locality,
            seed=o.seed,
        )

    def _filled(self, **values: Any) -> "Options":
        return replace(self, **{k: v for k, v in values.items() if getattr(self, k) is None})

    def _check(self) -> None:
        """What would otherwise fail only once the data had been read."""
        self._check_model()
        list(self._constraints())
        one_of("start", self.start, STARTS)
        if self.online and self.batch_size != 1:
            raise ValueError(f"online: batch_size is {self.batch_size}; set it to 1")
        choose_device(self.device, self.precision, self.route, self.dtype)
        LrSchedule(str(self.lr_schedule), self.warmup or 0.0)
        for name in ("epochs", "batch_size", "count_every"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name))
        if self.clip and self.normalize is None:
            raise ValueError("clip: it is a mode of the normalisation; give normalize a scale too")

    def _rule(self) -> Rule:
        rule: Rule = self._made("rule", RULES, "state_momentum", "learn_from", "beta", "nudging")
        return rule

    def _schedule(self) -> Schedule:
        schedule: Schedule = self._made("schedule", SCHEDULES, "block_size", "repeats")
        return schedule

    def _optimizer(self) -> Optimizer:
        settings = {name: getattr(self, name) for name in ("lr", "weight_decay", "momentum", "eps")}
        return choose_optimizer(self.optimizer, self._rule().defaults.optimizer, **settings)

    def _made(self, what: str, known: dict[str, Any], *settings: str) -> Any:
        name = one_of(what, getattr(self, what), known)
        given = {key: getattr(self, key) for key in settings if getattr(self, key) is not None}
        if foreign := given.keys() - {f.name for f in fields(known[name])}:
            raise ValueError(f"{min(foreign)}: {what} {name!r} has no such setting; leave it out")
        return known[name](**given)


UNSET = {each.name: each.default for each in fields(Options)}  # where a user leaves them out


def options_from(values: dict[str, Any]) -> Options:
    """Names a misspelt option, and the one that was probably meant."""
    for name in values:
        one_of("options", name, [each.name for each in fields(Options)])
    return Options(**values)
