"""A sweep file, and the runs that it stands for."""

import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

from localpc.experiments.options.options import Options, options_from
from localpc.experiments.sweeps.labels import describe, folder_name
from neurons.checks import blamed_on, one_of
from neurons.paths import user_path
from neurons.toml_files import read_toml

LARGEST_FILE = 1_000_000  # bytes
MOST_RUNS = 10_000
TABLES = ("train", "grid", "variants")
NOT_THE_EXPERIMENT = ("data_dir", "preset")
Axes: TypeAlias = dict[str, list[Any]]


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    name: str  # of its folder
    label: str
    variant: str | None
    options: Options  # with the defaults filled in


def identity(options: Options, *apart_from: str) -> Hashable:
    """Equal for the same run, wherever its data are kept and whether or not a preset chose."""
    ignored = (*NOT_THE_EXPERIMENT, *apart_from)
    return tuple(value for name, value in vars(options).items() if name not in ignored)


def read_jobs(file: str | Path | Mapping[str, Any], overrides: Mapping[str, Any]) -> list[Job]:
    """Seed by seed, so that a sweep that is cut short has something for every group."""
    options_from(dict(overrides))
    with blamed_on("sweep" if isinstance(file, Mapping) else f"sweep: {file}"):
        variants = _variants(file if isinstance(file, Mapping) else _read(user_path(file)))
        for axes in variants.values():
            axes |= {name: [value] for name, value in overrides.items()}
        size = sum(math.prod(map(len, axes.values())) for axes in variants.values())
        if size > MOST_RUNS:
            raise ValueError(f"it has {size:,} runs, and the most is {MOST_RUNS:,}; split it")
        jobs = _distinct([job for each in variants.items() for job in _jobs(*each)])
    seeds = {seed: rank for rank, seed in enumerate(dict.fromkeys(j.options.seed for j in jobs))}
    return sorted(jobs, key=lambda job: seeds[job.options.seed])


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"sweep: {path} is not a file; name a TOML file with a [grid]")
    return read_toml(path, "sweep file", LARGEST_FILE)


def _variants(tables: Mapping[str, Any]) -> dict[str | None, Axes]:
    """The values of every option that is given, for each variant."""
    for name, table in tables.items():
        if not isinstance(table, Mapping):
            raise ValueError(f"{name} is not in a table; put it below a line [train] or [grid]")
        one_of("table", name, TABLES)
    if not any(tables.values()):
        raise ValueError("it names no options; write a [train] table and a [grid] table")
    fixed, grid = (_axes(name, tables.get(name, {})) for name in ("train", "grid"))
    for name, value in tables.get("train", {}).items():
        if isinstance(value, list | tuple | range):
            raise ValueError(f"[train]: {name} is a list; give one value, or move it to [grid]")
    variants: dict[str | None, Axes] = {}
    for name, table in tables.get("variants", {}).items():
        if not isinstance(table, Mapping):
            raise ValueError(f"[variants]: put {name} below a name, such as [variants.mine]")
        variants[name] = _axes(f"variants.{name}", table)
    for variant, axes in [(None, fixed), *variants.items()]:
        if twice := axes.keys() & grid.keys():
            place = "train" if variant is None else f"variants.{variant}"
            raise ValueError(f"{min(twice)} is in both [grid] and [{place}]; keep one of them")
    return {name: fixed | grid | axes for name, axes in (variants or {None: {}}).items()}


def _axes(place: str, table: Mapping[str, Any]) -> Axes:
    axes: Axes = {}
    with blamed_on(f"[{place}]"):
        for key, given in table.items():
            name = str(key).replace("-", "_")
            if name in ("out", "resume"):
                raise ValueError(f"{name}: the sweep sets it for each run; leave it out")
            one_of("option", name, [each.name for each in fields(Options)])
            if name in axes:
                raise ValueError(f"{name} is given twice; keep one of them")
            values = given if isinstance(given, list | tuple | range) else [given]
            if not 0 < len(values) <= MOST_RUNS:
                raise ValueError(f"{name} has {len(values):,} values; give from 1 to {MOST_RUNS:,}")
            axes[name] = [getattr(options_from({name: value}), name) for value in values]
            if len(set(axes[name])) < len(values):
                raise ValueError(f"{name} lists a value twice; a run would only repeat itself")
    return axes


def _jobs(variant: str | None, axes: Axes) -> Iterator[Job]:
    varied = sorted((name for name in axes if len(axes[name]) > 1), key=lambda name: name == "seed")
    for values in itertools.product(*axes.values()):
        given = dict(zip(axes, values, strict=True))
        label = describe(variant, {name: given[name] for name in varied}) or "run"
        with blamed_on(label):
            options = resolved_anywhere(options_from(given))
        yield Job(folder_name(label, identity(options)), label, variant, options)


def resolved_anywhere(options: Options) -> Options:
    """Without asking for a GPU: this machine may only be driving those that have one."""
    placement: dict[str, Any] = {"device": options.device, "precision": options.precision}
    return replace(replace(options, device="cpu", precision="strict").resolved(), **placement)


def _distinct(jobs: list[Job]) -> list[Job]:
    """A run that was counted twice would pass for two seeds that agree."""
    firsts: dict[Hashable, Job] = {}
    repeats = [
        (job, first)
        for job in jobs
        if (first := firsts.setdefault(identity(job.options), job)) is not job
    ]
    if repeats:
        again, original = (job.label for job in repeats[0])
        warnings.warn(
            f"runs that repeat others are left out ({len(repeats)}): {again!r} is {original!r}",
            stacklevel=1,
        )
    return list(firsts.values())
