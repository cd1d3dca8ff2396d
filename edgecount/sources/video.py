"""Video files, through PyAV."""

import io
import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from edgecount.errors import EdgecountError
from edgecount.sources.listing import PHOTO_SUFFIXES
from edgecount.sources.source import Pace
from edgecount.types import Coded, Frame, Image, Laps, Size

MAX_SOUND_OVERRUN_S = 0.5
"""A whole file's sound may outlast its picture by this much."""
RECORDED_AS_THEY_COME = ("h264", "hevc", "mjpeg")
MAX_HELD_PACKETS = 1000
ONE_THREAD_PIXELS = 2560 * 1440
"""One core may not keep up with a camera that has more."""
# A camera's tags are not always UTF-8. PyAV 19 always allows for that, but Python 3.10 gets no PyAV past 17.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


def open_container(source: Any, **settings: Any) -> av.container.InputContainer:
    container: av.container.InputContainer = av.open(source, "r", **settings, **ANY_TAGS)
    return container


def to_picture(reformatter: VideoReformatter, frame: av.VideoFrame, size: Size, quarter_turns: int = 0) -> Image:
    """Scaling and colour conversion are one pass over the decoder's planes."""
    width, height = size[::-1] if quarter_turns % 2 else size
    scaled = reformatter.reformat(frame, width, height, "bgr24", interpolation="AREA", threads=1)
    return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), quarter_turns))


def blank_container() -> av.container.OutputContainer:
    """To hold the description of a stream, which then outlives its connection."""
    return av.open(io.BytesIO(), "w", "matroska")


class DecodedSource:
    """The video stream of an open container."""

    def __init__(
        self,
        name: str,
        container: av.container.InputContainer,
        unreadable: EdgecountError,
        *,
        realtime: bool,
        prompt: bool = True,
    ) -> None:
        """A `prompt` decoder has no thread per frame, each of which would hold one back."""
        self.name, self.live, self._realtime, self._container = name, realtime, realtime, container
        self.problems: list[str] = []
        stream = self._container.streams.best("video")
        # FFmpeg will draw any text file as a terminal animation.
        if not isinstance(stream, av.VideoStream) or self._container.format.name == "tty" or not stream.codec_context:
            container.close()
            raise unreadable
        decoder = stream.codec_context
        decoder.thread_type = "SLICE" if prompt and decoder.width * decoder.height <= ONE_THREAD_PIXELS else "AUTO"
        self.fps = float(stream.average_rate or stream.guessed_rate or 30)
        self.frame_count: int | None = stream.frames or None
        self._packets: list[av.Packet[Any]] = []
        self._is_copied = decoder.name in RECORDED_AS_THEY_COME
        self._number = 0
        decoded = self._decode(stream)
        first = next(decoded, None)
        if first is None:
            container.close()
            raise unreadable
        self.decoded = itertools.chain([first], decoded)
        self.start_s = first.time or 0.0
        self.quarter_turns = round(first.rotation / 90) % 4
        self.size = Size(first.height, first.width) if self.quarter_turns % 2 else Size(first.width, first.height)
        self.coded = self._is_copied and not (self.quarter_turns or _lacks_timestamps(container))
        self._template = blank_container().add_stream_from_template(stream, opaque=True) if self.coded else None

    @cached_property
    def pace(self) -> Pace:
        return Pace(self.fps, realtime=self._realtime)

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        small, scaler, converter = self.size.fit(longest_side), VideoReformatter(), VideoReformatter()
        start_s, stamp_s = None, -1 / self.fps
        laps = Laps()
        for frame in self.decoded:
            laps.end("decode")
            self._number += 1
            if frame.time is None:  # a raw stream has no timestamps
                stamp_s += 1 / self.fps
            else:
                start_s = frame.time - stamp_s - 1 / self.fps if start_s is None else start_s
                stamp_s = frame.time - start_s
            if times_s := self._timed(stamp_s, laps):
                laps.skip()
                image = to_picture(scaler, frame, small, self.quarter_turns)
                whole = to_picture(converter, frame, self.size, self.quarter_turns) if full else None
                laps.end("preprocess")
                packets, self._packets = self._packets, []
                coded = Coded(self._template, packets, stamp_s + (start_s or 0)) if self._template else None
                yield Frame(self._number, *times_s, self.size, image, whole, coded, laps.spent_s)
            laps = Laps()

    def close(self) -> None:
        self._container.close()

    def _timed(self, stamp_s: float, laps: Laps) -> tuple[float, float] | None:
        """A frame's time and arrival, or None to drop it."""
        arrival_s = self.pace.wait(stamp_s)
        # A camera's frame has still to be decoded when it arrives.
        return None if arrival_s is None else (stamp_s, arrival_s - laps.spent_s["decode"])

    def _demux(self, stream: av.VideoStream) -> Iterator["av.Packet[Any]"]:
        return self._container.demux(stream)

    def _hold(self, packet: "av.Packet[Any]") -> None:
        """For the next frame to carry to the recorder."""
        if len(self._packets) >= MAX_HELD_PACKETS:
            self._packets = []
        if packet.size and self._is_copied:
            self._packets.append(packet)

    def _pass_over(self, packet: "av.Packet[Any]") -> None:
        self._hold(packet)
        self._number += 1

    def _decode(self, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        packets, last_s, damaged = 0, -math.inf, False
        try:
            for packet in self._demux(stream):
                packets += packet.size > 0
                if packet.pts is not None:
                    last_s = max(last_s, packet.pts * float(packet.time_base))
                self._hold(packet)
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    damaged = True
        except av.FFmpegError:
            damaged = True
        self._judge_ending(stream, packets, last_s, damaged)

    def _judge_ending(self, stream: av.VideoStream, packets: int, last_s: float, damaged: bool) -> None:
        # Matroska states its length but not its frames.
        stated_s = (self._container.duration or 0) / av.time_base if "matroska" in self._container.format.name else 0
        if 0 <= last_s < 0.95 * stated_s - MAX_SOUND_OVERRUN_S:
            self.problems.append(
                f"{self.name} is cut off after {last_s:.1f} of {stated_s:.1f} s. The count covers those."
            )
        elif packets < 0.98 * stream.frames:
            self.problems.append(
                f"{self.name} is cut off after {packets} of {stream.frames} frames. The count covers those."
            )
        elif damaged:
            self.problems.append(f"{self.name} is damaged. The count covers the frames that could be read.")


class VideoSource(DecodedSource):
    def __init__(
        self, path: str | Path, *, realtime: bool = False, fps: float | None = None, threads: int | None = None
    ) -> None:
        """`fps` is for a raw stream, which has no timestamps."""
        if "://" in str(path):  # not echoed, since a URL may hold a password
            raise EdgecountError("A stream other than RTSP is read through GStreamer, as 'gst:uridecodebin uri=...'")
        path = Path(path)
        if not path.exists():
            raise EdgecountError(f"{path} does not exist. Check the path, or use --camera N for a camera.")
        if path.suffix.lower() in PHOTO_SUFFIXES:
            raise EdgecountError(f"{path} is not a video file. For photos, use: edgecount count {path}")
        unreadable = EdgecountError(
            f"{path} is not a readable video. Check that it was copied whole and that it plays."
        )
        try:
            container = open_container(str(path.absolute()))
        except av.FFmpegError:
            raise unreadable from None
        super().__init__(str(path), container, unreadable, realtime=realtime, prompt=realtime or threads == 1)
        if _lacks_timestamps(container):
            # The container's rate is then a guess, but the encoder may have stated its own.
            self.fps = fps or float(container.streams.video[0].codec_context.framerate or self.fps)
        elif fps:
            container.close()
            raise EdgecountError(f"{path} has its own timestamps. --fps is for raw streams and folders of frames.")


def _lacks_timestamps(container: av.container.InputContainer) -> bool:
    return av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
