"""Users' text: comparing it, and making it safe to show or to save."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any


def folded(name: str) -> str:
    """The same whatever its letter case and spacing, and however its accents are encoded (a Mac's differ)."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def without_secrets(url: str) -> str:
    """Cameras take a password before the host, in the query, or as `password=` in the path."""
    scheme, separator, rest = url.strip().partition("://")
    if not separator:
        return url
    before, _, place = rest.rpartition("@")
    if re.search(r"[/?#]", before):  # a password may lie on either side of the @
        place = "..."
    return f"{scheme}://" + re.sub(r"(/[^/?#]*[=&;%:].*|[?#].*)", "", place, flags=re.DOTALL)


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
