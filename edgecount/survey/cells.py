"""Users' text, made safe for a spreadsheet or a terminal."""

import itertools
import re
from collections.abc import Iterable
from typing import Any


def inert(cell: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula. A negative number is none."""
    risky = isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"[-+]?\d*[.,]?\d*", cell)
    return f"'{cell}" if risky else cell


def encodable(text: str) -> str:
    """JSON and file names can hold halves of characters, which no UTF-8 file can."""
    return text.encode("utf-8", "replace").decode()


def one_line(text: str) -> str:
    """A user's text, fit for a terminal."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def listed(names: Iterable[str], most: int = 8) -> str:
    shown = [one_line(name)[:40] for name in itertools.islice(filter(None, names), most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
