"""Writing run.db."""

import contextlib
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from edgecount.counting.results import Memory, News
from edgecount.errors import EdgecountError
from edgecount.files import replacing, sync
from edgecount.outputs.output import Step
from edgecount.outputs.schema import SCHEMA, TABLES
from edgecount.outputs.thumbnails import encode_thumbnail
from edgecount.types import Alarm

COMMIT_EVERY_S = 0.5
BUSY_WAIT_S = 1.0
ALARM_EVERY_S = 10.0
SLOW_S = 2.0
BACKLOG = {"sightings": 9000, "thumbnails": 9000, "frames": 100_000, "landmarks": 20_000}
"""While the disk is slow or full, this many frames or objects wait, and older ones are let go.
The other tables make up the count, and none of their rows is."""
DETAIL = ("sightings", "thumbnails", "landmarks")
ROWS_AT_ONCE = (96, 8, 1)
"""One statement takes many rows, since each hands Python's lock to the loop and must wait to get it back.
SQLite keeps each form of statement, so there are few."""

Batch = defaultdict[str, list[Any]]
"""The rows of one transaction, by table."""


def create_record(path: Path, description: dict[str, Any]) -> None:
    """It appears whole or not at all."""
    with _writing(path), replacing(path) as partial, contextlib.closing(sqlite3.connect(partial)) as database:
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}")
        _insert(database, Batch(list, run=_described(description)))
        database.execute("PRAGMA journal_mode = WAL")
    sync(path.parent)
    sync(path.absolute().parent.parent)


class RecordWriter:
    """Gathers rows in the loop, and commits them to the disk on another thread."""

    def __init__(self, path: Path, alarm: Alarm, *, live: bool, elapsed_s: float = 0) -> None:
        """A source that is not `live` can wait for a slow disk. `elapsed_s` is what earlier sittings took."""
        self._path, self._alarm, self._live, self._elapsed_s = path, alarm, live, elapsed_s
        with _writing(path):
            self._database = sqlite3.connect(path, BUSY_WAIT_S, check_same_thread=False)
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        self._batch, self._unsaved = Batch(list), Batch(list)
        self._writer = ThreadPoolExecutor(1, "edgecount-record")
        self._writing: Future[None] = self._writer.submit(lambda: None)
        self._zero_s: float | None = None
        self._flushed_s, self._alarmed_s = time.monotonic(), -ALARM_EVERY_S
        self._has_gaps = False
        self.failure: str | None = None
        """Why the last commit failed."""

    @property
    def is_behind(self) -> bool:
        is_slow = self._live and not self._writing.done() and time.monotonic() - self._flushed_s > SLOW_S
        return bool(self.failure) or is_slow

    def write(self, step: Step) -> None:
        frame, seen, counts = step.frame, step.tracks.detections, step.counts
        self._zero_s = frame.arrival_s - self._elapsed_s if self._zero_s is None else self._zero_s
        arrival_s = frame.arrival_s - self._zero_s
        self._batch["frames"].append(
            (frame.number, frame.time_s, arrival_s, step.latency_s * 1000, counts.total, counts.distance)
        )
        self._batch["sightings"].append((frame.number, counts.ids, seen))

    def add(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        self._batch[table] += rows

    def add_news(self, news: News, frame: int) -> None:
        self.add("objects", news.objects)
        self.add("merges", [(*merge, frame) for merge in news.merges])
        self.add("events", [(frame, *event) for event in news.events])

    def describe(self, description: dict[str, Any]) -> None:
        self.add("run", _described(description))

    def is_due(self) -> bool:
        """Whether to `flush` now."""
        if not self._live and len(self._batch["sightings"]) >= BACKLOG["sightings"] and not self.failure:
            wait([self._writing])
            return True
        if time.monotonic() - self._flushed_s < COMMIT_EVERY_S:
            return False
        if self.is_behind and not self.failure:
            self._shed(self._batch)
            self._sound("The disk is too slow, so the record is behind. A power cut would lose that part.")
        return self._writing.done()

    def flush(self, memory: Memory) -> None:
        """The counter's memory goes into the same transaction as its rows, so a resumed run counts nothing twice."""
        self._writing.result()
        self._batch["memory"] = [(1, json.dumps(memory.notes), memory.state)]
        self.add("landmarks", memory.filed)
        self._writing = self._writer.submit(self._commit, self._batch)
        self._batch, self._flushed_s = Batch(list), time.monotonic()

    def close(self) -> sqlite3.Connection | None:
        """If the last rows could not be written, return a record in memory that has them, without the detail."""
        with contextlib.closing(self._database), self._writer:
            self._writing.result()
            if self.failure:
                return self._rescue()
            # This leaves one file that opens from a read-only card. It fails, harmlessly, if a reader has it open.
            with contextlib.suppress(sqlite3.OperationalError):
                self._database.execute("PRAGMA journal_mode = DELETE")
        return None

    def _commit(self, batch: Batch) -> None:
        for table, rows in batch.items():
            self._unsaved[table] += rows
        del self._unsaved["memory"][:-1]
        try:
            if self.failure:  # the count comes first, should there be room for no more
                essential = Batch(list, {name: rows for name, rows in self._unsaved.items() if name not in DETAIL})
                _insert(self._database, essential)
                self._unsaved = Batch(list, {name: self._unsaved[name] for name in DETAIL})
            _insert(self._database, self._unsaved)
        except sqlite3.Error as error:
            self.failure = str(error)
            self._shed(self._unsaved)
            self._sound(f"CANNOT WRITE {self._path}: {error}. Counting goes on, but is NOT SAVED. Free some space.")
            return
        self._unsaved = Batch(list)
        if self.failure:
            self.failure, self._alarmed_s = None, -ALARM_EVERY_S
            lack = ", but for some boxes and thumbnails" if self._has_gaps else ""
            self._alarm("disk_recovered", f"{self._path} is being written again, and has caught up{lack}.")

    def _shed(self, batch: Batch) -> None:
        for table, most in BACKLOG.items():
            self._has_gaps |= len(batch[table]) > most
            del batch[table][:-most]

    def _sound(self, message: str) -> None:
        if time.monotonic() - self._alarmed_s >= ALARM_EVERY_S:
            self._alarmed_s = time.monotonic()
            self._alarm("disk", message)

    def _rescue(self) -> sqlite3.Connection:
        rescued, kept = sqlite3.connect(":memory:"), [table for table in TABLES if table not in DETAIL]
        rescued.executescript(SCHEMA)
        with contextlib.suppress(sqlite3.Error):
            for table in kept:
                _insert(rescued, Batch(list, {table: self._database.execute(f"SELECT * FROM {table}").fetchall()}))
        _insert(rescued, Batch(list, {table: self._unsaved[table] for table in kept}))
        return rescued


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise EdgecountError(
            f"Cannot write {path}: {error}. Check the free space, and that nothing has it open."
        ) from None


def _described(description: dict[str, Any]) -> list[tuple[str, str]]:
    return [(key, json.dumps(value)) for key, value in description.items()]


def _insert(database: sqlite3.Connection, batch: Batch) -> None:
    with database:
        for table, rows in batch.items():
            if not rows:
                continue
            if table == "sightings":
                values, width = _sightings(rows), 8
            elif table == "thumbnails":
                values, width = [v for index, crop in dict(rows).items() for v in (index, encode_thumbnail(*crop))], 2
            else:
                values, width = [value for row in rows for value in row], len(rows[0])
            marks, start = f"({', '.join('?' * width)})", 0
            for at_once in ROWS_AT_ONCE:
                step, statement = at_once * width, f"REPLACE INTO {table} VALUES {', '.join([marks] * at_once)}"
                while len(values) - start >= step:
                    database.execute(statement, values[start : start + step])
                    start += step


def _sightings(frames: list[Any]) -> list[Any]:
    numbers, ids, seen = zip(*frames, strict=True)
    columns = [np.concatenate([getattr(one, name) for one in seen]) for name in ("boxes", "scores", "classes")]
    table = np.column_stack([np.repeat(numbers, list(map(len, ids))), np.concatenate(ids), *columns])
    values: list[Any] = table.ravel().tolist()
    return values
