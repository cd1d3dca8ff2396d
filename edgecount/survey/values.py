"""Numbers, lengths and times, as people and loggers write them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "feet": 0.3048, "in": 0.0254, "inch": 0.0254}
METRES |= dict.fromkeys(("metre", "metres", "meter", "meters"), 1.0) | {"inches": 0.0254, "'": 0.3048, '"': 0.0254}
MISSING = {"", "-", "--", "\u2013", "\u2014", ".", "?", "x", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A thousand and more, or three decimals."""
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})([./-])(\d{1,2})\2\d{2}")


def decimal_mark(cell: str) -> str | None:
    """The mark that this cell proves its file to use."""
    found = re.fullmatch(r"[-+]?\d+([.,])\d+", cell)
    return found[1] if found and not _EITHER.fullmatch(cell) else None


def number(text: str, mark: str | None) -> float:
    """`mark` is the file's decimal mark, if known. The ValueError says what is wrong."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    grouped = _GROUPED.fullmatch(text)
    if _EITHER.fullmatch(text) and not mark:
        raise ValueError("could be thousands or decimals. Write it with no thousands mark, or with another decimal")
    if grouped and not (grouped[1] == mark and _EITHER.fullmatch(text)):
        text = text.replace(grouped[1], "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("is not a number. Correct it, or empty the cell")
    return value


def length_m(text: str, mark: str | None = ".", unit_m: float = 1.0) -> float:
    """A number of `unit_m`, or one with its own unit, as in 38in."""
    unit = re.search(r"[a-z'\"]+$", text.lower())
    if unit and unit[0] in METRES:
        return number(text[: unit.start()].strip(), mark) * METRES[unit[0]]
    return number(text, mark) * unit_m


def day_comes_first(texts: Sequence[str]) -> bool | None:
    """In a column of dates. None if it could be either and that matters."""
    found = [(int(parts[1]), parts[2], int(parts[3])) for parts in map(_DAY_AND_MONTH.search, texts) if parts]
    if any(first > 12 or mark == "." for first, mark, _ in found):
        return True
    return False if any(second > 12 for *_, second in found) or all(a == b for a, _, b in found) else None


def moment(text: str, *, day_first: bool = False) -> datetime:
    """With a zone only if the text has one. Raises ValueError, also for a text with no whole date."""
    from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

    text = unicodedata.normalize("NFKC", text).strip()
    one: datetime
    with suppress(ValueError, OverflowError):
        if len(text) >= 8:  # a year alone is ISO 8601 too
            one = parser.isoparse(text)
            return one
    # dateutil reads UTC+2 as POSIX does, two hours behind.
    text = re.sub(r"\s*(?:UTC|GMT)(?=[-+]\d)", " ", text)
    day_first = day_first and bool(_DAY_AND_MONTH.search(text))
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except OverflowError:
        raise ValueError(text) from None
    if one != other:
        raise ValueError(text)
    return one


def _zone(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:  # CST is in America, China and Australia
        raise ValueError(name)
    return offset_s
