"""NMEA 0183: from a receiver's sentences to one reading for each moment."""

import math
import re
from dataclasses import dataclass
from datetime import date, time
from typing import Any

from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

DAY_S = 86400
PLAIN_M, CORRECTED_M, RTK_FLOAT_M, RTK_M = 2.5, 0.8, 0.5, 0.02
"""The usual horizontal error of each kind of fix, at an HDOP of 1."""
QUALITY_ERROR_M = {1: PLAIN_M, 2: CORRECTED_M, 3: PLAIN_M, 4: RTK_M, 5: RTK_FLOAT_M, 8: None, 9: CORRECTED_M}
"""By GGA's quality. The others are no fix, dead reckoning, and a place that was typed in."""
MODE_ERROR_M = {"A": PLAIN_M, "D": CORRECTED_M, "P": PLAIN_M, "R": RTK_M, "F": RTK_FLOAT_M}
SENTENCE = re.compile(rb"\$[A-Z]{2}(?:GGA|RMC|GST|ZDA),[ -#%-)+-~]{0,200}\*[0-9A-Fa-f]{2}")
"""Found anywhere, since loggers put stamps and binary messages between sentences."""


@dataclass
class Reading:
    clock_s: float
    """The receiver's UTC, from midnight."""
    arrival_s: float = 0.0
    day: date | None = None
    place: tuple[float, float] | None = None
    """Latitude and longitude. None with no fix."""
    usual_error_m: float | None = None
    stated_error_m: float | None = None
    has_gga: bool = False

    @property
    def error_m(self) -> float | None:
        return self.stated_error_m or self.usual_error_m


def usual_error_m(error_m: float | None, hdop: float | None) -> float | None:
    return error_m and error_m * max(hdop or 1.0, 1.0)


def on_earth(latitude: Any, longitude: Any) -> bool:
    """Receivers with no fix give 0, 0."""
    numbers = isinstance(latitude, int | float) and isinstance(longitude, int | float)
    return numbers and abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude, longitude) != (0, 0)


class Sentences:
    """Gathers the sentences of one moment, which come in any order."""

    def __init__(self) -> None:
        self._open: Reading | None = None

    def feed(self, data: bytes, arrival_s: float = 0.0) -> list[Reading]:
        """The readings that these whole sentences complete."""
        done = []
        for found in SENTENCE.finditer(data):
            try:
                message = NMEAReader.parse(found[0])
            except (NMEAMessageError, NMEAParseError, NMEATypeError):  # noise on the line
                continue
            clock = getattr(message, "time", None)
            if not isinstance(clock, time):
                continue
            clock_s = clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6
            if self._open is None or self._open.clock_s != clock_s:
                done += self.flush()
                self._open = Reading(clock_s, arrival_s)
            _enter(message, self._open)
        return done

    def flush(self) -> list[Reading]:
        done, self._open = self._open, None
        return [done] if done else []


def _enter(message: Any, reading: Reading) -> None:
    def field(name: str) -> Any:
        value = getattr(message, name, "")
        return None if value == "" else value

    place = (field("lat"), field("lon")) if on_earth(field("lat"), field("lon")) else None
    if message.msgID == "GGA":
        reading.has_gga, reading.place = True, place if field("quality") in QUALITY_ERROR_M else None
        reading.usual_error_m = usual_error_m(QUALITY_ERROR_M.get(field("quality")), field("HDOP"))
    elif message.msgID == "RMC" and field("status") == "A":
        reading.day = field("date")
        if not reading.has_gga and field("posMode") not in ("E", "M", "N"):
            reading.place, reading.usual_error_m = place, MODE_ERROR_M.get(field("posMode"))
    elif message.msgID == "GST" and field("stdLat") and field("stdLong"):
        reading.stated_error_m = math.hypot(field("stdLat"), field("stdLong"))
    elif message.msgID == "ZDA":
        try:
            reading.day = date(field("year"), field("month"), field("day"))
        except (TypeError, ValueError):
            return
