"""Short names for runs and for groups of them."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from typing import Any

from localpc.user_code import without_folder

SELF_EXPLAINING = ("data", "model", "rule", "set")


def describe(variant: str | None, settings: Mapping[str, Any]) -> str:
    """For example: meta, lr=0.001, seed=2."""
    words = (
        shown(value) if name in SELF_EXPLAINING else f"{name}={shown(value)}"
        for name, value in settings.items()
        if name != "set" or value
    )
    return ", ".join([*filter(None, [variant]), *words])


def folder_name(label: str, identity: object) -> str:
    """The words are for people. The digest tells runs apart, also where names ignore case."""
    words = re.sub(r"[^a-z0-9.]+", "-", label.lower().replace("\N{MULTIPLICATION SIGN}", "x"))
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:10]
    return f"{words[:80].strip('-.') or 'run'}-{digest}"


def shown(value: Any) -> str:
    """As a sweep file spells it, but with an MLP's equal widths counted."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return " + ".join(map(shown, value)) or "none"
    if not re.fullmatch(r"mlp:[\d, ]+", text := str(value)):
        return without_folder(text)
    widths = itertools.groupby(text.removeprefix("mlp:").replace(" ", "").split(","))
    stretches = ((width, len(list(same))) for width, same in widths)
    return "mlp:" + ",".join(w + f"\N{MULTIPLICATION SIGN}{n}" * (n > 1) for w, n in stretches)
