"""The page's map and charts, as coordinates for its SVG."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from edgecount.survey.calibration import Calibration
from edgecount.survey.ground import left_of, unit
from edgecount.survey.results import PARTIAL, PlotResult, Profile
from edgecount.survey.surveying import Survey
from edgecount.types import Floats

WIDTH = 720
"""Of each drawing, in its own units, which are about pixels."""
MAX_MAP_HEIGHT, MAP_MARGIN = 640, 14
RAMP = np.array([(247, 250, 222), (199, 229, 160), (120, 190, 125), (44, 140, 100), (8, 80, 70)])
"""Light to dark, so that it also reads in grey."""
MAX_DOTS, MAX_PATH_POINTS, MAX_BARS = 4000, 400_000, 240
LETTER = 6.2
"""The width of a letter of a label."""
ROW_HEIGHT = 44
SAME_LINE_M = 0.3


def colour(share: float) -> str:
    parts = (np.interp(share, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T)
    return "#" + "".join(f"{round(part):02x}" for part in parts)


def round_step(at_most: float) -> float:
    """The largest 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(max(at_most, 1e-3)))
    return max((step * power for step in (2, 5) if step * power <= at_most), default=power)


def _row_direction(results: Sequence[PlotResult]) -> Floats:
    moves = np.array([row.profile.ends_m[1] - row.profile.ends_m[0] for one in results for row in one.rows] or [(1, 0)])
    angle = np.angle((np.exp(2j * np.arctan2(moves[:, 1], moves[:, 0])) * np.linalg.norm(moves, axis=1)).sum()) / 2
    return np.array([math.cos(angle), math.sin(angle)])


class _View:
    """From the ground to the drawing, turned so that the rows run across it."""

    def __init__(self, points_m: Floats, along: Floats) -> None:
        self._turn = np.column_stack([along, -left_of(along)])
        turned = points_m @ self._turn
        extent_m = np.maximum(np.ptp(turned, axis=0), 1.0)
        self.scale = float(min((WIDTH - 2 * MAP_MARGIN) / extent_m[0], MAX_MAP_HEIGHT / extent_m[1]))
        self.height = round(extent_m[1] * self.scale + 2 * MAP_MARGIN)
        self._shift = np.array([WIDTH, self.height]) / 2 - self.scale * (turned.min(0) + turned.max(0)) / 2
        self.north_deg = math.degrees(math.atan2(self._turn[1, 0], -self._turn[1, 1]))

    def __call__(self, points_m: Floats) -> Floats:
        return np.asarray(points_m @ self._turn * self.scale + self._shift)

    def line(self, points_m: Floats) -> str:
        """Broken at each NaN."""
        points = self(points_m[:: 1 + len(points_m) // MAX_PATH_POINTS])
        edges = np.flatnonzero(np.diff(np.isfinite(points).all(1), prepend=False, append=False)).reshape(-1, 2)
        lines = [
            shapely.linestrings(points[first:end]).simplify(0.4, preserve_topology=False)
            for first, end in edges
            if end - first > 1
        ]
        return "".join(_path(shapely.get_coordinates(line)) for line in lines)


def _path(points: Floats) -> str:
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def field_map(survey: Survey, day: str | None) -> dict[str, Any] | None:
    counted = survey.counted
    placed = [one for one in counted.placed if one.run.day == day and one.path_m is not None]
    paths_m = [one.path_m for one in placed if one.path_m is not None]
    track_m = np.concatenate([np.zeros((0, 2)), *paths_m])
    track_m = track_m[np.isfinite(track_m).all(1)]
    if not len(track_m):
        return None
    results = [result for result in survey.plots if result.date == day]
    if counted.outlines_m is None:
        points_m = np.concatenate([one.points_m for one in placed if one.points_m is not None])
        points_m = points_m[np.isfinite(points_m).all(1)]
        view = _View(np.concatenate([track_m, points_m]), np.array([1.0, 0.0]))
        drawing: dict[str, Any] = {"dots": view(points_m[:: 1 + len(points_m) // MAX_DOTS]).round(1).tolist()}
    else:
        # The turns on the headland belong on the map. The road to the field, and other fields' plots, do not.
        reach_m = 3 + 0.5 * np.ptp(track_m, axis=0).max()
        near = shapely.intersects(counted.outlines_m, shapely.box(*track_m.min(0) - reach_m, *track_m.max(0) + reach_m))
        corners_m = shapely.get_coordinates(counted.outlines_m[near])
        if len(corners_m):
            track_m = track_m[((track_m > corners_m.min(0) - 4) & (track_m < corners_m.max(0) + 4)).all(1)]
        view = _View(np.concatenate([corners_m, track_m]), _row_direction(results))
        drawing = _plots(view, list(itertools.compress(results, near)), counted.outlines_m[near])
    bar_m = round_step(WIDTH / 5 / view.scale)
    problems = [view.line(problem.path_m) for problem in counted.problems if problem.run.day == day]
    return drawing | {
        "height": view.height,
        "north_deg": round(view.north_deg, 1),
        "bar": (f"{bar_m:g} m", round(bar_m * view.scale, 1)),
        "track": "".join(map(view.line, paths_m)),
        "problems": "".join(problems),
        "stroke": round(min(1.0, view.scale / 8), 2),
    }


def _plots(view: _View, results: Sequence[PlotResult], outlines_m: Any) -> dict[str, Any]:
    densities = [result.per_m for result in results if result.per_m is not None] or [0.0]
    # An odd plot or two must not take the whole scale.
    low, high = np.percentile(densities, (2, 98) if len(densities) > 100 else (0, 100))
    low, high = math.floor(low), max(math.ceil(high), math.floor(low) + 1)
    plots = []
    for result, outline in zip(results, shapely.transform(outlines_m, view), strict=True):
        share = None if result.per_m is None else (result.per_m - low) / (high - low)
        left, top, right, bottom = outline.bounds
        middle = outline.representative_point()
        plots.append(
            {
                "result": result,
                "path": "".join(
                    _path(shapely.get_coordinates(ring)) + "Z" for ring in shapely.get_rings(shapely.get_parts(outline))
                ),
                "fill": None if share is None else colour(share),
                "partial": result.status == PARTIAL,
                "label": bottom - top > 12 and right - left > LETTER * len(result.name) + 4,
                "two_lines": bottom - top > 30 and right - left > 40,
                "dark": share is not None and share > 0.62,
                "x": round(middle.x, 1),
                "y": round(middle.y, 1),
                "area": outline.area,
            }
        )
    return {"plots": sorted(plots, key=lambda plot: -plot["area"]), "range": (low, high)}


def row_charts(survey: Survey, day: str | None) -> dict[str, Any] | None:
    """A strip for each row of the field, or with no outlines for each run, all to one scale."""
    results = [result for result in survey.plots if result.date == day]
    profiles = [(result.name, row.profile) for result in results for row in result.rows]
    if not profiles:
        return None
    mapped = survey.counted.outlines_m is not None
    strips = _field_rows(profiles, _row_direction(results)) if mapped else _run_rows(profiles, survey)
    start_m = min(parts[0][1] for parts in strips.values())
    length_m = max(end_m for parts in strips.values() for _, _, end_m, _ in parts) - start_m
    scale, bars = WIDTH / max(length_m, 1e-3), []
    for parts in strips.values():
        bars.append([_thinned(density, MAX_BARS * (b - a) / max(length_m, 1e-3)) for _, a, b, density in parts])
    highest = float(np.fmax.reduce(np.concatenate([density for strip in bars for density in strip]), initial=1))
    top = math.ceil(highest / round_step(highest / 3)) * round_step(highest / 3)
    drawn = []
    for (title, parts), densities in zip(strips.items(), bars, strict=True):
        shapes, labels = [], []
        for (name, a, b, _), density in zip(parts, densities, strict=True):
            edges = (np.linspace(a, b, len(density) + 1) - start_m) * scale
            heights = ROW_HEIGHT * (1 - np.nan_to_num(density) / top)
            steps = "".join(f"V{y:.0f}H{x:.1f}" for y, x in zip(heights.tolist(), edges[1:].tolist(), strict=True))
            unseen = [(round(edges[at], 1), round(edges[1] - edges[0], 1)) for at in np.flatnonzero(np.isnan(density))]
            shapes.append((f"M{edges[0]:.1f},{ROW_HEIGHT}{steps}V{ROW_HEIGHT}Z", unseen))
            if edges[-1] - edges[0] > LETTER * len(name):
                labels.append((name, round((edges[0] + edges[-1]) / 2, 1)))
        drawn.append({"title": title, "shapes": shapes, "labels": labels, "ends": (parts[0][0], parts[-1][0])})
    measured = all(row.length_m for result in results for row in result.rows)
    step_m = round_step(length_m / 5)
    ticks = [(f"{at:g} m", round(at * scale, 1)) for at in np.arange(0, length_m * 0.96, step_m)] if measured else []
    return {"strips": drawn, "top": top, "ticks": ticks, "measured": measured, "height": ROW_HEIGHT}


_Strips = dict[str, list[tuple[str, float, float, Floats]]]
"""By title: each plot's name, start, end and densities."""


def _field_rows(profiles: Sequence[tuple[str, Profile]], along: Floats) -> _Strips:
    """Numbered from the top of the map."""
    strips: _Strips = {}
    across_m = [float(profile.ends_m.mean(0) @ left_of(along)) for _, profile in profiles]
    first_m = last_m = math.inf
    for at in np.argsort(across_m)[::-1].tolist():
        name, (density, ends_m) = profiles[at]
        if last_m - across_m[at] > SAME_LINE_M or first_m - across_m[at] > 2 * SAME_LINE_M:
            strips[f"Row {len(strips) + 1}"], first_m = [], across_m[at]
        last_m, middle_m, half_m = across_m[at], float(ends_m.mean(0) @ along), math.dist(*ends_m) / 2
        forward = unit(ends_m[1] - ends_m[0]) @ along >= 0
        strips[f"Row {len(strips)}"].append(
            (name, middle_m - half_m, middle_m + half_m, density[:: 1 if forward else -1])
        )
    return {title: sorted(parts, key=lambda part: part[1]) for title, parts in strips.items()}


def _run_rows(profiles: Sequence[tuple[str, Profile]], survey: Survey) -> _Strips:
    """In driving order, and wrapped like text so that the names stay legible."""
    by_run = defaultdict(list)
    for name, (density, ends_m) in sorted(profiles, key=lambda found: found[1].ends_m[0, 0]):
        by_run[int(ends_m[0, 1])].append((name, float(ends_m[1, 0] - ends_m[0, 0]), density))
    lengths_m = [length_m for parts in by_run.values() for _, length_m, _ in parts]
    line_m, strips = max(*lengths_m, 10 * float(np.median(lengths_m))), _Strips()
    for number, parts in sorted(by_run.items()):
        at_m, line = math.inf, 0
        for name, length_m, density in parts:
            if at_m + length_m > 1.001 * line_m:
                at_m, line = 0.0, line + 1
            title = survey.runs[number].name + (f", part {line}" if line > 1 else "")
            strips.setdefault(title, []).append((name, at_m, at_m := at_m + length_m, density))
    return strips


def _thinned(density: Floats, most: float) -> Floats:
    if len(density) <= max(most, 1):
        return density
    starts = np.linspace(0, len(density), max(1, round(most)), endpoint=False).astype(int)
    seen = np.add.reduceat(np.isfinite(density).astype(float), starts)
    return np.where(seen > 0, np.add.reduceat(np.nan_to_num(density), starts) / np.maximum(seen, 1), np.nan)


def calibration_chart(calibration: Calibration, side: int = 230) -> dict[str, Any]:
    correction = calibration.correction
    most = 1.08 * max(correction.camera.max(), correction.hand.max())
    cameras = np.linspace(0, most, 30)
    _, low, high = np.array([correction.predict(camera) for camera in cameras]).T

    def drawn(xs: Any, ys: Any) -> Floats:
        return np.column_stack([np.divide(xs, most) * side, side - np.divide(ys, most) * side]).round(1)

    return {
        "side": side,
        "points": list(zip(calibration.plots, drawn(correction.camera, correction.hand).tolist(), strict=True)),
        "line": _path(drawn([0, most], [0, most * correction.factor])),
        "band": _path(drawn(np.append(cameras, cameras[::-1]), np.append(low, high[::-1]))) + "Z",
        "ticks": [(f"{at:,g}", round(at / most * side, 1)) for at in np.arange(0, most, round_step(most / 3))],
    }
