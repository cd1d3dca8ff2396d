"""What cameras and streams share: their clock, and connecting again."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from edgecount.errors import EdgecountError
from edgecount.sources.source import Source, refit
from edgecount.types import Alarm, Frame

STALL_S = 3.0
"""A camera that sends nothing for this long is opened again."""
RETRY_S = 0.5
STALE_S = 0.15
"""Beyond its usual delay. Wi-Fi jitters by less."""
MAX_DRIFT = 0.005
"""How fast a sender's clock is pulled to ours. Any faster, and network jitter would look like motion."""
FRESH_WAIT, FIRST_WAIT = 0.1, 0.5
"""In frames. The first frame sets the clock, and on a busy machine a shorter wait may have been for a core."""
SHAPE_SLACK = 0.01


class LiveClock:
    """Puts a sender's timestamps on the monotonic clock, and knows the frames that waited in a queue."""

    def __init__(self, fps: float) -> None:
        self._period_s = 1 / fps
        self._delay_s: float | None = None
        self._offset_s, self._stamp_s, self._first_s = 0.0, 0.0, math.inf
        self.late_s = 0.0

    def is_stale(self, stamp_s: float, arrival_s: float, waited_s: float) -> bool:
        """Call it for each frame. One that had to be waited for was in no queue."""
        delay_s, self._first_s = arrival_s - stamp_s, min(self._first_s, arrival_s)
        waited = waited_s > (FIRST_WAIT if self._delay_s is None else FRESH_WAIT) * self._period_s
        if self._delay_s is None and not waited and arrival_s < self._first_s + STALL_S / 3:
            return True  # it queued while the model was loading
        jumped = self._delay_s is not None and abs(delay_s - self._delay_s) > STALL_S and waited
        if self._delay_s is None or jumped:
            self._offset_s = self._delay_s = delay_s
            self._stamp_s = stamp_s
        elif waited or delay_s < self._delay_s:
            self._delay_s = delay_s
        self.late_s = delay_s - self._delay_s
        return self.late_s > STALE_S

    def time(self, stamp_s: float) -> float:
        assert self._delay_s is not None
        reach_s = MAX_DRIFT * abs(stamp_s - self._stamp_s)
        self._offset_s += min(max(self._delay_s - self._offset_s, -reach_s), reach_s)
        self._stamp_s = stamp_s
        return stamp_s + self._offset_s


class Reconnecting:
    """A camera or stream that is opened again whenever it fails. Frames are numbered and timed across the gaps."""

    live = True
    frame_count: int | None = None
    pace = None

    def __init__(
        self, first: Source, reopen: Callable[[], Source], give_up_s: float, alarm: Alarm, ended: threading.Event
    ) -> None:
        """Each connection's times are on the monotonic clock. One that ends with no problem is not opened again."""
        self.name, self.size, self.fps, self.coded = first.name, first.size, first.fps, first.coded
        self.problems: list[str] = []
        self._source: Source | None = first
        self._reopen, self._give_up_s, self._alarm, self._ended = reopen, give_up_s, alarm, ended

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        number, time_s, zero_s = 0, -math.inf, None
        lost_s: float | None = None
        while source := self._source:
            before = None
            for frame in source.frames(longest_side, full=full):
                if lost_s is not None:
                    self._alarm("reconnected", f"Pictures come from {self.name} again.")
                    lost_s = None
                before = number + 1 - frame.number if before is None else before
                zero_s = frame.time_s if zero_s is None else zero_s
                number, time_s = before + frame.number, max(frame.time_s - zero_s, time_s + 1e-3)
                yield refit(replace(frame, number=number, time_s=time_s), self.size, longest_side)
            self.close()
            if not source.problems:
                return
            if lost_s is None:
                lost_s = time.monotonic()
                self._alarm("source", f"{source.problems[-1]} The count is kept.")
            self._source = self._connect(lost_s + self._give_up_s)

    def close(self) -> None:
        source, self._source = self._source, None
        if source:
            source.close()

    def _connect(self, until_s: float) -> Source | None:
        said = set()
        while time.monotonic() < until_s and not self._ended.wait(RETRY_S):
            try:
                source = self._reopen()
            except (EdgecountError, OSError):
                continue
            if abs(source.size.width * self.size.height / source.size.height / self.size.width - 1) < SHAPE_SLACK:
                return source
            source.close()
            if source.size not in said:
                said.add(source.size)
                shapes = "{} came back at {}x{}, not {}x{}".format(self.name, *source.size, *self.size)
                self._alarm("source", f"{shapes}, so it is not counted. Set it back, or start another run.")
        return None
