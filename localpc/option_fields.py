"""How an option is declared: with its help, and the panel of the help that shows it."""

from collections.abc import Collection
from dataclasses import field
from typing import Any

from neurons.parts import help_text


def option(panel: str, about: str, default: Any = None, choices: Collection[str] = ()) -> Any:
    return field(default=default, metadata={"panel": panel, "help": help_text(about, choices)})
