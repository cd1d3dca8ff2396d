"""What OpenCV does not offer of a V4L2 camera: its list of modes, and its controls. See linux/videodev2.h."""

import fcntl
import itertools
import math
import os
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from edgecount.types import Size

FORMATS = ("MJPG", "JPEG", "YUYV", "UYVY", "NV12", "YU12", "BGR3", "RGB3")
"""The colour formats that OpenCV reads, best first: MJPEG leaves room on the USB bus, and is recorded as it comes."""
RATE_SLACK = 0.95
"""29.97 is 30."""

EXPOSURE_MODE, EXPOSURE_TIME, EXPOSURE_MAY_SLOW = 0x9A0901, 0x9A0902, 0x9A0903
AUTO_GAIN, GAIN, BACKLIGHT_COMPENSATION = 0x980912, 0x980913, 0x98091C
MANUAL_EXPOSURE = 1
EXPOSURE_UNIT_MS = 0.1

_CAPTURE = _DISCRETE = 1
# Each request's number, and its struct.
_ENUM_FMT = 2, struct.Struct("3I32x4s16x")
_G_CTRL, _S_CTRL = (27, struct.Struct("Ii")), (28, struct.Struct("Ii"))
_QUERYCTRL = 36, struct.Struct("2I32x4iI8x")
_ENUM_FRAMESIZES = 74, struct.Struct("I4s7I8x")
_ENUM_FRAMEINTERVALS = 75, struct.Struct("I4s9I8x")


class Mode(NamedTuple):
    format: str
    size: Size
    fps: float


def choose_mode(modes: Sequence[Mode], size: Size, fps: float) -> Mode:
    """The rate comes first, since a slow camera misses crop. Then the nearest size, rather larger than smaller."""

    def cost(mode: Mode) -> tuple[float, ...]:
        scale = math.log(mode.size.width / size.width)
        shape = math.log(mode.size.height / size.height) - scale
        too_slow = max(0, RATE_SLACK * fps - mode.fps)
        return too_slow, max(scale, -2 * scale) + abs(shape), abs(mode.fps - fps), FORMATS.index(mode.format)

    return min(modes, key=cost)


class Device:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._before: dict[int, int] = {}

    def modes(self, size: Size, fps: float) -> list[Mode]:
        """Where the camera takes any size or rate in a range, the nearest to those given."""
        modes = []
        for *_, code in self._list(_ENUM_FMT, _CAPTURE, 0, b""):
            if code.decode("latin-1") not in FORMATS:
                continue
            for _, _, kind, *sides in self._list(_ENUM_FRAMESIZES, code, *[0] * 7):
                width, height = sides[:2]
                if kind != _DISCRETE:
                    width, height = min(max(size.width, sides[0]), sides[1]), min(max(size.height, sides[3]), sides[4])
                rates = []
                for _, _, _, _, kind, *parts in self._list(_ENUM_FRAMEINTERVALS, code, width, height, *[0] * 7):
                    fastest, slowest = parts[1] / max(parts[0], 1), parts[3] / max(parts[2], 1)
                    rates.append(fastest if kind == _DISCRETE else min(max(fps, slowest), fastest))
                modes += [Mode(code.decode(), Size(width, height), rate) for rate in rates or [fps]]
        return modes

    def limits(self, control: int) -> tuple[int, int] | None:
        """None if the camera has no such control."""
        found = self._ask(_QUERYCTRL, control, *[0] * 6)
        return found and (found[2], found[3])

    def set(self, control: int, value: int) -> bool:
        before = self._ask(_G_CTRL, control, 0)
        if before is None or self._ask(_S_CTRL, control, value) is None:
            return False
        self._before.setdefault(control, before[1])
        return True

    def close(self) -> None:
        """A camera keeps its controls, so they are put back as they were."""
        for control, value in reversed(self._before.items()):
            self._ask(_S_CTRL, control, value)
        os.close(self._file)

    def _list(self, request: tuple[int, struct.Struct], *fields: Any) -> Iterator[tuple[Any, ...]]:
        for index in itertools.count():
            if (entry := self._ask(request, index, *fields)) is None:
                return
            yield entry

    def _ask(self, request: tuple[int, struct.Struct], *fields: Any) -> tuple[Any, ...] | None:
        number, layout = request
        read_and_write = 3 << 30 | layout.size << 16 | ord("V") << 8 | number
        try:
            return layout.unpack(fcntl.ioctl(self._file, read_and_write, layout.pack(*fields)))
        except OSError:
            return None
