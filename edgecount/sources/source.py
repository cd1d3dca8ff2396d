"""What every source of frames offers."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from edgecount.detection.processing import resize
from edgecount.types import Frame, Size


class Source(Protocol):
    name: str
    size: Size
    fps: float
    frame_count: int | None
    live: bool
    """Frames come whether or not they are taken."""
    coded: bool
    """Its frames carry their compressed form, which can be recorded as it is."""
    problems: list[str]
    """What went wrong while reading, in words for the user."""

    @property
    def pace(self) -> Pace | None:
        """If its frames can be passed over at little cost."""
        ...

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        """Frames whose `image` has this longest side, and with `full` their `full_image` too."""
        ...

    def close(self) -> None: ...


def refit(frame: Frame, size: Size, longest_side: int) -> Frame:
    """A camera may come back at another size of the same shape."""
    if frame.size == size or frame.image is None:
        return frame
    whole = None if frame.full_image is None else resize(frame.full_image, size)
    return replace(frame, size=size, image=resize(frame.image, size.fit(longest_side)), full_image=whole)


class Pace:
    """Releases recorded frames at their own times, as a camera would."""

    def __init__(self, fps: float, *, realtime: bool) -> None:
        self._realtime, self._period_s = realtime, 1 / fps
        self._zero_s: float | None = None
        self._released_s, self._begin_s = 0.0, -math.inf

    def begin_at(self, time_s: float) -> None:
        """Earlier frames are passed over, with no waiting."""
        self._begin_s = time_s

    def wait(self, time_s: float) -> float | None:
        """The frame's arrival on the monotonic clock, or None if the next one is due already."""
        if time_s < self._begin_s:
            return None
        now_s, self._begin_s = time.monotonic(), -math.inf
        if not self._realtime:
            return now_s
        if self._zero_s is None:
            self._zero_s, self._released_s = now_s - time_s, now_s
        due_s = self._zero_s + time_s
        # A decoder that can never catch up must still let some frames through.
        if now_s > due_s + self._period_s and now_s < self._released_s + 4 * self._period_s:
            return None
        time.sleep(max(0, due_s - now_s))
        self._released_s = max(due_s, now_s)
        return due_s


class BlankSource:
    """Frames with no picture, for counting from a file of boxes alone."""

    coded = False

    def __init__(self, size: Size, fps: float, frame_count: int, *, realtime: bool = False) -> None:
        self.name, self.size, self.fps, self.live = "", size, fps, realtime
        self.frame_count: int | None = frame_count
        self.problems: list[str] = []
        self.pace = Pace(fps, realtime=realtime)

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        for index in range(self.frame_count or 0):
            if (arrival_s := self.pace.wait(index / self.fps)) is not None:
                yield Frame(index + 1, index / self.fps, arrival_s, self.size)

    def close(self) -> None:
        pass
