"""Takes each counted frame to the record and the live outputs, and keeps them going while no frame comes."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from edgecount.counting.results import Counter, Event, News
from edgecount.options import RunOptions
from edgecount.outputs.health import MARKS, Watch
from edgecount.outputs.messages import Message
from edgecount.outputs.output import Output, Step
from edgecount.outputs.record import RecordWriter
from edgecount.outputs.thumbnails import Photographer
from edgecount.outputs.view import annotated_jpeg, density_strip
from edgecount.outputs.watchdog import Watchdog
from edgecount.resuming import Progress
from edgecount.sources.source import Source
from edgecount.types import Positions

TOTAL_EVERY_S = 0.25
RATE_OVER = 4
"""The rate and the worst latency are over this many totals."""
WARN_S = 30.0
"""How long the page shows an output's trouble."""
WARNINGS = ("recording", "output", "gps", "moving_objects")


class Alarms:
    """Events from any thread, which wait here for the loop."""

    def __init__(self) -> None:
        self._waiting: deque[Event] = deque(maxlen=1000)

    def __call__(self, kind: str, message: str) -> None:
        self._waiting.append(Event(kind, message))

    def take(self) -> list[Event]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]


class Supervisor:
    def __init__(
        self,
        source: Source,
        counter: Counter,
        record: RecordWriter,
        options: RunOptions,
        progress: Progress,
        alarms: Alarms,
        listeners: Sequence[Output[Message]],
        next_segment: threading.Event,
        gps: Positions | None,
    ) -> None:
        self._counter, self._record, self._alarms, self._gps = counter, record, alarms, gps
        self._live, self._budget_ms, self._next_segment = source.live, options.budget_ms, next_segment
        self._watch = Watch(source.fps, moves=options.rule != "line")
        self._photographer, self._watchdog = Photographer(), Watchdog()
        self._listeners = [*listeners, self._watchdog]
        self._frame, self._time_s, self._processed = progress.frame, progress.time_s, progress.processed
        self._row, self._shift_s = progress.row, progress.sittings[-1].time_shift_s
        self._planned_s = deque(
            sorted({t + self._shift_s for t in options.segment_at if t + self._shift_s > self._time_s})
        )
        if progress.frame:
            self._watch.follow(progress.frame, progress.time_s)
        self._step: Step | None = None
        self._began_s, self._zero_s, self._worst_s = time.monotonic(), math.inf, 0.0
        self._history = deque([(time.monotonic(), self._processed, 0.0)], maxlen=RATE_OVER + 1)
        self._warnings: dict[str, tuple[float, str]] = {}
        self._total = self._make_total()
        record.flush(counter.save())

    def write(self, step: Step) -> None:
        self._step, self._frame, self._time_s = step, step.frame.number, step.frame.time_s
        self._processed += 1
        self._worst_s = max(self._worst_s, step.latency_s)
        self._zero_s = min(self._zero_s, step.frame.arrival_s - step.frame.time_s)
        self._record.write(step)
        self._record.add("thumbnails", self._photographer.see(step))
        self._take(step.counts.news)
        self._keep_up(self._watch.see(step), self._time_s)

    def idle(self) -> None:
        """Call it a few times a second while no frame comes."""
        now_s = self._now_s()
        unseen = self._live and not self._step
        events = self._watch.wait_for_first(time.monotonic() - self._began_s) if unseen else self._watch.wait(now_s)
        self._keep_up(events, now_s)

    def finish(self, ending: str, problems: Sequence[str]) -> None:
        self._take(self._counter.finish())
        self._take(News(events=[*self._alarms.take(), *(Event("source", problem) for problem in problems)]))
        self._record.describe({"ending": ending})
        self._save()
        self._tell(self._make_total() | {"ending": ending})
        self._watchdog.close()

    def state(self) -> dict[str, Any]:
        """For the page, on its own thread. So are the next two."""
        lately = [text for at_s, text in list(self._warnings.values()) if time.monotonic() - at_s < WARN_S]
        warnings = [
            MARKS.get(kind, "The record is not being saved. Free some space.") for kind in self._total["problems"]
        ]
        strip = density_strip(list(self._row.recent.values()), self._step)
        return self._total | {"budget_ms": self._budget_ms, "warnings": warnings + lately, "strip": strip}

    def picture(self) -> bytes | None:
        return annotated_jpeg(self._step)

    def press(self, row: int) -> None:
        if row == self._row.number:
            self._next_segment.set()

    def _now_s(self) -> float:
        """On the run's clock."""
        return self._time_s + (time.monotonic() - self._step.frame.arrival_s if self._live and self._step else 0)

    def _keep_up(self, events: list[Event], now_s: float) -> None:
        self._watchdog.beat()
        if events := self._alarms.take() + events:
            self._take(News(events=events))
        while self._planned_s and self._planned_s[0] <= now_s:
            self._start_segment(self._planned_s.popleft())
        if self._next_segment.is_set() and self._step:
            self._next_segment.clear()
            self._start_segment(now_s)
        if time.monotonic() - self._history[-1][0] >= TOTAL_EVERY_S:
            self._tell_total()
        if self._record.is_due():
            self._save()

    def _start_segment(self, start_s: float) -> None:
        if start_s <= self._row.start_s:
            return
        self._row = self._row.next(start_s)
        self._counter.next_segment()
        self._record.add("segments", [(start_s,)])
        self._take(News(events=[Event("segment", f"Segment {self._row.number} starts.")]))
        self._tell_total()

    def _take(self, news: News) -> None:
        self._record.add_news(news, self._frame)
        self._row.update(news)
        for kind, message in news.events:
            if kind in WARNINGS:
                self._warnings[kind] = time.monotonic(), message
            self._tell({"type": "event", "kind": kind, "message": message, **self._place()})

    def _save(self) -> None:
        self._record.add("marks", self._watch.take_marks())
        if self._gps and self._step:
            fixes = self._gps.take(self._zero_s + self._shift_s)
            self._record.add("fixes", [fix._replace(time_s=fix.time_s + self._shift_s) for fix in fixes])
        self._record.flush(self._counter.save())

    def _tell_total(self) -> None:
        self._history.append((time.monotonic(), self._processed, self._worst_s))
        self._total, self._worst_s = self._make_total(), 0.0
        self._tell(self._total)

    def _make_total(self) -> Message:
        (first_s, before, _), (last_s, after, _) = self._history[0], self._history[-1]
        return {
            "type": "total",
            "count": self._counter.total,
            "segment": self._row.number,
            "segment_count": self._row.count,
            **self._place(),
            "dropped": self._frame - self._processed,
            "fps": round((after - before) / (last_s - first_s), 1) if last_s > first_s else 0.0,
            "latency_ms": round(1000 * max(worst_s for _, _, worst_s in self._history), 1),
            "problems": [*self._watch.problems, *["disk"] * self._record.is_behind],
        }

    def _place(self) -> dict[str, Any]:
        return {"frame": self._frame, "time_s": round(self._time_s, 3)}

    def _tell(self, message: Message) -> None:
        for listener in self._listeners:
            listener.write(message)
