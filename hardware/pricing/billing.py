"""Turns counts into the quantities that a chip's constants price, and prices them."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hardware.counting.ledger import Counts, Item, Ledger
from hardware.pricing.chips import UNKNOWN, Chip, Constant
from hardware.pricing.placement import Placement, Route

Triple: TypeAlias = NDArray[Any]  # low, mid and high
Usage: TypeAlias = dict[str, Triple]  # by the constant's name; NaN where the amount is not known


def quantities(counts: Counts, route: Route | None) -> dict[str, float]:
    deliveries, hops = route or ((np.nan, np.nan) if counts.messages else (0, 0))
    return {
        "multiply": counts.multiplies,
        "add": counts.adds,
        "read": counts.weight_reads + counts.state_reads + counts.optimizer_reads,
        "write": counts.weight_writes + counts.state_writes + counts.optimizer_writes,
        # A chip has no bare wires: each message of a shortcut crosses one synapse.
        "synop": counts.synops_event or counts.messages,
        "idle_neuron": counts.neuron_updates - counts.neuron_updates_active,
        "active_neuron": counts.neuron_updates_active,
        "plasticity_write": counts.plasticity_writes,
        "message": counts.messages,
        "delivery": counts.messages * deliveries,
        "hop": counts.messages * hops,
    }


def usage_by_item(ledger: Ledger, chip: Chip, placement: Placement | None) -> dict[Item, Usage]:
    """For one sample, or one update. Low and mid skip zeros, and high does all the work."""
    routes, usage = (placement and placement.routes) or {}, {}
    for item, work in ledger.lines.items():
        if chip.synapses_at_receiver or ledger.design.own_feedback or not item.second_copy:
            route = routes.get((item.part, item.receiving_end))
            real, dense = (quantities(counts, route) for counts in work)
            times = ledger.updates if item.action == "update" else ledger.samples
            usage[item] = {n: np.array([real[n], real[n], dense[n]]) / times for n in real}
    return usage


class Prices:
    """One table of a profile. It remembers what it was asked for and could not price."""

    def __init__(self, constants: Mapping[str, Constant], unit: float) -> None:
        self._constants, self._unit = constants, unit
        self.priced: set[str] = set()
        self.unknown: set[str] = set()

    def of(self, usage: Mapping[str, Any], names: Iterable[str] | None = None) -> Triple:
        total = np.zeros(3)
        for name in usage if names is None else names:
            if name not in self._constants or not np.any(usage[name]):
                continue
            value = self._constants[name].value
            if isinstance(value, str):
                self.unknown.update([name] * (value == UNKNOWN))
            elif np.isnan(usage[name]).any():
                self.unknown.add(name)
            else:
                self.priced.add(name)
                total += self._unit * np.multiply(value, usage[name])
        return total
