"""A field book: the plots in driving order, a line for each of the runs' segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecount.errors import EdgecountError
from edgecount.survey.options import SIDES, SurveyOptions
from edgecount.survey.plots import MAX_PLOTS, NAME_TITLES, Plot
from edgecount.survey.runs import Run
from edgecount.survey.tables import Row, Table, read_table, title_key
from edgecount.text import folded, listed, one_line

LENGTH_TITLES = ("rowlength", "length", "plotlength", "len", "metres", "meters", "feet")
ROW_TITLES = ("plotrow", "rowinplot", "row", "rowno", "rownumber")
SIDE_TITLES = ("side", "camera")
NO_PLOT = ("-", "skip", "turn", "alley", "headland")
"""Names for a segment that is no plot."""


class Line(NamedTuple):
    plot: int | None
    row: str
    length_m: float | None
    side: str | None = None


@dataclass(frozen=True)
class Book:
    plots: list[Plot]
    lines: list[list[Line]]
    """For each run, a line for each segment."""
    all_lines: Sequence[Line] = ()
    """Those of the file, if there is one."""


def segments_as_plots(runs: Sequence[Run], length_m: float | None) -> Book:
    book = Book([], [])
    for run in runs:
        count, first = len(run.segment_starts_s), len(book.plots)
        names = [f"{run.name} {number}" if len(runs) > 1 else str(number) for number in range(1, count + 1)]
        book.plots.extend(Plot(name, {}) for name in ([run.name] if count == 1 else names))
        book.lines.append([Line(first + index, "", length_m) for index in range(count)])
    return book


def read_book(path: Path, runs: Sequence[Run], options: SurveyOptions) -> Book:
    wanted = [title_key(options.name_field)] if options.name_field else NAME_TITLES
    table = read_table(path, {*wanted, *LENGTH_TITLES, *ROW_TITLES, "variety", "entry", "genotype", "rep"})
    name = table.named(options.name_field, "--name-field") if options.name_field else table.column(NAME_TITLES)
    name = table.column(ROW_TITLES) if name is None else name
    if name is None:
        raise EdgecountError(
            f"Which column of {path} names the plots? Call it Plot, or give --name-field one of: "
            f"{listed(table.header, 20)}."
        )
    if not 0 < len(table.rows) <= MAX_PLOTS:
        raise EdgecountError(f"{path} lists {len(table.rows):,} plots. A field book takes 1 to {MAX_PLOTS:,}.")
    plots, lines = _read_lines(table, name, options.row_length)
    if not plots:
        raise EdgecountError(f"{path} skips every segment. Name at least one plot.")
    if not any(line.side for line in lines):
        if any(len({run.side for run in runs if run.day == day} - {None}) > 1 for day in {run.day for run in runs}):
            raise EdgecountError(
                f"{path} does not say what the left camera saw and what the right one did. Give it a Side column, "
                "and a Row column in which the two sides of one row have the same number."
            )
        return Book(plots, _matched(path, plots, lines, runs), lines)
    if lacking := [run.name for run in runs if run.side not in {line.side for line in lines}]:
        raise EdgecountError(f"{path} has a Side column, and no line for {listed(lacking, 3)}. Give that run's --side.")
    matched = {
        side: iter(_matched(path, plots, [line for line in lines if line.side == side], own))
        for side in SIDES
        if (own := [run for run in runs if run.side == side])
    }
    return Book(plots, [next(matched[run.side or ""]) for run in runs], lines)


def _read_lines(table: Table, name: int, usual_length_m: float | None) -> tuple[list[Plot], list[Line]]:
    length, row_column, side_column = map(table.column, (LENGTH_TITLES, ROW_TITLES, SIDE_TITLES))
    sides = {key: side for side in SIDES for key in (side, side[0])}
    if side_column is not None and not any(folded(row.cells[side_column]) in sides for row in table.rows):
        side_column = None
    titles = _titles(table, name)
    plots: list[Plot] = []
    places: dict[str, int] = {}
    lines = []
    for row in table.rows:
        key, side = folded(row.cells[name]), None if side_column is None else folded(row.cells[side_column])
        if side is not None and side not in sides:
            raise table.error(row, f"the side is '{side}'. Write left or right")
        if not key:
            raise table.error(row, "the plot has no name. Name it, or write skip for a segment that is no plot")
        if key in NO_PLOT:
            lines.append(Line(None, "", None, sides.get(side or "")))
            continue
        columns = {title: row.cells[at] or None for at, title in titles.items()}
        if key not in places:
            places[key] = len(plots)
            plots.append(Plot(row.cells[name], columns))
        elif row_column is None or row_column == name or not row.cells[row_column]:
            raise table.error(
                row,
                f"{row.cells[name]} is listed again. Add a Row column: different rows of a plot add up, and the same "
                "row is averaged. For a segment that is no plot, write skip",
            )
        else:
            _join(plots[places[key]], columns)
        length_m = _length_m(table, row, length) or usual_length_m
        lines.append(
            Line(
                places[key],
                "" if row_column is None else folded(row.cells[row_column]),
                length_m,
                sides.get(side or ""),
            )
        )
    return plots, lines


def _titles(table: Table, name: int) -> dict[int, str]:
    titles: dict[int, str] = {}
    for at, title in enumerate(table.header):
        if at != name and (title or any(row.cells[at] for row in table.rows)):
            titles[at] = title if title and title not in titles.values() else f"{title or 'column'} {at + 1}"
    return titles


def _join(plot: Plot, columns: dict[str, str | None]) -> None:
    for title, value in columns.items():
        known = plot.columns[title].split("; ") if plot.columns[title] else []
        if value and value not in known and value != plot.columns[title]:
            plot.columns[title] = "; ".join([*known, value])


def _length_m(table: Table, row: Row, column: int | None) -> float | None:
    length_m = None if column is None else table.length_m(row, column)
    if length_m is not None and not 0 < length_m <= 100_000:
        raise table.error(row, f"a row cannot be {length_m:g} m long. Correct it, or empty the cell")
    return length_m


def _matched(path: Path, plots: Sequence[Plot], lines: Sequence[Line], runs: Sequence[Run]) -> list[list[Line]]:
    """The runs go through the book in turn. It starts again with a run that covers it all, or on a new day."""
    counts = [len(run.segment_starts_s) for run in runs]
    matched, done = [], 0
    for index, (run, count) in enumerate(zip(runs, counts, strict=True)):
        if done == len(lines) and (count == len(lines) or run.day != runs[index - 1].day):
            done = 0
        matched.append(list(lines[done : done + count]))
        done += count
    if done == len(lines):
        return matched
    names = ["skip" if line.plot is None else plots[line.plot].name for line in (lines[0], lines[-1])]
    each = f" ({listed(map(str, counts))})" if len(runs) > 1 else ""
    durations_s = np.diff(runs[0].segment_starts_s, append=runs[0].span_s[1])
    shortest = f" The shortest is number {durations_s.argmin() + 1}, of {durations_s.min():.1f} s."
    raise EdgecountError(
        f"{path} lists {len(lines)} plots, from {one_line(names[0])} to {one_line(names[1])}, but "
        f"{'the runs have' if each else 'the run has'} {sum(counts)} segments{each}."
        f"{shortest if not each and counts[0] > len(lines) else ''}\n"
        "Give the book a line for each segment, in driving order. Write skip for one that is no plot."
    )
