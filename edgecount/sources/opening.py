"""Which kind of source a name stands for."""

import math
import os
import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from edgecount.engine.machine import read_text
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions
from edgecount.sources import gstreamer
from edgecount.sources.camera import CameraSource, lasting_name
from edgecount.sources.joined import JoinedSource
from edgecount.sources.kept import KeptSource, find_recording
from edgecount.sources.listing import BAG_SUFFIXES, PHOTO_SUFFIXES, VIDEO_SUFFIXES, find_bag, visible_files
from edgecount.sources.live import Reconnecting
from edgecount.sources.source import Source
from edgecount.sources.stream import RtspSource
from edgecount.sources.video import VideoSource
from edgecount.types import Alarm

Named = str | Path | int | Sequence[str | Path]


def open_source(
    source: Named,
    options: RunOptions = RunOptions(),
    alarm: Alarm = lambda kind, message: None,
    ended: threading.Event | None = None,
) -> Source:
    """A camera's number or device, `csi:N`, an RTSP URL, `gst:PIPELINE`, or a recording, which may be in parts.

    A camera or stream tells `alarm` when it goes and comes back, and is waited for until `ended` is set.
    """
    parts = [source] if isinstance(source, str | Path | int) else source
    connect = _connector(parts[0], options) if len(parts) == 1 else None
    if connect is None:
        _refuse(options, "a camera", "size", "exposure", "gain")
        if len(parts) == 1:
            return _open_recording(str(parts[0]), options)
        return JoinedSource(list(map(str, parts)), lambda part: _open_recording(part, options))
    _refuse(options, "recordings, not a camera", "hardware_decode", "topic")
    first = connect()
    give_up_s = math.inf if options.give_up is None else options.give_up
    return Reconnecting(first, connect, give_up_s, alarm, ended or threading.Event()) if first.live else first


def recordings(source: Named | None) -> list[Path]:
    """The files and folders that it names."""
    parts = [source] if isinstance(source, str | Path | int | None) else source
    named = [str(part) for part in parts if isinstance(part, str | Path)]
    return [Path(name) for name in named if os.path.isfile(name) or os.path.isdir(name)]  # noqa: PTH112, PTH113


def _connector(source: str | Path | int, options: RunOptions) -> Callable[[], Source] | None:
    """The way to open a camera or stream. None for a recording."""
    text = str(source)
    if recordings(source):
        return None
    if re.match(r"\s*(rtsps?://|gst:)", text, re.IGNORECASE):
        _refuse(options, "a USB or CSI camera, not a stream", "size", "fps", "exposure", "gain")
        return partial(gstreamer.open_pipeline, text[4:]) if text.startswith("gst:") else partial(RtspSource, text)
    if sensor := re.fullmatch(r"csi:(\d+)", text):
        return partial(gstreamer.open_csi, int(sensor[1]), options)
    if number := re.fullmatch(r"/dev/video(\d+)", text):
        source = int(number[1])
    if isinstance(source, int):
        if source in (sensors := csi_cameras()):
            return partial(gstreamer.open_csi, sensors.index(source), options)
        return partial(CameraSource, lasting_name(source), f"camera {source}", options)
    return partial(CameraSource, text, f"camera {text}", options) if text.startswith("/dev/v4l/") else None


def _refuse(options: RunOptions, meant_for: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None and getattr(options, name) is not False:
            raise EdgecountError(f"--{name.replace('_', '-')} is for {meant_for}. Leave it out.")


def _open_recording(source: str | Path, options: RunOptions) -> Source:
    path = Path(source)
    if bag := find_bag(path):
        from edgecount.sources.bag import BagSource

        return BagSource(bag, options.topic, realtime=options.realtime)
    if options.topic:
        raise EdgecountError("--topic is for a ROS bag.")
    if path.is_dir():
        if kept := find_recording(path):
            return KeptSource(kept, realtime=options.realtime)
        if (path / "run.db").exists():
            raise EdgecountError(f"{path} is a run that kept no recording. For its results: edgecount report {path}")
        files = sorted(visible_files(path))
        videos = [file for file in files if file.suffix.lower() in (*VIDEO_SUFFIXES, *BAG_SUFFIXES)]
        if videos and sum(file.suffix.lower() in PHOTO_SUFFIXES for file in files) <= 2 * len(videos):  # thumbnails
            raise EdgecountError(
                f"{path} holds recordings, such as {videos[0].name}. Name one, or all the parts of one row."
            )
        from edgecount.sources.recorded import open_folder

        return open_folder(path, options.fps, realtime=options.realtime)
    if options.hardware_decode:
        return gstreamer.decode_on_jetson(source, realtime=options.realtime)
    return VideoSource(source, realtime=options.realtime, fps=options.fps, threads=options.threads)


def camera_names() -> dict[int, str]:
    """What the kernel calls each V4L2 device."""
    names = {index: read_text(f"sys/class/video4linux/video{index}/name") for index in range(64)}
    return {index: name for index, name in names.items() if name}


def csi_cameras() -> list[int]:
    """A Jetson's CSI sensors show as V4L2 devices too, but give raw Bayer there, which looks green."""
    return [index for index, name in camera_names().items() if name.startswith("vi-output")]
