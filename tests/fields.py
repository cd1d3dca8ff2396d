"""Run records of drives past rows of known objects, written straight to run.db. The counter plays no part.

u runs along the rows and v to their left, in metres.
"""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np

from edgecount.evaluation.field import START, degrees, outline
from edgecount.outputs.record import create_record

FPS, FIXES_PER_S = 10, 5


def row(v, start_m, end_m, count):
    """Evenly spaced objects, as u, v."""
    return np.column_stack([start_m + (np.arange(count) + 0.5) * (end_m - start_m) / count, np.full(count, v)])


def write_plots(path, plots, **more):
    """`plots` maps each name to its near end's u and v, its length and its width."""
    features = [
        {"type": "Feature", "properties": {"plot": name, **more}, "geometry": outline(*place)}
        for name, place in plots.items()
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_record(folder, tables, day=0, ending="end", **settings):
    Path(folder).mkdir(parents=True)
    description = {"names": ["boll"], "model": None, "backend": None, "rule": "map", "size": (1000, 600)}
    description |= {"ending": ending, "settings": settings, "source": "", "started": START.isoformat()}
    description |= {} if day is None else {"began": (START + timedelta(days=day)).isoformat()}
    create_record(Path(folder, "run.db"), description)
    with closing(sqlite3.connect(Path(folder, "run.db"))) as database, database:
        for table, rows in tables.items():
            if len(rows):
                rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    return folder


def _objects(times_s, distances):
    pairs = enumerate(zip(times_s, distances, strict=True), 1)
    return [(index, 0, 0.9, 40, 40, time_s, distance, 1, 1, "counted") for index, (time_s, distance) in pairs]


def _frames(times_s, distances):
    zeros = np.zeros(len(times_s))
    return np.column_stack([np.arange(len(times_s)) + 1, times_s, times_s, zeros, zeros, distances])


def _marks(marks):
    return [(kind, index, index, start_s, end_s) for index, (kind, start_s, end_s) in enumerate(marks)]


def write_segments(folder, counts, marks=(), **more):
    """With no GPS. Each segment takes 10 s."""
    times_s = np.concatenate([row(0, 10 * at, 10 * at + 10, count)[:, 0] for at, count in enumerate(counts)]).tolist()
    frames_s = np.arange(10 * len(counts) * FPS + 1) / FPS
    tables = {"objects": _objects(times_s, times_s), "frames": _frames(frames_s, frames_s), "marks": _marks(marks)}
    return write_record(folder, tables | {"segments": [(10 * at,) for at in range(1, len(counts))]}, **more)


class Drive:
    """A vehicle at 1 m/s whose camera counts each object of the row half a metre to one side, once in each lane."""

    def __init__(self, objects, u, v, heading=1, looks="left", reach_m=0.5):
        self.objects, self.turn, self.reach_m = np.asarray(objects), {"left": 1, "right": -1}[looks], reach_m
        self.keys, self.passed, self.seen, self.sightings = (
            [(0.0, u, v, 0.0 if heading > 0 else np.pi, 0.0)],
            [],
            set(),
            [],
        )

    @property
    def now_s(self):
        return self.keys[-1][0]

    def to(self, u):
        """Straight on, or in reverse."""
        time_s, at_u, v, angle, travel = self.keys[-1]
        ahead = round(np.cos(angle))
        in_row = np.abs(self.objects[:, 1] - (v + ahead * self.turn * self.reach_m)) < 0.1
        for index in np.flatnonzero(in_row & ((self.objects[:, 0] - at_u) * (self.objects[:, 0] - u) <= 0)):
            if index not in self.seen:
                self.seen.add(index)
                along_m = self.objects[index, 0] - at_u
                self.passed.append((time_s + abs(along_m), travel + ahead * along_m, *self.objects[index]))
        self.keys.append((time_s + abs(u - at_u), u, v, angle, travel + ahead * (u - at_u)))
        return self

    def wait(self, seconds):
        self.keys.append((self.now_s + seconds, *self.keys[-1][1:]))
        return self

    def lane(self, to_v):
        """A half circle, or a turn on the spot."""
        time_s, u, v, angle, travel = self.keys[-1]
        ahead, radius_m, self.seen = round(np.cos(angle)), (to_v - v) / 2, set()
        for phase in np.linspace(0, np.pi, 13)[1:]:
            place = u + ahead * abs(radius_m) * np.sin(phase), v + radius_m * (1 - np.cos(phase))
            self.keys.append(
                (time_s + phase * (1 + abs(radius_m)), *place, angle + phase * ahead * (np.sign(radius_m) or 1), travel)
            )
        return self

    def at(self, times_s):
        keys = np.array(self.keys)
        return [np.interp(times_s, keys[:, 0], column) for column in keys.T[1:]]

    def fixes(self, noise_m=0.01, error_m=0.02, offset=(0, 0), per_s=FIXES_PER_S, seed=0):
        """Of an antenna from which the camera lies `offset` forward and to the right."""
        times_s, rng = np.arange(0, self.now_s + 1 / per_s, 1 / per_s), np.random.default_rng(seed)
        u, v, angle, _ = self.at(times_s)
        u = u - offset[0] * np.cos(angle) - offset[1] * np.sin(angle) + rng.normal(0, noise_m, len(u))
        v = v - offset[0] * np.sin(angle) + offset[1] * np.cos(angle) + rng.normal(0, noise_m, len(u))
        return np.column_stack([times_s, degrees(u, v)[:, ::-1], np.full(len(u), error_m or np.nan)])

    def write(self, folder, fixes=None, marks=(), boxes=True, segments=(), fps=FPS, **more):
        frames_s = np.arange(0, self.now_s + 1e-6, 1 / fps)
        travel = self.at(frames_s)[3]
        passed = np.array(
            [one for one in self.passed if not any(kind == "gap" and a < one[0] < b for kind, a, b in marks)]
        )
        tables = {"objects": _objects(*passed.reshape(-1, 4)[:, :2].T.tolist()), "frames": _frames(frames_s, travel)}
        tables |= {"fixes": self.fixes() if fixes is None else fixes, "marks": _marks(marks)}
        tables["segments"] = [(start_s,) for start_s in segments]
        if boxes:  # one box, which slides as the crop would
            lefts = (-500 * self.turn * travel).tolist()
            tables["sightings"] = [(at, 1, x, 0, x + 40, 40, 0.9, 0) for at, x in enumerate(lefts, 1)]
        return write_record(folder, tables, **more)
