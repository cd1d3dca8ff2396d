"""Streams that a camera sends at its own pace: RTSP, and what GStreamer pipelines share with it."""

import math
import time
from collections.abc import Iterator
from typing import Any

import av

from edgecount.errors import EdgecountError
from edgecount.sources.live import STALL_S, LiveClock
from edgecount.sources.video import DecodedSource, open_container
from edgecount.text import without_secrets
from edgecount.types import Frame, Laps

CONNECT_S = 8.0
"""Includes waiting for the first key frame."""
HOPELESS_S = 1.0
"""A decoder that is this far behind skips to the next key frame."""
USELESS_S = 15.0
"""A stream that sends data but no usable frame for this long has failed. Key frames may well be 10 s apart."""
RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, and one lost packet smears every frame up to the next key frame
    "allowed_media_types": "video",
    "timeout": str(round(STALL_S * 1e6)),
    "analyzeduration": "100000",
}


class StreamSource(DecodedSource):
    """If it is `live`, its frames' times are on the monotonic clock, and stale ones are passed over."""

    _clock: LiveClock | None = None
    _waited_s = 0.0

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        self._clock = LiveClock(self.fps) if self.is_camera() else None
        self._waited_s, self._fresh_s = 0.0, time.monotonic() if self._clock else math.inf
        return super().frames(longest_side, full=full)

    def is_camera(self) -> bool:
        return True

    def _timed(self, stamp_s: float, laps: Laps) -> tuple[float, float] | None:
        if not self._clock:
            return super()._timed(stamp_s, laps)
        waited_s, self._waited_s = self._waited_s, 0.0
        laps.spent_s["decode"] = max(laps.spent_s["decode"] - waited_s, 0)
        arrival_s = time.monotonic() - laps.spent_s["decode"]
        if self._clock.is_stale(stamp_s, arrival_s, waited_s):
            return None
        self._fresh_s = arrival_s
        return self._clock.time(stamp_s), arrival_s

    def _demux(self, stream: av.VideoStream) -> Iterator["av.Packet[Any]"]:
        skipping, asked_s, worked_s = False, time.monotonic(), time.thread_time()
        self._fresh_s = asked_s
        for packet in super()._demux(stream):
            if time.monotonic() - self._fresh_s > USELESS_S:
                return
            self._waited_s += time.monotonic() - asked_s - (time.thread_time() - worked_s)
            late = self._clock is not None and self._clock.late_s > HOPELESS_S
            skipping = (skipping or late) and not packet.is_keyframe
            if skipping:
                self._pass_over(packet)
                self._waited_s = 0.0
            else:
                yield packet
            asked_s, worked_s = time.monotonic(), time.thread_time()


class RtspSource(StreamSource):
    def __init__(self, url: str) -> None:
        name, (scheme, _, rest) = without_secrets(url), url.strip().partition(":")
        try:
            container = open_container(f"{scheme.lower()}:{rest}", options=RTSP_OPTIONS, timeout=(CONNECT_S, STALL_S))
        except (av.FFmpegError, ValueError) as error:
            cause = str(getattr(error, "strerror", None) or "it is no valid address").rstrip(".")
            raise EdgecountError(
                f"Cannot open {name}: {cause}. Check the address, the password and that the camera is on."
            ) from None
        super().__init__(name, container, EdgecountError(f"{name} sends no video. Check the path."), realtime=False)
        self.live = True

    def _judge_ending(self, stream: av.VideoStream, packets: int, last_s: float, damaged: bool) -> None:
        """A server that plays a file states its length. Connecting again would count it twice."""
        if not self._container.duration:
            self.problems.append(f"{self.name} stopped sending.")
        elif last_s < self._container.duration / av.time_base - STALL_S:
            self.problems.append(f"{self.name} stopped before its end.")
