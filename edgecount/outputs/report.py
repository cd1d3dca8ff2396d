"""Reading run.db: the summary, and the files that derive from it."""

from __future__ import annotations

import csv
import json
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from edgecount.counting.results import CropObject
from edgecount.errors import EdgecountError
from edgecount.files import replacing
from edgecount.outputs.schema import APPLICATION_ID, FORMAT_VERSION, RECORD_NAME, TABLES, Mark, Segment
from edgecount.text import inert
from edgecount.types import Fix

VIEWS = """
CREATE TEMP VIEW standing AS SELECT * FROM objects WHERE object NOT IN (SELECT object FROM merges);
CREATE TEMP VIEW counted AS SELECT * FROM standing WHERE status = 'counted';
"""


@dataclass(frozen=True)
class Summary:
    """What `--json` prints. docs/run-record.md explains each field."""

    count: int
    by_class: dict[str, int]
    frames: int
    dropped: int
    seconds: float
    latency_ms: dict[str, float]
    model: str | None
    backend: str | None
    rule: str
    left_out: int
    stretches: int
    ending: str
    events: list[dict[str, Any]]
    segments: list[dict[str, Any]]
    marks: list[dict[str, Any]]

    def to_json(self, **extra: Any) -> str:
        return json.dumps({**asdict(self), **extra})


class Record:
    """A run's record, finished or not. Use it in a `with` block."""

    def __init__(self, path: str | Path, rescued: sqlite3.Connection | None = None) -> None:
        """`path` is a run's folder, or its run.db. `rescued` is what a full disk kept from being written there."""
        self.path = Path(path) / RECORD_NAME if Path(path).is_dir() else Path(path)
        if not self.path.is_file():
            raise EdgecountError(f"There is no {self.path}. Give the folder that `edgecount run` wrote.")
        # A kill in the moment that a record changes its kind of journal leaves one that only a writer can roll back.
        mode = "rw" if Path(f"{self.path}-journal").exists() else "ro"
        self._database = rescued or sqlite3.connect(f"{self.path.absolute().as_uri()}?mode={mode}", uri=True)
        try:
            if self._one("PRAGMA application_id") != APPLICATION_ID:
                raise sqlite3.DatabaseError("another program's file")
            self.version: int = self._one("PRAGMA user_version")
            if self.version > FORMAT_VERSION:
                raise EdgecountError(f"{self.path} comes from a newer edgecount. Upgrade edgecount to read it.")
            lacking = TABLES.keys() - {name for (name,) in self.rows("SELECT name FROM sqlite_master")}
            empty = "".join(f"CREATE TEMP TABLE {name} {TABLES[name]};" for name in lacking)
            self._database.executescript(f"{empty} {VIEWS}")
            self._database.execute("BEGIN")  # one snapshot, should the run still be going
            self.description = {key: json.loads(value) for key, value in self.rows("SELECT * FROM run")}
            self.names: list[str] = self.description["names"]
        except (sqlite3.DatabaseError, EdgecountError, KeyError) as error:
            self._database.close()
            raise (error if isinstance(error, EdgecountError) else self._damaged()) from None

    def __enter__(self) -> Record:
        return self

    def __exit__(self, _kind: object, error: object, _trace: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise self._damaged() from None

    def objects(self, status: str = "counted") -> list[CropObject]:
        """In the order in which the camera passed them."""
        return list(self.standing(status))

    def standing(self, status: str = "%") -> Iterator[CropObject]:
        """The objects that were not merged away, one at a time."""
        return map(
            CropObject._make, self.rows("SELECT * FROM standing WHERE status LIKE ? ORDER BY time_s, object", status)
        )

    def segments(self) -> list[Segment]:
        starts_s = self._segment_starts_s()
        first_s, last_s = self.rows("SELECT coalesce(min(time_s), 0), coalesce(max(time_s), 0) FROM frames").fetchone()
        times_s = np.fromiter((row[0] for row in self.rows("SELECT coalesce(time_s, 0) FROM counted")), float)
        counts = np.bincount(np.searchsorted(starts_s, times_s, "right"), minlength=len(starts_s) + 1).tolist()
        bounds_s = [first_s, *starts_s, max([last_s, *starts_s])]
        return [Segment(index + 1, bounds_s[index], bounds_s[index + 1], count) for index, count in enumerate(counts)]

    def marks(self) -> list[Mark]:
        """The spells of bad pictures, and the gaps."""
        return list(map(Mark._make, self.rows("SELECT * FROM marks ORDER BY start_s, kind")))

    def fixes(self) -> list[Fix]:
        return list(map(Fix._make, self.rows("SELECT * FROM fixes ORDER BY time_s")))

    def thumbnail(self, object_id: int) -> bytes | None:
        """A JPEG of the object, or of one that was merged into it."""
        query = """
            WITH RECURSIVE same(object) AS (
                SELECT ? UNION SELECT merges.object FROM merges JOIN same ON into_object = same.object)
            SELECT jpeg FROM same JOIN thumbnails USING (object) LIMIT 1"""
        return next((bytes(jpeg) for (jpeg,) in self.rows(query, object_id)), None)

    def rows(self, query: str, *parameters: Any) -> sqlite3.Cursor:
        """Beside the tables there are the views `standing`, of the objects not merged away, and `counted`."""
        return self._database.execute(query, parameters)

    def summary(self) -> Summary:
        counts = dict(self.rows("SELECT class, count(*) FROM counted GROUP BY class"))
        latency_ms = np.fromiter((row[0] for row in self.rows("SELECT latency_ms FROM frames")), float)
        percentiles = np.percentile(latency_ms, (50, 99, 100)) if len(latency_ms) else np.zeros(3)
        events = self.rows("SELECT frame, kind, message FROM events ORDER BY rowid")
        return Summary(
            count=sum(counts.values()),
            by_class={name: sum(n for i, n in counts.items() if self.names[i] == name) for name in self.names},
            frames=len(latency_ms),
            dropped=self._one("SELECT coalesce(max(frame), 0) FROM frames") - len(latency_ms),
            seconds=round(self._one("SELECT coalesce(max(arrival_s + latency_ms / 1000), 0) FROM frames"), 3),
            latency_ms=dict(zip(("p50", "p99", "max"), percentiles.round(2).tolist(), strict=True)),
            model=self.description["model"],
            backend=self.description["backend"],
            rule=self.description["rule"],
            left_out=self._one("SELECT count(*) FROM standing WHERE status = 'row_behind'"),
            stretches=max(1, self._one("SELECT count(DISTINCT stretch) FROM counted")),
            ending=self.description.get("ending", "unfinished"),
            events=[{"frame": frame, "kind": kind, "message": message} for frame, kind, message in events],
            segments=[_rounded(segment) for segment in self.segments()],
            marks=[_rounded(mark) for mark in self.marks()],
        )

    def write_files(self, *, replace: bool) -> None:
        """Put summary.json, objects.csv and tracks.txt beside the record. An unfinished run's are always renewed."""
        replace |= self.description.get("ending", "unfinished") == "unfinished"
        for name, write in DERIVED_FILES.items():
            path = self.path.with_name(name)
            if replace or not path.exists():
                with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
                    write(self, file)

    def _write_summary(self, file: TextIO) -> None:
        file.write(self.summary().to_json() + "\n")

    def _write_objects(self, file: TextIO) -> None:
        names = list(map(inert, self.names))
        table = csv.writer(file)
        table.writerow(
            ["id", "class", "confidence", "width_px", "height_px", "distance", "time_s", "stretch", "segment"]
        )
        starts_s = self._segment_starts_s()
        for found in self.standing("counted"):
            measures = zip(
                (found.confidence, found.width, found.height, found.distance, found.time_s),
                (3, 1, 1, 3, 3),
                strict=True,
            )
            cells = ["" if value is None else f"{value:.{digits}f}" for value, digits in measures]
            segment = 1 + bisect_right(starts_s, found.time_s or 0)
            table.writerow([found.id, names[found.class_index], *cells, found.stretch, segment])

    def _write_tracks(self, file: TextIO) -> None:
        # Where two merged objects both have a box in a frame, max() picks the row with the better score.
        rows = self._database.execute("""
            WITH RECURSIVE identities(object, final, class) AS (
                SELECT object, object, class FROM counted
                UNION ALL
                SELECT merges.object, final, class FROM merges JOIN identities ON into_object = identities.object)
            SELECT frame, final, x1, y1, x2 - x1, y2 - y1, max(score), identities.class
            FROM sightings JOIN identities USING (object) GROUP BY frame, final ORDER BY frame, final""")
        file.writelines("%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,%d,-1,-1\n" % row for row in rows)  # noqa: UP031

    def _segment_starts_s(self) -> list[float]:
        return [start_s for (start_s,) in self.rows("SELECT start_s FROM segments ORDER BY start_s")]

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]

    def _damaged(self) -> EdgecountError:
        return EdgecountError(
            f"{self.path} is damaged or is not a run record. Give the folder that `edgecount run` wrote."
        )


def _rounded(row: Mark | Segment) -> dict[str, Any]:
    return row._replace(start_s=round(row.start_s, 3), end_s=round(row.end_s, 3))._asdict()


DERIVED_FILES: dict[str, Callable[[Record, TextIO], None]] = {
    "summary.json": Record._write_summary,
    "objects.csv": Record._write_objects,
    "tracks.txt": Record._write_tracks,
}
