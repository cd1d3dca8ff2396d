"""USB and built-in cameras, through OpenCV."""

import itertools
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.video.reformatter import VideoReformatter

from edgecount.detection.processing import resize
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions
from edgecount.sources import v4l2
from edgecount.sources.live import STALL_S, LiveClock
from edgecount.sources.video import blank_container, to_picture
from edgecount.types import Coded, Frame, Image, Laps, Size

WANTED_SIZE = Size(1280, 720)
WANTED_FPS = 30
FIRST_PICTURE_TRIES = 10
"""Many cameras start with a few broken JPEGs."""
MAX_STAMP_AGE_S = 60
"""A driver's timestamp that is further off is not on the monotonic clock."""


def lasting_name(camera: int | str) -> int | str:
    """A camera that is plugged in again may get another number, but keeps udev's link for its socket."""
    if isinstance(camera, str) or sys.platform != "linux":
        return camera
    links = sorted(Path("/dev/v4l/by-path").glob("*"))
    return next((str(link) for link in links if link.resolve().name == f"video{camera}"), camera)


class CameraSource:
    """One connection to a camera. Its frames' times are on the monotonic clock."""

    live = True
    frame_count: int | None = None
    pace = None

    def __init__(self, camera: int | str, name: str, options: RunOptions) -> None:
        """`camera` is its number or its device."""
        self.name = name
        self.problems: list[str] = []
        path = f"/dev/video{camera}" if isinstance(camera, int) else camera
        mode = v4l2.Mode("MJPG", Size(*options.size or WANTED_SIZE), options.fps or WANTED_FPS)
        with ExitStack() as stack:
            if sys.platform == "linux":
                device = stack.enter_context(closing(_open_device(path, name)))
                mode = v4l2.choose_mode(device.modes(mode.size, mode.fps) or [mode], mode.size, mode.fps)
                _expose(device, name, options)
            with _quietly():
                os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(round(STALL_S)))
                self._capture = (
                    cv2.VideoCapture(path, cv2.CAP_V4L2) if sys.platform == "linux" else cv2.VideoCapture(camera)
                )
                stack.callback(self._capture.release)
                self._start(mode)
            self._resources = stack.pop_all()

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        small, clock, scalers = (
            self.size.fit(longest_side),
            LiveClock(self.fps),
            (VideoReformatter(), VideoReformatter()),
        )
        halvings = 0 if full else min(max(int(math.log2(self.size.width / small.width)), 0), 3)
        decoder, good_s = _jpeg_decoder(halvings), time.monotonic()
        for number in itertools.count(1):
            asked_s = time.monotonic()
            with _quietly():
                grabbed = self._capture.grab()
            arrival_s, stamp_s = time.monotonic(), self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if not grabbed or arrival_s - good_s > STALL_S:
                self.problems.append(f"No picture comes from {self.name}. Check its cable and power.")
                return
            time_s = stamp_s if 0 <= arrival_s - stamp_s < MAX_STAMP_AGE_S else arrival_s
            if clock.is_stale(time_s, arrival_s, arrival_s - asked_s):
                continue
            laps, (works, image) = Laps(), self._capture.retrieve()
            if works and not self.coded:
                laps.end("decode")
                scaled, whole, coded = resize(image, small), image.copy() if full else None, None
            elif works and (decoded := _decode(decoder, packet := _packet(image))):
                laps.end("decode")
                scaled, coded = to_picture(scalers[0], decoded, small), Coded(self._template, [packet], 0)
                whole = to_picture(scalers[1], decoded, self.size) if full else None
            else:  # a garbled JPEG is a dropped frame
                continue
            laps.end("preprocess")
            good_s = arrival_s
            yield Frame(number, time_s, arrival_s, self.size, scaled, whole, coded, laps.spent_s)

    def close(self) -> None:
        with _quietly():
            self._resources.close()

    def _start(self, mode: v4l2.Mode) -> None:
        capture = self._capture
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*mode.format))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, mode.size.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, mode.size.height)
        capture.set(cv2.CAP_PROP_FPS, mode.fps)
        taken = (int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
        # Left as JPEG, a frame is decoded straight to a smaller size, and recorded at no cost.
        self.coded = (
            sys.platform == "linux" and taken in (b"MJPG", b"JPEG") and capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        )
        self.fps = max(capture.get(cv2.CAP_PROP_FPS), 0.0) or mode.fps
        for _ in range(FIRST_PICTURE_TRIES):
            works, image = capture.read()
            if not works:
                break
            if not self.coded:
                self.size = Size.of(image)
                return
            if first := _decode(_jpeg_decoder(0), _packet(image)):
                self.size = Size(first.width, first.height)
                self._template = blank_container().add_stream("mjpeg", Fraction(self.fps).limit_denominator(1001))
                codec = self._template.codec_context
                codec.width, codec.height, codec.pix_fmt = first.width, first.height, first.format.name
                return
        raise EdgecountError(
            f"No picture comes from {self.name}. Close other programs that use it, or try another --camera number."
        )


def _open_device(path: str, name: str) -> v4l2.Device:
    try:
        return v4l2.Device(path)
    except PermissionError:
        fix = "Run `sudo usermod -aG video $USER`, then log in again."
        raise EdgecountError(f"No permission to use {name}. {fix}") from None
    except OSError as error:
        others = ", ".join(sorted(other.name.removeprefix("video") for other in Path("/dev").glob("video[0-9]*")))
        fix = (
            f"Try --camera with one of: {others}."
            if others
            else "Plug one in, or try `edgecount demo`, which needs none."
        )
        raise EdgecountError(f"There is no {name} ({path}: {error.strerror}). {fix}") from None


def _expose(device: v4l2.Device, name: str, options: RunOptions) -> None:
    # Left alone, a webcam halves its rate to expose for longer, and brightens a dark canopy until the lint burns out.
    device.set(v4l2.EXPOSURE_MAY_SLOW, 0)
    device.set(v4l2.BACKLIGHT_COMPENSATION, 0)
    for option, value, unit, control, manual in (
        (
            "exposure",
            options.exposure,
            v4l2.EXPOSURE_UNIT_MS,
            v4l2.EXPOSURE_TIME,
            (v4l2.EXPOSURE_MODE, v4l2.MANUAL_EXPOSURE),
        ),
        ("gain", options.gain, 1, v4l2.GAIN, (v4l2.AUTO_GAIN, 0)),
    ):
        if value is None:
            continue
        limits = device.limits(control)
        if limits and not limits[0] <= round(value / unit) <= limits[1]:
            raise EdgecountError(f"--{option} runs from {limits[0] * unit:g} to {limits[1] * unit:g} on {name}.")
        device.set(*manual)
        if not device.set(control, round(value / unit)):
            raise EdgecountError(f"The {option} of {name} cannot be set. Leave out --{option}.")


@contextmanager
def _quietly() -> Iterator[None]:
    logging: Any = getattr(cv2.utils, "logging", cv2)  # OpenCV 4.11, the last for NumPy 1, has it at the top
    level = logging.setLogLevel(0)
    try:
        yield
    finally:
        logging.setLogLevel(level)


def _jpeg_decoder(halvings: int) -> av.VideoCodecContext:
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"lowres": str(halvings), "threads": "1"}
    return decoder


def _packet(jpeg: Image) -> "av.Packet[Any]":
    packet: av.Packet[Any] = av.Packet(jpeg.size)
    packet.update(jpeg.tobytes())
    packet.pts, packet.time_base, packet.is_keyframe = 0, Fraction(1, 1000), True
    return packet


def _decode(decoder: av.VideoCodecContext, packet: "av.Packet[Any]") -> av.VideoFrame | None:
    try:
        return next(iter(decoder.decode(packet)), None)
    except av.FFmpegError:
        return None
