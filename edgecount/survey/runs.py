"""What a survey needs of each run's record, as arrays."""

import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgecount.errors import EdgecountError
from edgecount.outputs.report import Record
from edgecount.survey.options import SurveyOptions
from edgecount.survey.start import parse_start, recorded_start
from edgecount.text import encodable
from edgecount.types import Floats, Ints

MAX_OBJECTS = 20_000_000
BLIND_KINDS = ("gap", "covered", "frozen")
"""Marks under which the camera saw no crop. Under the others it saw it badly."""
FRAME_GAP_S = 2.0
BEST_FIX_SPREAD = 1.5
"""Fixes up to this many times a log's least error are the receiver at its best."""


class Stretch(NamedTuple):
    kind: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Run:
    path: Path
    name: str
    description: dict[str, Any]
    began: datetime | None
    day: str | None
    """In the field, not at Greenwich, where an American evening is tomorrow."""
    side: str | None
    antenna_m: tuple[float, float]
    row_distance_m: float | None
    ids: Ints
    classes: Ints
    times_s: Floats
    distances: Floats
    """Of the counted objects, in order of time. NaN where the rule has none."""
    frames: Ints
    frame_times_s: Floats
    frame_distances: Floats
    fixes: Floats
    """Rows of time, latitude, longitude and error in metres or NaN."""
    segment_starts_s: Floats
    marks: list[Stretch]
    restarts_s: Floats
    """When the map lost its place for good. What it saw before, it counts again."""
    warnings: list[str]

    @property
    def span_s(self) -> tuple[float, float]:
        return (self.frame_times_s[0], self.frame_times_s[-1]) if len(self.frame_times_s) else (0.0, 0.0)

    @property
    def cut_short(self) -> bool:
        return self.description.get("ending") not in ("end", "stopped")

    def travel(self, times_s: Floats) -> Floats:
        """The camera's own measure, in picture lengths. NaN if it has none."""
        if not len(self.frame_times_s):
            return np.full(len(times_s), math.nan)
        return np.asarray(np.interp(times_s, self.frame_times_s, self.frame_distances))


class CropMotion:
    """Which way the boxes move in the picture. The map's own travel will not do, since a turn can flip its sign."""

    LOOKS, APART_S, LEAST_PER_S = 16, 0.1, 0.03
    """Pairs of frames, the time within each, and the least speed that shows a direction, in pictures a second."""

    def __init__(self, record: Record, run: Run) -> None:
        self._record, self._run = record, run

    def during(self, times_s: Floats) -> Floats:
        """Its x and y, or zeros if too little crop showed or it stood still."""
        query = """
            SELECT (b.x1 + b.x2 - a.x1 - a.x2) / 2, (b.y1 + b.y2 - a.y1 - a.y2) / 2
            FROM sightings a JOIN sightings b USING (object) WHERE a.frame = ? AND b.frame = ?"""
        frames, some_s = self._run.frames, times_s[:: 1 + len(times_s) // self.LOOKS]
        pairs = np.searchsorted(self._run.frame_times_s, np.column_stack([some_s, some_s + self.APART_S]))
        pairs = pairs[pairs[:, 1] < len(frames)]
        moves_px = [move for pair in frames[pairs].tolist() for move in self._record.rows(query, *pair)]
        usual = np.median(moves_px, axis=0) / max(self._run.description["size"]) if moves_px else np.zeros(2)
        return np.asarray(usual * (np.linalg.norm(usual) > self.LEAST_PER_S * self.APART_S))


def load_runs(paths: Sequence[Path], options: SurveyOptions) -> list[Run]:
    whole = [path.resolve() for path in paths]
    parent = Path(os.path.commonpath([path.parent for path in whole]))
    runs, room = [], MAX_OBJECTS
    for path, name in zip(paths, whole, strict=True):
        with Record(path) as record:
            room -= record.rows("SELECT count(*) FROM objects").fetchone()[0]
            if room < 0:
                raise EdgecountError(f"The runs hold over {MAX_OBJECTS:,} objects. Report on fewer at a time.")
            runs.append(load_run(record, options, encodable(name.relative_to(parent).as_posix())))
    if not options.side:
        return runs
    # --side corrects one camera. Where the runs name two, it only fills in for those that name none.
    two = len({run.side for run in runs} - {None}) > 1
    return [run if two and run.side else replace(run, side=options.side) for run in runs]


def load_run(record: Record, options: SurveyOptions, name: str = "") -> Run:
    def table(columns: Sequence[str], rest: str) -> Floats:
        # SQLite keeps NaN as NULL, which NumPy cannot stream. Infinity it can.
        rows = record.rows(f"SELECT {', '.join(f'coalesce({column}, 9e999)' for column in columns)} FROM {rest}")
        array = np.fromiter(itertools.chain.from_iterable(rows), float).reshape(-1, len(columns))
        array[np.isinf(array)] = math.nan
        return array

    settings = record.description.get("settings", {})
    objects = table(("object", "class", "time_s", "distance"), "counted")
    objects = objects[np.argsort(objects[:, 2], kind="stable")]
    frames = table(("time_s", "distance", "frame"), "frames WHERE time_s IS NOT NULL ORDER BY frame")
    frames[:, 0] = np.maximum.accumulate(frames[:, 0])
    fixes = table(("time_s", "latitude", "longitude", "error_m"), "fixes")
    fixes = fixes[np.unique(fixes[:, 0], return_index=True)[1]] - (options.time_shift, 0, 0, 0)
    if error_m := options.gps_error or settings.get("gps_error"):
        best_m = np.fmin.reduce(fixes[:, 3], initial=math.inf)
        fixes[~(fixes[:, 3] > BEST_FIX_SPREAD * best_m), 3] = error_m
    began = _began(record.description)
    events = record.rows("SELECT kind, time_s, message FROM events LEFT JOIN frames USING (frame) ORDER BY frame")
    restarts_s, warnings = [], []
    for kind, time_s, message in events:
        if kind == "new_stretch":
            restarts_s.append(time_s or 0.0)
        elif kind == "rejoined" and restarts_s:
            restarts_s.pop()
        elif kind in ("moving_objects", "source"):
            warnings.append(message)
    return Run(
        path=record.path,
        name=name,
        description=record.description,
        began=began,
        day=_local(began, fixes).date().isoformat() if began else None,
        side=settings.get("side"),
        antenna_m=options.antenna or settings.get("antenna") or (0.0, 0.0),
        row_distance_m=settings.get("row_distance") if options.row_distance is None else options.row_distance,
        ids=objects[:, 0].astype(np.int64),
        classes=objects[:, 1].astype(np.int64),
        times_s=objects[:, 2].copy(),
        distances=objects[:, 3].copy(),
        frames=frames[:, 2].astype(np.int64),
        frame_times_s=frames[:, 0].copy(),
        frame_distances=frames[:, 1].copy(),
        fixes=fixes,
        segment_starts_s=np.array([segment.start_s for segment in record.segments()], float),
        marks=_marks(record, frames[:, 0]),
        restarts_s=np.array(restarts_s, float),
        warnings=list(dict.fromkeys(warnings)),
    )


def _marks(record: Record, times_s: Floats) -> list[Stretch]:
    marks = [Stretch(mark.kind, mark.start_s, mark.end_s) for mark in record.marks()]
    known = [mark for mark in marks if mark.kind == "gap"]
    steps_s = np.diff(times_s)
    for at in np.flatnonzero(steps_s > max(FRAME_GAP_S, 4 * np.median(steps_s))) if len(steps_s) else ():
        if not any(mark.start_s < times_s[at + 1] and mark.end_s > times_s[at] for mark in known):
            marks.append(Stretch("gap", times_s[at], times_s[at + 1]))
    return sorted(marks, key=lambda mark: mark.start_s)


def _began(description: dict[str, Any]) -> datetime | None:
    """A recording's own time. When it was counted says nothing of when it was made."""
    settings, source = description.get("settings", {}), description.get("source") or ""
    if "began" in description:
        return datetime.fromisoformat(description["began"])
    if settings.get("start"):
        start = parse_start(settings["start"])
        return start if start.tzinfo else start.astimezone()
    if description.get("sittings") and description["sittings"][0]["fingerprint"] is None:  # a camera
        return datetime.fromisoformat(description["started"])
    return recorded_start([Path(source)], settings.get("topic")) if os.path.exists(source) else None  # noqa: PTH110


def _local(when: datetime, fixes: Floats) -> datetime:
    if len(fixes):
        return when.astimezone(timezone(timedelta(hours=round(float(np.median(fixes[:, 2])) / 15))))
    return when if when.utcoffset() else when.astimezone()
