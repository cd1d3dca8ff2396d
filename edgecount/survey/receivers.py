"""A live receiver, on a serial port or behind gpsd."""

import itertools
import json
import math
import queue
import socket
import threading
import time
from collections import deque
from typing import Any, Protocol

import serial

from edgecount.errors import EdgecountError
from edgecount.survey import nmea, values
from edgecount.types import Alarm, Fix

BAUD_RATES = (115200, 9600, 38400, 4800, 57600, 19200, 230400, 460800)
TRY_BAUD_S = 2.2
"""Long enough for two reports of a receiver that makes one a second."""
POLL_S = 0.2
RETRY_S = 1.0
LOST_AFTER_S = 5.0
SILENT_S = 15.0
"""After this long with no word, a connection is taken for dead."""
CLOCK_JUMP_S = 2.0
MAX_LINE_BYTES = 1 << 16
GPSD_QUALITY = {0: 1, 1: 1, 2: 2, 3: 4, 4: 5, 6: 1, 8: 8, 9: 3}
"""GGA's quality, by gpsd's status."""


class Link(Protocol):
    name: str

    def open(self) -> None: ...

    def read(self) -> list[nmea.Reading]:
        """Waits for about `POLL_S` at most. Raises OSError if the receiver has gone."""
        ...

    def close(self) -> None: ...


class _Lines:
    def __init__(self) -> None:
        self._rest = b""

    def whole(self, data: bytes) -> bytes:
        lines, _, rest = (self._rest + data).rpartition(b"\n")
        self._rest = rest[-MAX_LINE_BYTES:]
        return lines


class SerialLink:
    def __init__(self, device: str, baud: int | None) -> None:
        """With no `baud`, the usual rates are tried in turn until sentences come."""
        self.name, self._rates = device, itertools.cycle([baud] if baud else BAUD_RATES)
        self._port = serial.Serial(baudrate=next(self._rates), timeout=POLL_S)
        self._port.port = device
        self._lines, self._sentences, self._heard_s = _Lines(), nmea.Sentences(), 0.0

    def open(self) -> None:
        self._port.open()
        self._heard_s = time.monotonic()

    def read(self) -> list[nmea.Reading]:
        lines = self._lines.whole(self._port.read(self._port.in_waiting or 1))
        now_s = time.monotonic()
        if nmea.SENTENCE.search(lines):
            self._heard_s = now_s + LOST_AFTER_S  # a rate that works is not given up lightly
        elif now_s - self._heard_s > TRY_BAUD_S:
            self._port.baudrate, self._heard_s = next(self._rates), now_s
            return self._sentences.flush()
        return self._sentences.feed(lines, now_s)

    def close(self) -> None:
        self._port.close()


class GpsdLink:
    def __init__(self, host: str, port: int) -> None:
        self.name, self._address = f"gpsd at {host}:{port}", (host, port)
        self._socket: socket.socket | None = None
        self._lines, self._heard_s = _Lines(), 0.0
        self._device: str | None = None
        self._stated: tuple[float, float] = (-math.inf, 0.0)

    def open(self) -> None:
        self._socket = socket.create_connection(self._address, timeout=3)
        self._socket.sendall(b'?WATCH={"enable":true,"json":true};\n')
        self._socket.settimeout(POLL_S)
        self._lines, self._heard_s, self._device = _Lines(), time.monotonic(), None

    def read(self) -> list[nmea.Reading]:
        assert self._socket
        try:
            data = self._socket.recv(MAX_LINE_BYTES)
        except TimeoutError:
            if time.monotonic() - self._heard_s > SILENT_S:
                raise
            return []
        if not data:
            raise ConnectionResetError
        self._heard_s, readings = time.monotonic(), []
        for line in self._lines.whole(data).splitlines():
            try:
                readings += self._reading(json.loads(line))
            except (ValueError, KeyError, TypeError, AttributeError):  # a report that lacks a time or a place
                continue
        return readings

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _reading(self, report: dict[str, Any]) -> list[nmea.Reading]:
        if report["class"] == "DEVICE" and not report.get("activated"):  # it may come back under another name
            self._device = None
        if self._device not in (None, report.get("device")):  # a second receiver has another antenna
            return []
        if report["class"] == "GST":
            self._stated = self._heard_s, math.hypot(report["lat"], report["lon"])
        quality = GPSD_QUALITY.get(report.get("status", 1))
        if report["class"] != "TPV" or report["mode"] < 2 or not quality:
            return []
        when, place = values.moment(report["time"]), (report["lat"], report["lon"])
        self._device = report.get("device")
        # gpsd's own `eph` is worked out from the HDOP when the receiver gives none, and is then metres even for RTK.
        stated_m = self._stated[1] if self._heard_s - self._stated[0] < CLOCK_JUMP_S else None
        usual_m = nmea.QUALITY_ERROR_M[quality]
        clock_s = when.timestamp() % nmea.DAY_S
        return [nmea.Reading(clock_s, self._heard_s, None, place, usual_m, stated_m)] if nmea.on_earth(*place) else []


class Receiver:
    """Reads on a thread of its own, and connects again whenever the receiver goes away."""

    def __init__(self, link: Link, alarm: Alarm) -> None:
        self.description: dict[str, Any] = {"gps": link.name}
        self._link, self._alarm, self._stop = link, alarm, threading.Event()
        self._fixes: queue.SimpleQueue[Fix] = queue.SimpleQueue()
        self._delays_s: deque[float] = deque(maxlen=50)
        self._fixed_s, self._clock_s, self._lost = time.monotonic(), math.nan, False
        try:
            link.open()
        except (OSError, ValueError) as error:
            link.close()
            reason = getattr(error.__context__ or error, "strerror", None) or "it does not answer as one"
            raise EdgecountError(
                f"Cannot read a GPS from {link.name}: {reason}. "
                "Check that it is plugged in or running, and for a serial port that you are in the dialout group."
            ) from None
        self._thread = threading.Thread(target=self._listen, name="edgecount-gps", daemon=True)
        self._thread.start()

    def take(self, zero_s: float) -> list[Fix]:
        fixes = [self._fixes.get() for _ in range(self._fixes.qsize())]
        return [fix._replace(time_s=fix.time_s - zero_s) for fix in fixes]

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _listen(self) -> None:
        connected = True
        while not self._stop.is_set():
            try:
                if not connected:
                    self._link.open()
                    connected = True
                for reading in self._link.read():
                    self._keep(reading)
            except (OSError, ValueError):
                self._link.close()
                connected = False
                self._lose(f"Lost {self._link.name}. Objects have no position until it is back.")
                self._stop.wait(RETRY_S)
            if time.monotonic() - self._fixed_s > LOST_AFTER_S:
                self._lose(f"No GPS fix from {self._link.name}. Objects have no position until there is one.")
        self._link.close()

    def _lose(self, message: str) -> None:
        if not self._lost:
            self._lost = True
            self._alarm("gps", message)

    def _keep(self, reading: nmea.Reading) -> None:
        if not reading.place or reading.clock_s == self._clock_s:
            return
        # The receiver's clock spaces the fixes, and the quickest recent one ties that clock to ours.
        delay_s = reading.arrival_s - reading.clock_s
        if self._delays_s and delay_s - min(self._delays_s) > CLOCK_JUMP_S:
            self._delays_s.clear()
        self._delays_s.append(delay_s)
        self._fixes.put(Fix(reading.clock_s + min(self._delays_s), *reading.place, reading.error_m))
        self._fixed_s, self._clock_s = time.monotonic(), reading.clock_s
        if self._lost:
            self._lost = False
            self._alarm("gps", "The GPS has a fix again.")
