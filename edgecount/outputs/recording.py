"""`--record`: the camera's stream, in Matroska files whose timestamps are the run's."""

import shutil
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edgecount.files import sync
from edgecount.outputs.video import MATROSKA_OPTIONS, VideoWriter
from edgecount.types import Alarm, Coded, Frame

PART_S = 300.0
SYNC_EVERY_S = 1.0
KEPT_FREE_BYTES = 3e9
"""For the record, which matters more. A day's takes 2 GB with its files."""
TICK = Fraction(1, 1000)
FRAMING_BYTES = 64
"""What Matroska adds to a frame, at most."""
HEADER_BYTES = 2048


class Recorder:
    """Compressed frames are copied, and others encoded. It deletes nothing: at its limit it stops, and says so."""

    def __init__(self, folder: Path, fps: float, limit_bytes: float, alarm: Alarm) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._fps, self._limit_bytes, self._alarm = folder, fps, limit_bytes, alarm
        parts = [path for path in folder.glob("*.mkv") if path.stem.isdecimal()]
        self._number = max((int(path.stem) for path in parts), default=0)
        self._used_bytes = sum(path.stat().st_size for path in parts)
        self._part: _Copy | VideoWriter | None = None
        self._begun_s = self._synced_s = -PART_S
        self._is_full = self._at_limit = False

    def write(self, frame: Frame) -> None:
        try:
            if abs(frame.time_s - self._synced_s) >= SYNC_EVERY_S and not self._at_limit:
                self._synced_s = frame.time_s
                self._look_after_the_disk()
            if frame.coded:
                self._copy(frame.coded, frame.time_s)
            elif frame.full_image is not None:
                if frame.time_s - self._begun_s >= PART_S:
                    self.close()
                if self._has_room(frame.full_image.size):  # no encoded frame is larger
                    self._part = self._part or VideoWriter(self._begin(frame.time_s), frame.size, self._fps, live=True)
                    assert isinstance(self._part, VideoWriter)
                    self._part.add(frame.full_image, frame.time_s)
        except (av.FFmpegError, OSError):
            with suppress(av.FFmpegError, OSError):
                self.close()
            raise

    def close(self) -> None:
        part, self._part = self._part, None
        if part:
            try:
                part.close()
            finally:
                self._used_bytes += self._path.stat().st_size if self._path.exists() else 0

    @property
    def _path(self) -> Path:
        return self._folder / f"{self._number:06d}.mkv"

    def _copy(self, coded: Coded, time_s: float) -> None:
        for packet in coded.packets:
            reconnected = isinstance(self._part, _Copy) and self._part.template is not coded.template
            if reconnected or (packet.is_keyframe and time_s - self._begun_s >= PART_S):
                self.close()
            if packet.pts is not None and (self._part or packet.is_keyframe) and self._has_room(packet.size):
                self._part = self._part or _Copy(self._begin(time_s), coded.template)
                assert isinstance(self._part, _Copy)
                self._part.add(packet, time_s - coded.stamp_s)

    def _begin(self, time_s: float) -> Path:
        self._number, self._begun_s = self._number + 1, time_s
        return self._path

    def _has_room(self, size: int) -> bool:
        written = HEADER_BYTES + (self._part.bytes + FRAMING_BYTES * self._part.frames if self._part else 0)
        if not self._at_limit and self._used_bytes + written + size > self._limit_bytes:
            self._at_limit = True
            self.close()
            limit = f"{self._limit_bytes / 1e9:g} GB"
            self._alarm("recording", f"The recording has reached {limit} and stops. --record-limit sets that.")
        return not (self._at_limit or self._is_full)

    def _look_after_the_disk(self) -> None:
        if self._part and self._path.exists():
            sync(self._path)
        was_full, disk = self._is_full, shutil.disk_usage(self._folder)
        self._is_full = disk.free < min(KEPT_FREE_BYTES, disk.total / 4) * (1.2 if was_full else 1)
        if self._is_full and not was_full:
            self.close()
            self._alarm("recording", "The disk is nearly full, so the recording stops until there is room.")


class _Copy:
    def __init__(self, path: Path, template: Any) -> None:
        self.template, self.bytes, self.frames, self._last_tick = template, 0, 0, -(1 << 31)
        self._container = av.open(str(path.absolute()), "w", options=MATROSKA_OPTIONS)
        self._stream = self._container.add_stream_from_template(template, opaque=True)

    def add(self, packet: "av.Packet[Any]", shift_s: float) -> None:
        assert packet.pts is not None
        shown, decoded = (
            round((stamp * float(packet.time_base) + shift_s) / TICK)
            for stamp in (packet.pts, packet.pts if packet.dts is None else packet.dts)
        )
        copy: av.Packet[Any] = av.Packet(bytes(packet))
        self._last_tick = max(decoded, self._last_tick + 1)
        copy.stream, copy.time_base, copy.is_keyframe = self._stream, TICK, packet.is_keyframe
        copy.pts, copy.dts = max(shown, self._last_tick, 0), self._last_tick
        self.bytes, self.frames = self.bytes + packet.size, self.frames + 1
        self._container.mux(copy)

    def close(self) -> None:
        self._container.close()
