"""Recipes, each of which fills in the options that a user leaves out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    options: Mapping[str, Any]
    by_rule: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # further ones

    def for_rule(self, rule: str) -> dict[str, Any]:
        return {**self.options, **self.by_rule.get(rule, {})}


PRESETS = {
    # The Meta-PCN paper's (its appendix E). It normalises for Meta-PC only, as the defaults do.
    "paper": Preset(
        options={
            "steps": 20,
            "rate": 0.2,
            "loss": "ce",
            "optimizer": "adamw",
            "lr": 1e-4,
            "weight_decay": 5e-4,
            "lr_schedule": "constant",
            "warmup": 0.0,
            "epochs": 50,
            "batch_size": 128,
        },
        # Its standard PC moves all modules at once; blocked sweeps are part of its own method.
        by_rule={"pc": {"schedule": "jacobi"}},
    )
}
