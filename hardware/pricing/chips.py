"""Chip profiles: TOML files in which every constant says where it comes from."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from neurons.checks import number, one_of, whole
from neurons.paths import user_path
from neurons.toml_files import opened_toml

PROFILES = Path(__file__).parent / "profiles"
DEFAULT_CHIP = "seneca"
LARGEST_FILE = 100_000  # bytes
LARGEST_CONSTANT = 1e15
UNKNOWN, INCLUDED, UNLIMITED = "unknown", "included", "unlimited"
BASES = ("measured", "simulated", "derived", "assumed")
LEARNING = ("programmable", "fixed", "none")
FLAGS = ("graded_messages", "shares_kernels", "synapses_at_receiver")

TRAFFIC = ("message", "delivery", "hop")
EVENTS = ("synop", "idle_neuron", "active_neuron", "plasticity_write", *TRAFFIC)
# A profile has one set or the other, so memory can never be added to a figure that includes it.
PRICINGS = {"itemised": ("multiply", "add", "read", "write", *TRAFFIC), "all-in": EVENTS}
CAPACITY = (
    "cores",
    "cores_per_router",
    "neurons",
    "inputs",
    "memory_bytes",
    "weight_bits",
    "neuron_bits",
)


class Range(NamedTuple):
    low: float
    mid: float
    high: float


class Constant(NamedTuple):
    value: Range | str  # or a word: unknown, included in another constant, or unlimited
    basis: str = ""
    source: str = ""
    scope: str = ""


@dataclass(frozen=True, repr=False)
class Chip:
    """docs/chips.md explains each entry."""

    name: str
    about: str
    pricing: str
    learning: str
    graded_messages: bool
    shares_kernels: bool
    synapses_at_receiver: bool
    energy_pj: Mapping[str, Constant]
    time_ns: Mapping[str, Constant]
    power_mw: Mapping[str, Constant]
    capacity: Mapping[str, Constant]

    def limit(self, name: str) -> int | None:
        value = self.capacity[name].value
        return None if isinstance(value, str) else int(value.mid)

    def unknown_capacity(self, *names: str) -> list[str]:
        return [name for name in names if self.capacity[name].value == UNKNOWN]

    def as_dict(self) -> dict[str, Any]:
        def plain(constant: Constant) -> dict[str, Any] | str:
            value, *notes = constant
            about = dict(zip(Constant._fields[1:], notes, strict=True))
            return value if isinstance(value, str) else value._asdict() | about

        return {
            key: {n: plain(c) for n, c in entry.items()} if isinstance(entry, dict) else entry
            for key, entry in vars(self).items()
        }

    def __repr__(self) -> str:
        return f"Chip({self.name})"


def known_chips() -> list[str]:
    """The default comes first."""
    names = (path.stem for path in PROFILES.glob("*.toml"))
    return sorted(names, key=lambda name: (name != DEFAULT_CHIP, name))


def profile_path(chip: str | Path) -> Path:
    name = os.fspath(chip)
    if isinstance(chip, str) and name.lower() in known_chips():
        return PROFILES / f"{name.lower()}.toml"
    path = user_path(name)
    if path.is_file():
        return path
    if isinstance(chip, str) and path.name == name and not path.suffix:
        one_of("chip", name, known_chips())
    raise FileNotFoundError(
        f"chip: {path} is not a file; name a TOML profile, or one of {', '.join(known_chips())}"
    )


def load_chip(chip: str | Path | Chip = DEFAULT_CHIP) -> Chip:
    """A chip that localpc knows by name, or the one in a TOML file."""
    if isinstance(chip, Chip):
        return chip
    path = profile_path(chip)
    with opened_toml("chip", path, "profile", LARGEST_FILE) as profile:
        return _chip(profile)


def _chip(profile: dict[str, Any]) -> Chip:
    _check_keys("", profile, Chip.__annotations__)
    for name in FLAGS:
        if not isinstance(profile[name], bool):
            raise TypeError(f"{name}: expected true or false, got {profile[name]!r}")
    one_of("learning", profile["learning"], LEARNING)
    tables = {
        "energy_pj": PRICINGS[one_of("pricing", profile["pricing"], PRICINGS)],
        "time_ns": (*EVENTS, "barrier"),
        "power_mw": ("static",),
        "capacity": CAPACITY,
    }
    checked: dict[str, Any] = {name: _text(name, profile[name]) for name in ("name", "about")}
    for table, names in tables.items():
        given = profile[table]
        entries = given if isinstance(given, dict) else dict.fromkeys(names, _word(table, given))
        _check_keys(f"{table}.", entries, names)
        checked[table] = {name: _constant(f"{table}.{name}", entries[name]) for name in names}
    return Chip(**profile | checked)


def _constant(where: str, entry: Any) -> Constant:
    if isinstance(entry, str):
        return Constant(_word(where, entry))
    if not isinstance(entry, dict):
        return Constant(Range(*[_amount(where, entry)] * 3), "assumed", "none given")
    spread = not where.startswith("capacity") and not entry.keys().isdisjoint(Range._fields)
    amounts = Range._fields if spread else ("value",) * 3
    _check_keys(f"{where}.", entry, dict.fromkeys([*amounts, "basis", "source", "scope"]))
    value = Range(*(_amount(f"{where}.{name}", entry[name]) for name in amounts))
    if list(value) != sorted(value):
        raise ValueError(f"{where}: low, mid and high must not fall, got {tuple(value)}")
    source, scope = (_text(f"{where}.{name}", entry[name]) for name in ("source", "scope"))
    return Constant(value, one_of(f"{where}.basis", entry["basis"], BASES), source, scope)


def _amount(where: str, value: Any) -> float:
    amount = number(where, value, at_least=0, below=LARGEST_CONSTANT)
    if where.startswith("capacity"):
        whole(where, int(amount) if amount.is_integer() else amount)
    return amount


def _word(where: str, value: Any) -> str:
    words = [UNKNOWN, INCLUDED, *([UNLIMITED] if where.startswith("capacity") else [])]
    if value not in words:
        wanted = "a number without quotes" if "." in where else "a table"
        raise ValueError(f"{where}: expected {wanted}, or {' or '.join(words)}; got {value!r}")
    return str(value)


def _text(where: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise TypeError(f"{where}: expected some text in quotes, got {value!r}")
    return " ".join(value.split())


def _check_keys(prefix: str, table: Mapping[str, Any], names: Collection[str]) -> None:
    for name in table:
        one_of(prefix + name, name, names)
    for name in names:
        if name not in table:
            raise ValueError(f"{prefix}{name}: is missing; `localpc chips NAME` prints an example")
