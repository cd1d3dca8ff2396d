"""Plot totals from the runs' segments. GPS, if there is any, only measures and places them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edgecount.survey.book import Book, Line
from edgecount.survey.ground import Ground
from edgecount.survey.positions import place, travelled_m
from edgecount.survey.results import Counted, Placed, PlotResult, Problem, Profile, RowCount, class_totals
from edgecount.survey.runs import BLIND_KINDS, Run
from edgecount.survey.track import Track
from edgecount.types import Floats

BRIEF_S = 0.5
"""Crop stays in view for longer than this, so a briefer fault loses none."""


def count_segments(runs: Sequence[Run], book: Book, ground: Ground | None, spacing_m: float | None) -> Counted:
    counted = Counted(book.plots, [], [], [])
    looks: dict[tuple[str | None, int], dict[str, list[RowCount]]] = defaultdict(lambda: defaultdict(list))
    for number, (run, lines) in enumerate(zip(runs, book.lines, strict=True)):
        track = Track(run, ground) if ground and len(run.fixes) else None
        placed = place(track, spacing_m) if track else Placed(run, np.full(len(run.ids), -1))
        edges_s = np.concatenate([run.span_s[:1], run.segment_starts_s[1:], run.span_s[1:]])
        edges = [0, *np.searchsorted(run.times_s, edges_s[1:-1]).tolist(), len(run.ids)]
        measured_m = travelled_m(track, edges_s) if track else [None] * len(lines)
        start_m = 0.0
        for index, line in enumerate(lines):
            if line.plot is not None:
                objects = slice(edges[index], edges[index + 1])
                line = line._replace(length_m=line.length_m or measured_m[index])
                ends_m = np.array([[start_m, number], [start_m := start_m + (line.length_m or 5.0), number]])
                last = index == len(lines) - 1
                assert line.plot is not None
                looks[run.day, line.plot][line.row].append(
                    _look(run, line, objects, edges_s[index : index + 2], ends_m, cut=last and run.cut_short)
                )
                placed.plots[objects] = line.plot
        counted.placed.append(placed)
        for stretch in sorted(run.marks + (track.gaps() if track else []), key=lambda found: found.start_s):
            first, last_line = np.searchsorted(edges_s[1:-1], [stretch.start_s + 1e-6, stretch.end_s - 1e-6]).tolist()
            names = [book.plots[line.plot].name for line in lines[first : last_line + 1] if line.plot is not None]
            path_m = track.at(np.linspace(*stretch[1:], 20)).camera_m if track else np.zeros((0, 2))
            counted.problems.append(Problem(run, stretch, names, path_m[np.isfinite(path_m).all(1)]))
    rows_listed: dict[int | None, set[str]] = defaultdict(set)
    for line in book.all_lines:
        rows_listed[line.plot].add(line.row)
    for day in sorted({run.day for run in runs}, key=lambda day: day or ""):
        for index, plot in enumerate(book.plots):
            rows = [_averaged(repeats) for repeats in looks.get((day, index), {}).values()]
            if rows or book.all_lines:
                counted.results.append(PlotResult(plot, day, rows, len(rows_listed[index])))
    return counted


def _look(run: Run, line: Line, objects: slice, span_s: Floats, ends_m: Floats, *, cut: bool) -> RowCount:
    totals: dict[str, float] = {}
    class_totals(run, objects, np.ones(objects.stop - objects.start), totals)
    kinds = {mark.kind for mark in run.marks if min(mark.end_s, span_s[1]) - max(mark.start_s, span_s[0]) > BRIEF_S}
    partial = cut or bool(kinds & {*BLIND_KINDS})
    start, end = run.travel(span_s)
    if abs(end - start) > 1:
        shares = (run.distances[objects] - start) / (end - start)
    else:
        shares = (run.times_s[objects] - span_s[0]) / max(span_s[1] - span_s[0], 1e-9)
    bins = Profile.bins(line.length_m)
    density = np.histogram(np.nan_to_num(shares).clip(0, 1), bins, (0, 1))[0] * (bins / (line.length_m or bins))
    # Nothing says how much of the row went by unseen.
    covered_m = None if partial else line.length_m
    return RowCount(
        totals, covered_m, line.length_m, 1, partial, bool(kinds - {*BLIND_KINDS}), Profile(density, ends_m)
    )


def _averaged(repeats: Sequence[RowCount]) -> RowCount:
    """Over the repeats with the fewest faults. They may run either way, so the profile is the first one's."""
    least = min((row.partial, row.poor_pictures) for row in repeats)
    first, *_ = best = [row for row in repeats if (row.partial, row.poor_pictures) == least]
    names = dict.fromkeys(name for row in best for name in row.by_class)
    by_class = {name: sum(row.by_class.get(name, 0.0) for row in best) / len(best) for name in names}
    return RowCount(by_class, first.covered_m, first.length_m, len(best), *least, first.profile)
