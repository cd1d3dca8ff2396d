"""Plot totals from GPS. Different rows add up, and passes along one row are averaged place by place."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from edgecount.errors import EdgecountError
from edgecount.survey import spans
from edgecount.survey.field import Field, row_axes
from edgecount.survey.ground import Ground, left_of
from edgecount.survey.options import SIDES
from edgecount.survey.plots import Plot
from edgecount.survey.results import Counted, PlotResult, Profile, RowCount, class_totals
from edgecount.survey.runs import Run
from edgecount.survey.sweeps import SETTINGS, Pass, Sweep
from edgecount.survey.track import Track
from edgecount.text import listed
from edgecount.types import Floats

SIDE_SLACK = 0.02
"""If the side changes no plot's count by more than this share and one object, it does not matter."""


def count_plots(
    runs: Sequence[Run], plots: list[Plot], ground: Ground, spacing_m: float | None, notes: list[str]
) -> Counted:
    field, tracks = Field(plots, ground), [Track(run, ground) for run in runs]
    (counted, sweeps), *others = (_count(tracks, sides, field, spacing_m) for sides in _possible_sides(runs))
    coarse_m = [error_m for sweep in sweeps if (error_m := sweep.coarse_error_m())]
    if coarse_m and not any(result.rows for result in counted.results):
        raise EdgecountError(
            f"The GPS fix is good to about {np.median(coarse_m):.1f} m, too coarse to tell rows "
            f"{sweeps[0].spacing_m:g} m apart.\nUse RTK, or segments and a field book. "
            "If the receiver is better than its log says, give --gps-error."
        )
    sideless = [run.name for run in runs if _needs_side(run)]
    if not all(_agree(counted, other) for other, _ in others):
        raise EdgecountError(
            f"Which plot or row the camera saw depends on the side that it faced, which {listed(sideless, 3)} does "
            "not say.\nGive --side left or --side right, as seen in the direction of travel."
        )
    if not any(result.rows or result.unsure for result in counted.results):
        corner = plots[0].outline.representative_point()
        raise EdgecountError(
            f"The camera faced none of the plots. The runs are near latitude {ground.latitude:.5f}, longitude "
            f"{ground.longitude:.5f}, and the first plot near {corner.y:.5f}, {corner.x:.5f}.\n"
            "Check --side, --row-distance, --start and the plots' coordinate system."
        )
    for placed, sweep in zip(counted.placed, sweeps, strict=True):
        if _needs_side(placed.run):  # the plots do not depend on it, but the objects' own positions would
            placed.points_m, placed.row_distance_m = sweep.track.objects().camera_m, None
    if unstated := [track.run.name for track in tracks if not track.error_is_stated]:
        notes.append(
            f"The GPS log of {listed(unstated, 3)} states no accuracy, so it was judged by its scatter. "
            "A steady offset would not show: check on the map that the track runs between the rows."
        )
    if not spacing_m and any(0 < len(result.rows) < result.rows_expected for result in counted.results):
        notes.append("The number of rows in a plot was judged by its width. --row-spacing makes it sure.")
    return counted


def _needs_side(run: Run) -> bool:
    return not run.side and run.row_distance_m != 0


def _possible_sides(runs: Sequence[Run]) -> list[list[str]]:
    """Both sides for the runs that name none, and opposite sides too if some of them were made at once."""
    unknown = [run for run in runs if _needs_side(run)]
    if not unknown:
        return [[run.side or "left" for run in runs]]
    choices = [[run.side or side for run in runs] for side in SIDES]
    timed = sorted((run.began, index) for index, run in enumerate(runs) if run.began and _needs_side(run))
    mixed = list(choices[0])
    for (began, index), (next_began, next_index) in itertools.pairwise(timed):
        if next_began < began + timedelta(seconds=runs[index].span_s[1] / 2) and mixed[index] == "left":
            mixed[next_index] = "right"
    return choices + [mixed] * (mixed not in choices)


def _agree(one: Counted, other: Counted) -> bool:
    return all(
        a.count == b.count or (a.count and b.count and abs(a.count - b.count) <= 1 + SIDE_SLACK * a.count)
        for a, b in zip(one.results, other.results, strict=True)
    )


def _count(
    tracks: Sequence[Track], sides: Sequence[str], field: Field, given_m: float | None
) -> tuple[Counted, list[Sweep]]:
    sweeps = [Sweep(track, field, side, given_m) for track, side in zip(tracks, sides, strict=True)]
    plots, moves_m = (np.concatenate(parts) for parts in zip(*(sweep.moves() for sweep in sweeps), strict=True))
    axes, spacing_m = row_axes(field, plots, moves_m), min(sweep.spacing_m for sweep in sweeps)
    visits: dict[tuple[str | None, int], list[Pass]] = defaultdict(list)
    flags: dict[tuple[str | None, str], set[str]] = defaultdict(set)
    counted = Counted(list(field.plots), [], [], [], field.outlines_m)
    for sweep in sweeps:
        passes, problems = list(sweep.passes(axes)), sweep.problems()
        for one in passes:
            visits[sweep.run.day, one.plot].append(one)
        for problem in problems:
            for name in problem.plots if problem.stretch.kind in ("no_fix", "coarse_fix") else ():
                flags[sweep.run.day, name].add(problem.stretch.kind.replace("_", " "))
        counted.placed.append(sweep.placed(passes))
        counted.problems += problems
    rows = {key: _rows(passes, spacing_m) for key, passes in visits.items()}
    apart_m = [b[0].across_m - a[0].across_m for found in rows.values() for a, b in itertools.pairwise(found)]
    seen_spacing_m = given_m or (float(np.percentile(apart_m, 25)) if apart_m else spacing_m)
    for day in sorted({track.run.day for track in tracks}, key=lambda day: day or ""):
        for index, plot in enumerate(field.plots):
            result = PlotResult(plot, day, flags=sorted(flags.get((day, plot.name), ())))
            result.rows = [_count_row(row, field, axes[index]) for row in rows.get((day, index), ())]
            result.rows = [row for row in result.rows if row.covered_m]
            if result.rows:
                width_m = field.extent_m(index, left_of(axes[index]))
                result.rows_expected = max(1, int(width_m / seen_spacing_m + 1 - SETTINGS.spare_width))
                result.unsure = _confused(visits[day, index], spacing_m)
            else:
                result.unsure = "coarse fix" in result.flags
            counted.results.append(result)
    return counted, sweeps


def _rows(passes: Sequence[Pass], spacing_m: float) -> list[list[Pass]]:
    rows: list[list[Pass]] = []
    for one in sorted(passes, key=lambda one: one.across_m):
        if rows and one.across_m - np.mean([other.across_m for other in rows[-1]]) < SETTINGS.same_row * spacing_m:
            rows[-1].append(one)
        else:
            rows.append([one])
    return rows


def _confused(passes: Sequence[Pass], spacing_m: float) -> bool:
    """Whether a coarse pass ran beside another, so that they may have seen one row or two."""
    return any(
        other is not one
        and abs(one.across_m - other.across_m) < 4 * one.error_m
        and spans.length(one.seen_m) + spans.length(other.seen_m) - spans.length(spans.merged(one.seen_m, other.seen_m))
        > 4 * one.error_m
        for one in passes
        if one.error_m > SETTINGS.coarse * spacing_m
        for other in passes
    )


def _count_row(passes: Sequence[Pass], field: Field, axis: Floats) -> RowCount:
    across_m = float(np.mean([one.across_m for one in passes]))
    row_m = field.row_m(passes[0].plot, axis, across_m)
    passes = [replace(one, good_m=_fitted(one.good_m, row_m), seen_m=_fitted(one.seen_m, row_m)) for one in passes]
    good_m, seen_m = spans.merged(*(one.good_m for one in passes)), spans.merged(*(one.seen_m for one in passes))
    edges_m = np.linspace(row_m[0, 0], row_m[-1, 1], Profile.bins(row_m[-1, 1] - row_m[0, 0]) + 1)
    totals: dict[str, float] = {}
    binned = np.zeros(len(edges_m) - 1)
    for one in passes:
        places_m = one.along_m.clip(edges_m[0], edges_m[-1])
        weights = _weights(one, passes, places_m)
        class_totals(one.run, one.objects, weights, totals)
        binned += np.histogram(places_m, edges_m, weights=weights)[0]
    bins_seen_m = np.diff(spans.length_before(seen_m, edges_m))
    density = np.where(bins_seen_m > 0.3 * np.diff(edges_m), binned / np.maximum(bins_seen_m, 1e-9), np.nan)
    covered_m, length_m = spans.length(seen_m), spans.length(row_m)
    return RowCount(
        by_class=totals,
        covered_m=covered_m,
        length_m=length_m,
        passes=max(1, round(sum(spans.length(one.seen_m) for one in passes) / max(covered_m, 1e-9))),
        partial=covered_m < SETTINGS.whole * length_m,
        poor_pictures=spans.length(good_m) < SETTINGS.whole * covered_m,
        profile=Profile(density, np.outer(edges_m[[0, -1]], axis) + across_m * left_of(axis)),
    )


def _fitted(seen_m: Floats, row_m: Floats) -> Floats:
    """Cut to the row, and drawn out to an end that it nearly reaches."""
    parts = []
    for start_m, end_m in row_m.tolist():
        part = seen_m[(seen_m[:, 1] > start_m) & (seen_m[:, 0] < end_m)]
        part[part[:, 0] < start_m + SETTINGS.snap_m, 0] = start_m
        part[part[:, 1] > end_m - SETTINGS.snap_m, 1] = end_m
        parts.append(part)
    return spans.merged(*parts)


def _weights(one: Pass, passes: Sequence[Pass], places_m: Floats) -> Floats:
    """Each place is shared among the passes that saw it well, or if none did, among all that saw it."""
    others = [other for other in passes if other is not one]
    if not others:
        return np.ones(len(places_m))
    good = np.sum([spans.holds(other.good_m, places_m) for other in others], axis=0)
    seen = np.sum([spans.holds(other.seen_m, places_m) for other in others], axis=0)
    return np.asarray(np.where(spans.holds(one.good_m, places_m), 1 / (1 + good), (good == 0) / (1 + seen)))
