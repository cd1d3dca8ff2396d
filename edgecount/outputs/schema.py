"""The tables of run.db. docs/run-record.md describes them."""

from typing import NamedTuple

RECORD_NAME = "run.db"
APPLICATION_ID = int.from_bytes(b"EDGC", "big")
FORMAT_VERSION = 2
"""Version 1 has only the first six tables."""
TABLES = {
    "run": "(key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "frames": """(
        frame INTEGER PRIMARY KEY, time_s REAL, arrival_s REAL NOT NULL, latency_ms REAL NOT NULL,
        count INTEGER NOT NULL, distance REAL)""",
    "sightings": """(
        frame INTEGER NOT NULL, object INTEGER NOT NULL, x1 REAL, y1 REAL, x2 REAL, y2 REAL, score REAL, class INTEGER,
        PRIMARY KEY (frame, object)) WITHOUT ROWID""",
    "objects": """(
        object INTEGER PRIMARY KEY, class INTEGER NOT NULL, confidence REAL, width REAL, height REAL, time_s REAL,
        distance REAL, depth REAL, stretch INTEGER NOT NULL, status TEXT NOT NULL)""",
    "merges": "(object INTEGER PRIMARY KEY, into_object INTEGER NOT NULL, frame INTEGER NOT NULL)",
    "events": "(frame INTEGER NOT NULL, kind TEXT NOT NULL, message TEXT NOT NULL)",
    "segments": "(start_s REAL PRIMARY KEY)",
    "marks": """(
        kind TEXT NOT NULL, first_frame INTEGER NOT NULL, last_frame INTEGER NOT NULL, start_s REAL NOT NULL,
        end_s REAL NOT NULL, PRIMARY KEY (kind, first_frame))""",
    "fixes": "(time_s REAL PRIMARY KEY, latitude REAL NOT NULL, longitude REAL NOT NULL, error_m REAL)",
    "thumbnails": "(object INTEGER PRIMARY KEY, jpeg BLOB NOT NULL)",
    "memory": "(slot INTEGER PRIMARY KEY, notes TEXT NOT NULL, state BLOB NOT NULL)",
    "landmarks": "(object INTEGER PRIMARY KEY, state BLOB NOT NULL)",
}
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
{"".join(f"CREATE TABLE {name} {columns};" for name, columns in TABLES.items())}
CREATE INDEX merges_by_survivor ON merges (into_object);
"""


class Mark(NamedTuple):
    """A spell in which the count may be low."""

    kind: str
    first_frame: int
    last_frame: int
    start_s: float
    end_s: float


class Segment(NamedTuple):
    """A row or a plot. An object belongs to the one in which the camera passed it."""

    number: int
    start_s: float
    end_s: float
    count: int  # type: ignore[assignment]
