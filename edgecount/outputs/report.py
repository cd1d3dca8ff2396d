"""Reading run.db: the summary, and the files that derive from it."""

from __future__ import annotations

import csv
import json
import sqlite3
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from edgecount.counting.results import CropObject
from edgecount.errors import EdgecountError
from edgecount.outputs.record import APPLICATION_ID, FORMAT_VERSION

RECORD_NAME = "run.db"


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

    def to_json(self, **extra: Any) -> str:
        return json.dumps({**asdict(self), **extra})


class Record:
    """A run's record, finished or not. Use it in a `with` block."""

    def __init__(self, path: str | Path) -> None:
        """`path` is a run's folder, or its run.db."""
        self.path = Path(path) / RECORD_NAME if Path(path).is_dir() else Path(path)
        if not self.path.is_file():
            raise EdgecountError(f"There is no {self.path}. Give the folder that `edgecount run` wrote.")
        self._database = sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)
        try:
            self._database.execute("BEGIN")  # one snapshot, should the run still be going
            if self._one("PRAGMA application_id") != APPLICATION_ID:
                raise sqlite3.DatabaseError("another program's file")
            if self._one("PRAGMA user_version") != FORMAT_VERSION:
                raise EdgecountError(f"{self.path} comes from a newer edgecount. Upgrade edgecount to read it.")
            self.description = {key: json.loads(value) for key, value in self._database.execute("SELECT * FROM run")}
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
        query = """
            SELECT * FROM objects WHERE status = ? AND object NOT IN (SELECT object FROM merges)
            ORDER BY time_s, object"""
        return [CropObject(*row) for row in self._database.execute(query, (status,))]

    def summary(self) -> Summary:
        objects = self.objects()
        counts = Counter(found.class_index for found in objects)
        latency_ms = np.fromiter((row[0] for row in self._database.execute("SELECT latency_ms FROM frames")), float)
        percentiles = np.percentile(latency_ms, (50, 99, 100)) if len(latency_ms) else np.zeros(3)
        events = self._database.execute("SELECT frame, kind, message FROM events ORDER BY rowid")
        return Summary(
            count=len(objects),
            by_class={name: sum(n for i, n in counts.items() if self.names[i] == name) for name in self.names},
            frames=len(latency_ms),
            dropped=self._one("SELECT coalesce(max(frame), 0) FROM frames") - len(latency_ms),
            seconds=round(self._one("SELECT coalesce(max(arrival_s + latency_ms / 1000), 0) FROM frames"), 3),
            latency_ms=dict(zip(("p50", "p99", "max"), percentiles.round(2).tolist(), strict=True)),
            model=self.description["model"],
            backend=self.description["backend"],
            rule=self.description["rule"],
            left_out=len(self.objects("row_behind")),
            stretches=max(1, len({found.stretch for found in objects})),
            ending=self.description.get("ending", "unfinished"),
            events=[{"frame": frame, "kind": kind, "message": message} for frame, kind, message in events],
        )

    def write_files(self, *, replace: bool) -> None:
        """Put summary.json, objects.csv and tracks.txt beside the record."""
        for name, write in DERIVED_FILES.items():
            path = self.path.with_name(name)
            if replace or not path.exists():
                partial = path.with_name(f".{name}.partial")
                with partial.open("w", encoding="utf-8", newline="") as file:
                    write(self, file)
                partial.replace(path)

    def _write_summary(self, file: TextIO) -> None:
        file.write(self.summary().to_json() + "\n")

    def _write_objects(self, file: TextIO) -> None:
        # A spreadsheet would run a name that starts like a formula.
        names = ["'" + name if name.startswith(tuple("=+-@\t\r")) else name for name in self.names]
        table = csv.writer(file)
        table.writerow(["id", "class", "confidence", "width_px", "height_px", "distance", "time_s", "stretch"])
        for found in self.objects():
            measures = zip(
                (found.confidence, found.width, found.height, found.distance, found.time_s),
                (3, 1, 1, 3, 3),
                strict=True,
            )
            cells = ["" if value is None else f"{value:.{digits}f}" for value, digits in measures]
            table.writerow([found.id, names[found.class_index], *cells, found.stretch])

    def _write_tracks(self, file: TextIO) -> None:
        # Where two merged objects both have a box in a frame, max() picks the row with the better score.
        rows = self._database.execute("""
            WITH RECURSIVE identities(object, final, class) AS (
                SELECT object, object, class FROM objects
                WHERE status = 'counted' AND object NOT IN (SELECT object FROM merges)
                UNION ALL
                SELECT merges.object, final, class FROM merges JOIN identities ON into_object = identities.object)
            SELECT frame, final, x1, y1, x2 - x1, y2 - y1, max(score), identities.class
            FROM sightings JOIN identities USING (object) GROUP BY frame, final ORDER BY frame, final""")
        file.writelines("%d,%d,%.2f,%.2f,%.2f,%.2f,%.3f,%d,-1,-1\n" % row for row in rows)  # noqa: UP031

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]

    def _damaged(self) -> EdgecountError:
        return EdgecountError(
            f"{self.path} is damaged or is not a run record. Give the folder that `edgecount run` wrote."
        )


DERIVED_FILES: dict[str, Callable[[Record, TextIO], None]] = {
    "summary.json": Record._write_summary,
    "objects.csv": Record._write_objects,
    "tracks.txt": Record._write_tracks,
}
