"""GPS logs: NMEA, GPX and CSV."""

import math
import re
from dataclasses import dataclass, replace
from datetime import date, datetime, timezone
from functools import lru_cache
from pathlib import Path
from typing import Literal

import gpxpy
import numpy as np
from gpxpy.gpx import GPXException

from edgecount.errors import EdgecountError
from edgecount.survey import nmea, values
from edgecount.survey.tables import Row, Table, read_table
from edgecount.text import folded, listed
from edgecount.types import Floats

MAX_NMEA_BYTES = 500 << 20
MAX_GPX_BYTES = 100 << 20
POOR_HDOP = 3.0
"""An HDOP alone does not say whether a fix is RTK or a phone's. From here on it is poor either way."""
LATITUDE = ("latitude", "lat", "gpslatitude", "gpslat", "fieldlatitude", "latdd")
LONGITUDE = ("longitude", "lon", "long", "lng", "gpslongitude", "gpslon", "fieldlongitude", "londd")
TIME: tuple[str, ...] = (
    "datetime",
    "timestamp",
    "utc",
    "utctime",
    "isotime",
    "time",
    "gpstime",
    "unixtime",
    "epoch",
    "stamp",
)
TIME += ("timestampms", "timems", "timestampns", "localtime", "seconds", "elapsed", "t", "date")
DATE = ("date", "utcdate", "day")
ERROR = ("error", "accuracy", "horizontalaccuracy", "hacc", "eph", "horizontalerror", "hrms", "acc")
QUALITY = ("quality", "fixquality", "gpsquality", "fix", "fixtype", "status", "solution")
QUALITY_WORDS = {"rtk": 4, "rtkfixed": 4, "rtkfix": 4, "fixed": 4, "float": 5, "rtkfloat": 5, "dgps": 2, "single": 1}
QUALITY_WORDS |= dict.fromkeys(("none", "nofix", "invalid", "v"), 0)

Clock = Literal["utc", "unzoned", "time of day", "from the start"]


@dataclass(frozen=True)
class Log:
    fixes: Floats
    """Rows of seconds, latitude, longitude and the error in metres or NaN, in order of time."""
    clock: Clock
    """What the seconds count from. Unzoned times are read as if they were UTC."""


def read_log(path: Path) -> Log:
    state = path.stat()
    return _read_log(path.absolute(), state.st_size, state.st_mtime_ns)


@lru_cache(1)  # a batch reads one log for all its videos
def _read_log(path: Path, size: int, _modified_ns: int) -> Log:
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if re.search(rb"<(\w+:)?gpx\b", head):
        _check_size(path, size, MAX_GPX_BYTES)
        rows, clock = _read_gpx(path)
    elif re.search(rb"\$G[A-Z]{4},", head) or path.suffix.lower() == ".nmea":
        _check_size(path, size, MAX_NMEA_BYTES)
        rows, clock = _read_nmea(path)
    else:
        rows, clock = _read_csv(path)
    if not rows:
        raise EdgecountError(
            f"{path} holds no position with a time. Give a GPX track, CSV, or NMEA with GGA or RMC and their checksums."
        )
    fixes = np.array(rows, float)
    return Log(fixes[np.unique(fixes[:, 0], return_index=True)[1]], clock)


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise EdgecountError(f"{path} is over {limit >> 20} MB. Split the log, or convert it to CSV.")


_Read = tuple[list[tuple[float, float, float, float | None]], Clock]


def _seconds(when: datetime) -> float:
    return when.replace(tzinfo=when.tzinfo or timezone.utc).timestamp()


def _read_nmea(path: Path) -> _Read:
    sentences = nmea.Sentences()
    readings = [reading for reading in sentences.feed(path.read_bytes()) + sentences.flush() if reading.place]
    seconds = np.unwrap([reading.clock_s for reading in readings], period=nmea.DAY_S) if readings else np.zeros(0)
    shifts = np.array(
        [
            (reading.day - date(1970, 1, 1)).days * nmea.DAY_S + reading.clock_s - second if reading.day else math.nan
            for reading, second in zip(readings, seconds, strict=True)
        ]
    )
    dated = np.flatnonzero(np.isfinite(shifts))
    if len(dated):  # a reading with no date takes that of the nearest one that has
        seconds += shifts[dated[np.interp(np.arange(len(seconds)), dated, np.arange(len(dated))).round().astype(int)]]
    rows = [
        (at_s, *read.place, read.error_m) for at_s, read in zip(seconds.tolist(), readings, strict=True) if read.place
    ]
    return rows, "utc" if len(dated) else "time of day"


def _poor_error_m(hdop: float | None) -> float | None:
    return nmea.usual_error_m(nmea.PLAIN_M, hdop) if hdop and hdop >= POOR_HDOP else None


def _read_gpx(path: Path) -> _Read:
    try:
        gpx = gpxpy.parse(path.read_text("utf-8-sig", "replace").lstrip())
    except (GPXException, ValueError):
        raise EdgecountError(f"{path} is not readable GPX. Check that it was copied whole.") from None
    return [
        (_seconds(point.time), point.latitude, point.longitude, _poor_error_m(point.horizontal_dilution))
        for point in gpx.walk(only_points=True)
        if point.time and point.type_of_gpx_fix != "none" and nmea.on_earth(point.latitude, point.longitude)
    ], "utc"


def _read_csv(path: Path) -> _Read:
    table = read_table(path, {*LATITUDE, *LONGITUDE, *TIME})
    latitude, longitude, time = table.column(LATITUDE), table.column(LONGITUDE), table.column(TIME)
    if latitude is None or longitude is None or time is None:
        raise EdgecountError(
            f"{path} is not NMEA or GPX, nor a UTF-8 table with the columns time, latitude and longitude. "
            f"It has: {listed(table.header)}."
        )
    error, quality, hdop = table.column(ERROR), table.column(QUALITY), table.column(("hdop",))
    sides = table.column(("ns",)), table.column(("ew",))
    kept, places = [], []
    for row in table.rows:
        if len(row.cells[time]) == 0 or (row is table.rows[-1] and _cut_short(table)):
            continue
        north, east = _degrees(table, row, latitude, sides[0]), _degrees(table, row, longitude, sides[1])
        kind = None if quality is None else _quality(table, row, quality)
        if north is None or east is None or (north, east) == (0, 0) or kind not in (None, *nmea.QUALITY_ERROR_M):
            continue
        if not nmea.on_earth(north, east):
            raise table.error(row, f"{north:g}, {east:g} is no latitude and longitude. Give them in degrees")
        dilution = None if hdop is None else table.number(row, hdop)
        usual_m = nmea.usual_error_m(nmea.QUALITY_ERROR_M[kind], dilution) if kind else _poor_error_m(dilution)
        stated_m = None if error is None else table.length_m(row, error)
        kept.append(row)
        places.append((north, east, stated_m if stated_m and stated_m > 0 else usual_m))
    seconds, clock = _times(replace(table, rows=kept), time)
    return [(at_s, *place) for at_s, place in zip(seconds, places, strict=True)], clock


def _cut_short(table: Table) -> bool:
    """A logger that loses power stops in the middle of a line."""
    return len(table.rows) > 1 and any(
        before and not last for before, last in zip(table.rows[-2].cells, table.rows[-1].cells, strict=True)
    )


def _degrees(table: Table, row: Row, column: int, side_column: int | None) -> float | None:
    text = row.cells[column].upper() + ("" if side_column is None else row.cells[side_column].upper())
    if row.cells[column].lower() in values.MISSING:
        return None
    text, south_or_west = text.strip("NSEW° "), text[0] in "SW" or text[-1] in "SW"
    try:
        degrees = values.number(text, "," if "," in text else ".")
    except ValueError:
        raise table.error(row, f"'{row.cells[column][:40]}' is not in decimal degrees, as in -33.5012345") from None
    return -abs(degrees) if south_or_west else degrees


def _quality(table: Table, row: Row, column: int) -> int | None:
    """As GGA numbers it. Numbers under other titles follow other scales."""
    text = re.sub(r"[\W_]", "", folded(row.cells[column]))
    return int(text) if text.isdecimal() and "quality" in table.header[column].lower() else QUALITY_WORDS.get(text)


def _times(table: Table, column: int) -> tuple[list[float], Clock]:
    texts, day = [row.cells[column] for row in table.rows], table.column(DATE)
    if all(re.fullmatch(r"-?[\d.,]+(e\+?\d+)?", text, re.IGNORECASE) for text in texts):
        seconds = [table.number(row, column, table.mark or ".") or 0.0 for row in table.rows]
        if not seconds or max(seconds) < 1e8:
            per_s = 1000 if re.search(r"(?<![a-z])ms\b", table.header[column].lower()) else 1
            return [value / per_s for value in seconds], "from the start"
        per_s = 1000 ** round(math.log(max(seconds) / 2e9, 1000))  # Unix time in s, ms, us or ns
        return [value / per_s for value in seconds], "utc"
    of_day = all(re.match(r"\d{1,2}:\d\d", text) and not re.search(r"\d{4}[-/]|[-/]\d{4}", text) for text in texts)
    if of_day:
        texts = [
            f"{'1970-01-01' if day is None else row.cells[day]} {text}"
            for row, text in zip(table.rows, texts, strict=True)
        ]
    moments = table.moments(texts)
    seconds = list(map(_seconds, moments))
    if len(set(seconds)) < 0.75 * len(seconds) and len({tuple(row.cells) for row in table.rows}) > len(set(seconds)):
        seconds = _spread(table, seconds)
    zoned = all(moment.tzinfo for moment in moments) or "utc" in f"{table.header[column]} {table.units[column]}".lower()
    if of_day and day is None:
        if not zoned:
            raise EdgecountError(f"{table.path} has times with no date or zone. Add a date column, or call them UTC.")
        return np.unwrap(seconds, period=nmea.DAY_S).tolist(), "time of day"
    return seconds, "utc" if zoned else "unzoned"


def _spread(table: Table, seconds: list[float]) -> list[float]:
    """Several fixes a second, stamped in whole seconds, are evenly spaced within each."""
    stamps, first, which, counts = np.unique(seconds, return_index=True, return_inverse=True, return_counts=True)
    if len(stamps) < 2 or np.diff(stamps).min() > 1:
        raise EdgecountError(
            f"{table.path} has lost the seconds of its times, as spreadsheets do. Give the logger's own file."
        )
    return list(seconds + (np.arange(len(seconds)) - first[which]) / counts[which] % 1 * np.diff(stamps).min())
