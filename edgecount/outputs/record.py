"""Writing run.db. docs/run-record.md describes it."""

import contextlib
import json
import sqlite3
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edgecount.counting.results import News
from edgecount.errors import EdgecountError
from edgecount.outputs.output import Step
from edgecount.types import Floats

APPLICATION_ID = int.from_bytes(b"EDGC", "big")
FORMAT_VERSION = 1
COMMIT_EVERY_S = 0.5
SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE frames (
    frame INTEGER PRIMARY KEY, time_s REAL, arrival_s REAL NOT NULL, latency_ms REAL NOT NULL,
    count INTEGER NOT NULL, distance REAL);
CREATE TABLE sightings (
    frame INTEGER NOT NULL, object INTEGER NOT NULL, x1 REAL, y1 REAL, x2 REAL, y2 REAL, score REAL, class INTEGER,
    PRIMARY KEY (frame, object)) WITHOUT ROWID;
CREATE TABLE objects (
    object INTEGER PRIMARY KEY, class INTEGER NOT NULL, confidence REAL, width REAL, height REAL, time_s REAL,
    distance REAL, depth REAL, stretch INTEGER NOT NULL, status TEXT NOT NULL);
CREATE TABLE merges (object INTEGER PRIMARY KEY, into_object INTEGER NOT NULL, frame INTEGER NOT NULL);
CREATE INDEX merges_by_survivor ON merges (into_object);
CREATE TABLE events (frame INTEGER NOT NULL, kind TEXT NOT NULL, message TEXT NOT NULL);
COMMIT;
"""


@dataclass
class _Batch:
    """The rows of one transaction."""

    run: list[tuple[Any, ...]] = field(default_factory=list)
    frames: list[tuple[Any, ...]] = field(default_factory=list)
    objects: list[tuple[Any, ...]] = field(default_factory=list)
    merges: list[tuple[Any, ...]] = field(default_factory=list)
    events: list[tuple[Any, ...]] = field(default_factory=list)
    sightings: list[Floats] = field(default_factory=list)


class RecordWriter:
    """Gathers rows in the loop, and commits them on another thread twice a second."""

    def __init__(self, path: Path, description: dict[str, Any]) -> None:
        self._path = path
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(SCHEMA)
        self._batch = _Batch(run=[(key, json.dumps(value)) for key, value in description.items()])
        self._writer = ThreadPoolExecutor(1, "edgecount-record")
        self._writing: Future[None] = self._writer.submit(lambda: None)
        self._frame, self._first_arrival_s, self._flushed_s = 0, 0.0, 0.0
        self._flush()
        self._writing.result()

    def write(self, step: Step) -> None:
        frame, seen, counts = step.frame, step.tracks.detections, step.counts
        if not self._frame:
            self._first_arrival_s = frame.arrival_s
        self._frame = frame.number
        arrival_s = frame.arrival_s - self._first_arrival_s
        self._batch.frames.append(
            (frame.number, frame.time_s, arrival_s, step.latency_s * 1000, counts.total, counts.distance)
        )
        rows = np.empty((len(seen), 8))
        rows[:, 0], rows[:, 1], rows[:, 2:6], rows[:, 6], rows[:, 7] = (
            frame.number,
            counts.ids,
            seen.boxes,
            seen.scores,
            seen.classes,
        )
        self._batch.sightings.append(rows)
        self._add(counts.news)
        if time.monotonic() - self._flushed_s > COMMIT_EVERY_S and self._writing.done():
            self._flush()

    def close(self, news: News, ending: str) -> None:
        try:
            self._add(news)
            self._batch.run.append(("ending", json.dumps(ending)))
            self._flush()
            self._writing.result()
            # This leaves one file that opens from a read-only card. It fails, harmlessly, if a reader has it open.
            with contextlib.suppress(sqlite3.OperationalError):
                self._database.execute("PRAGMA journal_mode = DELETE")
        finally:
            self._writer.shutdown()
            self._database.close()

    def _add(self, news: News) -> None:
        self._batch.objects += news.objects
        self._batch.merges += [(*merge, self._frame) for merge in news.merges]
        self._batch.events += [(self._frame, *event) for event in news.events]

    def _flush(self) -> None:
        self._writing.result()
        self._writing = self._writer.submit(self._commit, self._batch)
        self._batch, self._flushed_s = _Batch(), time.monotonic()

    def _commit(self, batch: _Batch) -> None:
        tables = {**vars(batch), "sightings": np.concatenate(batch.sightings).tolist() if batch.sightings else []}
        try:
            with self._database:
                for table, rows in tables.items():
                    if rows:
                        marks = ", ".join("?" * len(rows[0]))
                        self._database.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", rows)
        except sqlite3.OperationalError as error:
            raise EdgecountError(
                f"Cannot write {self._path}: {error}. Free some space. `edgecount report` reads what was saved."
            ) from None
