"""The energy and time of a ledger on a chip, and whether the chip could do the work at all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hardware.counting.layer_work import work_of
from hardware.counting.ledger import UPDATE, Ledger
from hardware.pricing.billing import Prices, Triple, Usage, usage_by_item
from hardware.pricing.chips import (
    DEFAULT_CHIP,
    INCLUDED,
    TRAFFIC,
    UNKNOWN,
    Chip,
    Range,
    load_chip,
)
from hardware.pricing.latency import latency
from hardware.pricing.placement import MOST_CORES, Placement, is_boundless, place
from hardware.pricing.tiling import LIMITS
from neurons.checks import instance, number

# An all-in figure cannot be split. It stands under arithmetic, and memory is "included".
CATEGORIES = {
    "arithmetic": ("multiply", "add", "synop", "idle_neuron", "active_neuron", "plasticity_write"),
    "memory": ("read", "write"),
    "messages": TRAFFIC,
    "static": ("static",),
}
TERMS = tuple(name for names in CATEGORIES.values() for name in names)
LEARNING_REMARKS = {"fixed": "learns only by its own fixed rule", "none": "cannot learn"}


@dataclass(frozen=True)
class Verdict:
    fits: bool | None  # on one chip; None if its capacity is not known
    graded_errors: bool
    learns: bool  # by a rule of the user's choice
    remarks: tuple[str, ...]


@dataclass(frozen=True)
class Estimate:
    """For one sample. The terms in `unknown` are in no sum, so the true figure is higher."""

    chip: Chip
    energy_j: Range | None  # None if nothing could be priced
    unknown: tuple[str, ...]
    verdict: Verdict
    by_category: Mapping[str, Range | str] = field(repr=False)  # or "unknown", or "included"
    by_phase: Mapping[str, Range | str] = field(repr=False)  # the same
    latency_s: Range | None = field(repr=False)
    latency_by_phase: Mapping[str, Range] = field(repr=False)
    hops_by_phase: Mapping[str, float] = field(repr=False)
    placement: Placement | None = field(repr=False)


def estimate(
    ledger: Ledger, chip: str | Path | Chip = DEFAULT_CHIP, batch_size: float | None = None
) -> Estimate:
    """Price one sample. Updates are shared by `batch_size` samples: the ledger's unless given."""
    instance("ledger", ledger, Ledger, "make one with Trainer.count")
    chip = load_chip(chip)
    shares = defaultdict(lambda: 1.0, {UPDATE: ledger.updates / ledger.samples})
    if batch_size is not None:
        shares[UPDATE] = ledger.design.updates_per_batch / number(
            "batch_size", batch_size, at_least=1
        )
    placement = place(ledger, chip)
    usage = usage_by_item(ledger, chip, placement)
    seconds = {p: shares[p] * s for p, s in (latency(ledger, chip, placement, usage) or {}).items()}

    used: dict[str, dict[str, Triple]] = defaultdict(lambda: defaultdict(lambda: np.zeros(3)))
    for item, amounts in usage.items():
        for name, amount in amounts.items():
            used[item.phase][name] += shares[item.phase] * amount
    for phase, amounts in used.items():  # a milliwatt for a second is 1e9 pJ
        chips = placement.chips if placement else 1
        amounts["static"] = 1e9 * chips * seconds.get(phase, np.full(3, np.nan))
    total, unknown = _bill(chip, used.values())
    by_phase = {phase: _bill(chip, [amounts])[0] for phase, amounts in used.items()}
    by_category = {c: _bill(chip, used.values(), names)[0] for c, names in CATEGORIES.items()}
    if isinstance(total, Range) and unknown and not total.mid:
        # A silent network, on a chip whose one figure is for an event: its cost is all unknown.
        total = UNKNOWN
        by_phase, by_category = dict.fromkeys(used, UNKNOWN), dict.fromkeys(CATEGORIES, UNKNOWN)
    if by_category["arithmetic"] == UNKNOWN and by_category["memory"] == INCLUDED:
        by_category["memory"] = UNKNOWN
    routed = bool(placement and placement.routes)
    return Estimate(
        chip=chip,
        energy_j=total if isinstance(total, Range) else None,
        unknown=(*unknown, *_beyond_events(ledger, chip), *_beyond_a_core(ledger, chip, placement)),
        verdict=_verdict(chip, placement),
        by_category=by_category,
        by_phase=by_phase,
        latency_s=_range(sum(seconds.values())) if seconds else None,
        latency_by_phase={phase: _range(taken) for phase, taken in seconds.items()},
        hops_by_phase={phase: float(u["hop"][1]) for phase, u in used.items() if routed},
        placement=placement,
    )


def _bill(
    chip: Chip, usages: Iterable[Usage], names: Iterable[str] = TERMS
) -> tuple[Range | str, list[str]]:
    """The joules of these terms, or a word if none has a figure; and those that are unknown."""
    prices = Prices({**chip.energy_pj, **chip.power_mw}, 1e-12)
    joules = sum(prices.of(usage, names) for usage in usages)
    word = UNKNOWN if prices.unknown else INCLUDED
    return _range(joules) if prices.priced else word, [n for n in names if n in prices.unknown]


def _range(values: Triple | int) -> Range:
    return Range(*np.broadcast_to(values, 3).tolist())


def _beyond_events(ledger: Ledger, chip: Chip) -> list[str]:
    """Arithmetic that is part of no synaptic event, neuron update or write of a weight."""
    if chip.pricing != "all-in":
        return []
    terms = set()
    for owner in ledger.graph.owners():
        in_module = owner in ledger.graph.shapes
        for work in map(work_of, ledger.graph.layers_of(owner)):
            terms.add(work.unpriced_in_module if in_module else work.unpriced_in_projection)
    remembers = ledger.updates and ledger.optimizer_memory
    return sorted(filter(None, terms)) + (["the optimiser's memory"] if remembers else [])


def _beyond_a_core(ledger: Ledger, chip: Chip, placement: Placement | None) -> list[str]:
    """Work that this placement would need, and that no constant covers."""
    if not placement:
        return []
    terms = ["links between chips"] if placement.chips > 1 else []
    for projection in ledger.graph.projections if ledger.updates else ():
        synapses = ledger.graph.synapses_of(projection)
        split = placement.tilings[projection.target].counts[1:] != (1, 1)
        if synapses and work_of(synapses).shares_kernel and (split or not chip.shares_kernels):
            return [*terms, "keeping a kernel's copies equal"]
    return terms


def _verdict(chip: Chip, placement: Placement | None) -> Verdict:
    fits: bool | None = None
    remarks = []
    if placement:
        fits = placement.chips == 1 and not placement.overflows
        if placement.chips > 1:
            remarks.append(f"needs {placement.chips:,} chips")
        remarks += placement.overflows[:1]
        if placement.cores > MOST_CORES:
            remarks.append(f"is not routed, having more than {MOST_CORES:,} cores")
        unchecked = chip.unknown_capacity(*LIMITS, "neuron_bits", "cores_per_router")
        remarks += [f"is placed without capacity.{name}, which is unknown" for name in unchecked]
    elif is_boundless(chip):
        fits = True
    else:
        remarks.append("its capacity is unknown")
    if not chip.graded_messages:
        remarks.append("sends only spikes, so each graded value is priced as one spike")
    if chip.learning in LEARNING_REMARKS:
        remarks.append(LEARNING_REMARKS[chip.learning])
    return Verdict(fits, chip.graded_messages, chip.learning == "programmable", tuple(remarks))
