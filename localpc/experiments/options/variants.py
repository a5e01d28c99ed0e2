"""A run's options with some changed, for each rule and schedule that a user lists."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from itertools import product
from typing import Any

from localpc.data.named.catalog import CATALOG
from localpc.experiments.options.model import ModelOptions
from localpc.experiments.options.options import PRESETS, UNSET
from localpc.experiments.runs import Run
from neurons.checks import one_of
from neurons.paths import user_path
from schedules.rules import RULES
from schedules.sweeps import SCHEDULES

# What belongs to one choice, and so does not carry over to another.
SETTINGS_OF = {
    "optimizer": ("lr", "weight_decay", "momentum", "eps"),
    "schedule": ("block_size", "repeats"),
    "rule": (
        *("schedule", "block_size", "repeats", "steps", "rate"),
        *("state_momentum", "learn_from", "normalize", "clip"),
        *("start", "query_steps", "beta", "nudging"),
    ),
}
FIXED_BY_A_RUN = tuple(option.name for option in fields(ModelOptions))


def listed(given: Any, may_be_empty: bool = False) -> list[Any]:
    """From one thing, a list, or names with commas. A path may have a comma of its own."""
    if isinstance(given, str) and not user_path(given).exists():
        return [name.strip() for name in given.split(",")]
    many = isinstance(given, Sequence) and not isinstance(given, str)
    if many and not (given or may_be_empty):
        raise ValueError("cost: a list of chips, rules or schedules is empty; name at least one")
    return list(given) if many else [given]


def option_variants(saved: Run | None, given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The options for each pairing of a rule and a schedule."""
    base = UNSET
    if saved:
        base = asdict(saved.options) | unset(("device", "precision", "route", "preset"))
        # Users' own data may have moved.
        for name in (*FIXED_BY_A_RUN, *(["data"] if base["data"] in CATALOG else [])):
            if given.get(name, base[name]) != base[name]:
                raise ValueError(f"{name}: the run has {base[name]!r}; leave out this or the run")
        if preset := given.get("preset"):  # it fills in only what is left out
            covered = PRESETS[one_of("preset", preset, PRESETS)]
            base |= unset([*covered, "schedule", *SETTINGS_OF["schedule"], "momentum", "eps"])
    variants = {}
    for choice in _pairings(given):
        changed = [
            name for name in SETTINGS_OF if (given | choice).get(name, base[name]) != base[name]
        ]
        cleared = unset([setting for name in changed for setting in SETTINGS_OF[name]])
        variants[", ".join(choice.values())] = base | cleared | given | choice
    return variants


def _pairings(given: dict[str, Any]) -> Iterator[dict[str, str]]:
    lists = {
        option: [one_of(option, name, known) for name in listed(given[option])]
        for option, known in (("rule", RULES), ("schedule", SCHEDULES))
        if given.get(option) is not None
    }
    return (dict(zip(lists, names, strict=True)) for names in product(*lists.values()))


def unset(names: Sequence[str]) -> dict[str, Any]:
    return {name: UNSET[name] for name in names}
