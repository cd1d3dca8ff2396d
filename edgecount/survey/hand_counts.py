"""Hand counts of some plots, as people type them."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

from edgecount.errors import EdgecountError
from edgecount.survey import values
from edgecount.survey.book import ROW_TITLES
from edgecount.survey.options import SurveyOptions
from edgecount.survey.plots import NAME_TITLES
from edgecount.survey.results import PlotResult
from edgecount.survey.tables import Row, Table, is_summary, read_table, title_key
from edgecount.text import folded, listed

COUNT_TITLES: tuple[str, ...] = (
    "handcount",
    "handcounts",
    "manualcount",
    "hand",
    "manual",
    "truecount",
    "actualcount",
    "groundtruth",
)
COUNT_TITLES += ("totalbolls", "bollcount", "count", "counts", "counted", "bolls", "total", "actual", "true", "n")
SAMPLE_TITLES = ("lengthcounted", "countedlength", "samplelength", "length", "metres", "meters", "feet")
DATE_TITLES = ("date", "day", "countdate")
NOT_COUNTS = (*ROW_TITLES, *DATE_TITLES, *SAMPLE_TITLES, "rep", "block", "range", "column", "entry", "year", "id", "no")
MAX_DAYS_APART = 14
MAX_COUNT = 1e8


class HandCount(NamedTuple):
    result: PlotResult
    total: float
    length_m: float | None
    """Of row, if only a part of the plot was counted."""


class _Names:
    """Finds a plot by its name in any letter case, also after a spreadsheet has made 7 of 007."""

    def __init__(self, results: Sequence[PlotResult]) -> None:
        self._found: list[dict[str, set[str]]] = [defaultdict(set) for _ in range(3)]
        for result in results:
            for found, key in zip(self._found, self._keys(result.name), strict=True):
                found[key].add(result.name)

    def find(self, text: str) -> str | None:
        matches = (found.get(key) for found, key in zip(self._found, self._keys(text), strict=True))
        names = next(filter(None, matches), set())
        return next(iter(names)) if len(names) == 1 and text else None

    @staticmethod
    def _keys(name: str) -> tuple[str, str, str]:
        plain = folded(name).removeprefix("'")
        return name, plain, re.sub(r"^plot ?|\.0$| |(?<!\d)0+(?=\d)", "", plain)


def read_hand_counts(
    path: Path, results: Sequence[PlotResult], options: SurveyOptions, notes: list[str]
) -> list[HandCount]:
    names = _Names(results)
    asked = [title_key(title) for title in (options.name_field, options.count_field) if title]
    table = read_table(path, {*NAME_TITLES, *COUNT_TITLES, *asked}, lambda cell: bool(names.find(cell)))
    name = _name_column(table, names, [*asked[: bool(options.name_field)], *NAME_TITLES], results)
    table = replace(table, rows=[row for row in table.rows if _is_entry(row, name, names)])
    count = table.named(options.count_field, "--count-field") if options.count_field else _count_column(table, name)
    length, row_column = table.column(SAMPLE_TITLES), table.column(ROW_TITLES)
    days = _days(table, name, several=len({result.date for result in results}) > 1)
    by_name: dict[str, list[PlotResult]] = defaultdict(list)
    for one in results:
        by_name[one.name].append(one)
    entries: dict[int, dict[str, HandCount]] = defaultdict(dict)
    blank = []
    for row, day in zip(table.rows, days, strict=True):
        plot, value = names.find(row.cells[name]), _count(table, row, count)
        if value is None:
            blank += [plot] if plot else []
            continue
        if not plot:
            raise table.error(row, f"there is no plot '{row.cells[name]}'. The plots are {listed(by_name, 4)}")
        if result := _on_day(table, row, by_name[plot], day):
            length_m = None if length is None or length == count else table.length_m(row, length)
            part = "" if row_column in (None, name) else folded(row.cells[row_column or 0])
            if length_m is not None and length_m <= 0:
                raise table.error(row, "the length that was counted must be above 0")
            if length_m and not part and _is_row_length(result, length_m, title_key(table.header[length or 0])):
                raise table.error(
                    row,
                    f"the length is that of one of {plot}'s {len(result.rows)} rows. Remove the column if all were "
                    "counted, or call it Length counted",
                )
            if part in entries[id(result)]:
                raise table.error(row, f"{plot} is counted again. Keep one line, or add a Row column if they add up")
            entries[id(result)][part] = HandCount(result, value, length_m)
        else:
            notes.append(
                f"The hand count of {plot} on {day} is not within {MAX_DAYS_APART} days of a run. It was not used."
            )
    if blank and len(blank) <= len(entries):  # otherwise it is a whole field book, with a few plots filled in
        notes.append(f"{path.name} has no count for {listed(blank)}.")
    return [_summed(list(parts.values())) for parts in entries.values()]


def _is_row_length(result: PlotResult, length_m: float, title: str) -> bool:
    """Hand counts are often typed into the field book, whose Length is each row's and not what was counted."""
    if title in SAMPLE_TITLES[:3] or len(result.rows) < 2:
        return False
    return math.isclose(length_m, result.rows[0].length_m or 0, rel_tol=0.15)


def _is_entry(row: Row, name: int, names: _Names) -> bool:
    return bool(names.find(row.cells[name])) or not any(map(is_summary, row.cells))


def _name_column(table: Table, names: _Names, titles: Sequence[str], results: Sequence[PlotResult]) -> int:
    hits = [sum(bool(names.find(row.cells[at])) for row in table.rows) for at in range(len(table.header))]
    titled = [at for title in titles if (at := table.column([title])) is not None and hits[at]]
    if not max(hits):
        raise EdgecountError(
            f"{table.path} names none of the plots, which are {listed((result.name for result in results), 4)}. "
            "Give a UTF-8 CSV or xlsx file with the columns Plot and Count."
        )
    return titled[0] if titled else hits.index(max(hits))


def _count_column(table: Table, name: int) -> int:
    keys = list(map(title_key, table.header))
    titled = [at for at, key in enumerate(keys) if key in COUNT_TITLES and at != name]
    numeric = [
        at
        for at, key in enumerate(keys)
        if at != name
        and key not in NOT_COUNTS
        and (cells := [row.cells[at] for row in table.rows if row.cells[at].lower() not in values.MISSING])
        and sum(bool(re.fullmatch(r"[\d\s.,']+", cell)) for cell in cells) > len(cells) / 2
    ]
    hinted = [at for at in numeric if re.search("count|boll|hand|manual", keys[at]) and "weight" not in keys[at]]
    titled.sort(key=lambda at: COUNT_TITLES.index(keys[at]))
    best = [at for at in titled if keys[at] == keys[titled[0]]]
    for columns in (best, hinted, numeric):
        if len(columns) == 1:
            return columns[0]
    raise EdgecountError(
        f"Which column of {table.path} holds the counts? Call it Count, or give --count-field one of: "
        f"{listed(table.header, 20)}."
    )


def _count(table: Table, row: Row, column: int) -> float | None:
    """A count is whole, or a mean of two, so 1.234 and 1,234 are over a thousand unless the file shows otherwise."""
    text = row.cells[column]
    if with_unit := re.fullmatch(r"([\d.,]+) +bolls?", text, re.IGNORECASE):
        text = row.cells[column] = with_unit[1]
    count = table.number(row, column, table.mark or ("," if "." in text else "."))
    if count is not None and not 0 <= count <= MAX_COUNT:
        raise table.error(row, f"{text} is not a count. Correct it, or empty the cell")
    return count


def _days(table: Table, name: int, *, several: bool) -> Sequence[date | None]:
    """Dates are read only where they decide something."""
    column = table.column(DATE_TITLES)
    texts = [] if column is None else [row.cells[column] for row in table.rows]
    names = [row.cells[name] for row in table.rows]
    if not any(texts) or not (several or len(set(names)) < len(names)):
        return [None] * len(table.rows)
    for at in range(1, len(texts)):  # people write a date once, for the lines below it too
        texts[at] = texts[at] or texts[at - 1]
    return [moment.date() for moment in table.moments(texts)]


def _on_day(table: Table, row: Row, results: Sequence[PlotResult], day: date | None) -> PlotResult | None:
    seen = [result for result in results if result.rows] or results[:1]
    if day and all(result.date for result in seen):
        apart = [abs((date.fromisoformat(result.date or "") - day).days) for result in seen]
        return seen[apart.index(min(apart))] if min(apart) <= MAX_DAYS_APART else None
    if len(seen) > 1:
        dates = listed(result.date or "no date" for result in seen)
        raise table.error(row, f"the camera counted {seen[0].name} on {dates}. Add a Date column to say which is meant")
    return seen[0]


def _summed(parts: Sequence[HandCount]) -> HandCount:
    lengths_m = [part.length_m for part in parts if part.length_m]
    length_m = sum(lengths_m) if len(lengths_m) == len(parts) else None
    return HandCount(parts[0].result, sum(part.total for part in parts), length_m)
