"""`run --gps`: which kind of source a name stands for, and laying a log's times on the recording's."""

import math
import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from edgecount.errors import EdgecountError
from edgecount.options import RunOptions
from edgecount.survey.logs import Log, read_log
from edgecount.survey.nmea import DAY_S
from edgecount.survey.receivers import GpsdLink, Link, Receiver, SerialLink
from edgecount.survey.start import parse_start, recorded_start
from edgecount.types import Alarm, Fix, Positions

GPSD_PORT = 2947
MARGIN_S = 30.0
"""Fixes are kept this far past each end of a recording, for its heading there and for `report --time-shift`."""
UNKNOWN_DURATION_S = 4 * 3600.0
UNCOVERED_S = 2.0


def open_gps(
    options: RunOptions,
    recordings: list[Path],
    duration_s: float | None,
    camera: bool,
    alarm: Alarm,
) -> Positions:
    name = str(options.gps)
    if link := _link(name):
        if not (camera or options.realtime):
            raise EdgecountError(f"{link.name} says where the vehicle is now. For a recording, give --gps its log.")
        return Receiver(link, alarm)
    if "://" in name:  # not echoed, since a URL may hold a password
        raise EdgecountError("--gps takes a log file, a serial port, gpsd or gpsd://HOST:PORT, and no other URL.")
    if not Path(name).is_file():
        raise EdgecountError(f"There is no GPS log {name}. Give --gps an NMEA, GPX or CSV file, a serial port or gpsd.")
    if camera:
        raise EdgecountError(f"{name} is a log, and a camera needs a live receiver. Give --gps a serial port or gpsd.")
    start = parse_start(options.start) if options.start else recorded_start(recordings, options.topic)
    return _Logged(Path(name), start, bool(options.start), duration_s, alarm)


def _link(name: str) -> Link | None:
    if Path(name).is_file():
        return None
    if gpsd := re.fullmatch(r"gpsd(?::(?://)?(\[[\da-f:]+\]|[\w.-]+)?(?::(\d{1,5}))?/?)?", name, re.IGNORECASE):
        host, port = gpsd[1] or "localhost", gpsd[2] or GPSD_PORT
        host, port = ("localhost", host) if host.isdecimal() else (host, port)
        if not 0 < int(port) < 1 << 16:
            raise EdgecountError(f"{port} is no port. gpsd usually listens on {GPSD_PORT}.")
        return GpsdLink(host.strip("[]"), int(port))
    port_and_rate = re.fullmatch(r"(.+?)(?:[:@](\d{4,7}))?", name)
    if port_and_rate and (re.match(r"/dev/|COM\d+$", port_and_rate[1]) or Path(port_and_rate[1]).is_char_device()):
        return SerialLink(port_and_rate[1], int(port_and_rate[2]) if port_and_rate[2] else None)
    return None


class _Logged:
    def __init__(self, path: Path, start: datetime | None, given: bool, duration_s: float | None, alarm: Alarm) -> None:
        log, length_s = read_log(path), duration_s or UNKNOWN_DURATION_S
        self.description: dict[str, Any] = {"gps": str(path)}
        if start is None and log.clock != "from the start":
            raise EdgecountError(
                f"The recording does not say when it began, and {path} covers {_span(log, *log.fixes[[0, -1], 0])}. "
                "Give --start, as in 2026-10-03T14:05:00Z."
            )
        zeros_s = _zeros_s(log, start)
        fitting = [zero_s for zero_s in zeros_s if _overlaps(log, zero_s, length_s)]
        if not fitting:
            raise EdgecountError(
                f"{path} has no fix during the recording. The log covers {_span(log, *log.fixes[[0, -1], 0])}, "
                f"and the recording {_span(log, zeros_s[0], duration_s and zeros_s[0] + duration_s)}.\n"
                "Check that they belong together, and give --start with its time zone."
            )
        if len(fitting) > 1:
            raise EdgecountError(
                f"The times could be local or UTC, and {path} fits both. "
                "Give --start, and the log's times, a zone, as in 2026-10-03T14:05:00-05:00."
            )
        if start:
            if not start.tzinfo:
                start = datetime.fromtimestamp(fitting[0], timezone.utc) if log.clock == "utc" else start.astimezone()
            self.description["began"] = start.astimezone(timezone.utc).isoformat()
            self.description["began_from"] = "--start" if given or log.clock == "from the start" else "file"
        fixes = log.fixes - (fitting[0], 0, 0, 0)
        fixes = fixes[(fixes[:, 0] >= -MARGIN_S) & (fixes[:, 0] <= (duration_s or DAY_S) + MARGIN_S)]
        self._fixes = [Fix._make((*row[:3], None if math.isnan(row[3]) else row[3])) for row in fixes.tolist()]
        first_s, last_s = max(0, fixes[0, 0]), min(length_s, fixes[-1, 0])
        if first_s > UNCOVERED_S or (duration_s and last_s < duration_s - UNCOVERED_S):
            alarm("gps", f"{path} covers only {first_s:.0f} s to {last_s:.0f} s of the recording.")

    def take(self, zero_s: float) -> list[Fix]:
        fixes, self._fixes = self._fixes, []
        return fixes

    def close(self) -> None:
        pass


def _zeros_s(log: Log, start: datetime | None) -> list[float]:
    """Where the recording's time 0 may lie on the log's clock: in two places, if only one of them has a zone."""
    if start is None or log.clock == "from the start":
        return [0.0]
    on_its_face_s = start.replace(tzinfo=timezone.utc).timestamp()
    if log.clock == "unzoned" and not start.tzinfo:
        return [on_its_face_s]
    zeros_s = [start.timestamp()] + ([on_its_face_s] if log.clock == "unzoned" or not start.tzinfo else [])
    if log.clock == "time of day":
        middle_s = log.fixes[[0, -1], 0].mean()
        zeros_s = [zero_s - DAY_S * round((zero_s - middle_s) / DAY_S) for zero_s in zeros_s]
    return list(dict.fromkeys(zeros_s))


def _overlaps(log: Log, zero_s: float, length_s: float) -> bool:
    times_s = log.fixes[:, 0] - zero_s
    return bool(np.any((times_s >= 0) & (times_s <= length_s)))


def _span(log: Log, first_s: float, last_s: float | None) -> str:
    def shown(time_s: float) -> str:
        if log.clock == "from the start" or not -DAY_S < time_s < 1e11:
            return f"{time_s:.0f} s"
        when = datetime.fromtimestamp(time_s, timezone.utc)
        return f"{when:%H:%M:%S}" if log.clock == "time of day" else f"{when:%Y-%m-%d %H:%M:%S}"

    zone = " UTC" if log.clock in ("utc", "time of day") else ""
    return (f"starts at {shown(first_s)}" if last_s is None else f"{shown(first_s)} to {shown(last_s)}") + zone
