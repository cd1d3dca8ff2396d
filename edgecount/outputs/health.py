"""Spells in which crop would be missed: bad pictures, gaps, and too fast a drive."""

from dataclasses import dataclass

import numpy as np

from edgecount.counting.results import Event
from edgecount.outputs.output import Step
from edgecount.outputs.pictures import PictureJudge
from edgecount.outputs.schema import Mark

MARKS = {
    "dark": "The picture is dark. Uncover the lens, or add light or exposure.",
    "overexposed": "The picture is burnt out. Shorten the exposure, or shade the lens.",
    "covered": "The lens seems covered. Clear it.",
    "obscured": "Part of the picture seems blocked. Clear the lens, and keep the robot's frame out of view.",
    "blurred": "The picture is blurred. Clean or focus the lens, shorten the exposure, or slow down.",
    "frozen": "The picture is frozen. Check the camera.",
    "too_fast": "The travel is too fast for the frame rate. Slow down.",
    "gap": "Frames are missing, so crop may be too. Check the camera.",
}


@dataclass(frozen=True)
class HealthSettings:
    look_every_s: float = 0.1
    fast_step: float = 0.07
    """Of the picture's longer side, in one frame."""
    lost_share: float = 0.75
    """Of the flow's corners, in one frame. Far too fast a picture cannot be followed at all."""
    gap_s: float = 0.5
    gap_frames: float = 3
    first_frame_s: float = 3
    """A stream's queue is passed over first, and it may then have to wait for a key frame."""
    start_s: float = 0.25
    frozen_s: float = 0.7
    end_s: float = 0.5
    """How long a fault must last to start a spell, and be gone to end it."""


FLOW_CORNERS = 12


class Watch:
    """Keeps a spell for each kind of fault."""

    def __init__(self, fps: float, *, moves: bool = True, settings: HealthSettings = HealthSettings()) -> None:
        self._moves, self._judge = moves, PictureJudge(moves=moves)
        self._settings, self.gap_s = settings, max(settings.gap_s, settings.gap_frames / fps)
        self._suspected: dict[str, Mark] = {}
        self.spells: dict[str, Mark] = {}
        self._ended: list[Mark] = []
        self._last: tuple[int, float] | None = None
        self._before: Step | None = None
        self._looked_s = -np.inf
        self._is_overdue = False

    @property
    def problems(self) -> list[str]:
        return ["gap"] if self._is_overdue else list(self.spells)

    def follow(self, frame: int, time_s: float) -> None:
        """Carry on from an earlier sitting's last frame."""
        self._last = frame, time_s

    def see(self, step: Step) -> list[Event]:
        frame, before, self._before = step.frame, self._before, step
        events = self.wait(frame.time_s)
        if gap := self.spells.pop("gap", None):
            self._ended.append(gap._replace(last_frame=frame.number))
            events.append(Event("recovered", f"Frames come again, after a gap of {gap.end_s - gap.start_s:.1f} s."))
        elif self._is_overdue:
            events.append(Event("recovered", "Frames come now."))
        self._last, self._is_overdue = (frame.number, frame.time_s), False
        if 0 <= frame.time_s - self._looked_s < 0.99 * self._settings.look_every_s:
            return events
        self._looked_s = frame.time_s
        when, distance = (frame.number, frame.time_s), step.counts.distance or 0
        fault = None if frame.image is None else self._judge.fault(frame.image, when, distance)
        faults = {fault} if fault else set()
        if (
            self._moves
            and before
            and not gap
            and fault in (None, "blurred", "obscured")
            and self._is_too_fast(before, step)
        ):
            faults.add("too_fast")
        return events + self._update(faults, frame.number, frame.time_s)

    def wait(self, time_s: float) -> list[Event]:
        """No frame has come up to this time."""
        if not self._last or not time_s - self._last[1] > self.gap_s:
            return []
        (frame, last_s), is_new = self._last, "gap" not in self.spells
        self.spells["gap"] = Mark("gap", frame, frame, last_s, time_s)
        return [Event("gap", MARKS["gap"])] if is_new else []

    def wait_for_first(self, waited_s: float) -> list[Event]:
        """This leaves no mark, since the run's clock starts with its first frame."""
        if self._is_overdue or waited_s <= max(self._settings.first_frame_s, self.gap_s):
            return []
        self._is_overdue = True
        return [Event("gap", MARKS["gap"])]

    def take_marks(self) -> list[Mark]:
        """Those that ended since the last call, and those that go on."""
        ended, self._ended = self._ended, []
        return [*ended, *self.spells.values()]

    def _update(self, faults: set[str], frame: int, time_s: float) -> list[Event]:
        events, settings = [], self._settings
        # One good look does not clear a suspicion: a key frame changes even a frozen picture.
        self._suspected = {
            kind: mark
            for kind, mark in self._suspected.items()
            if time_s - mark.end_s < settings.start_s or kind in faults
        }
        for kind in faults:
            first, first_s = self._judge.blind_since if kind == "obscured" else (frame, time_s)
            mark = self.spells.get(kind) or self._suspected.get(kind) or Mark(kind, first, frame, first_s, time_s)
            self._suspected[kind] = mark = mark._replace(last_frame=frame, end_s=time_s)
            if time_s - mark.start_s >= (settings.frozen_s if kind == "frozen" else settings.start_s):
                events += [] if kind in self.spells else [Event(kind, MARKS[kind])]
                self.spells[kind] = mark
        for kind in [kind for kind, mark in self.spells.items() if time_s - mark.end_s > settings.end_s]:
            self._ended.append(self.spells.pop(kind))
            events.append(Event("recovered", f"No longer {kind.replace('_', ' ')}."))
        return events

    def _is_too_fast(self, before: Step, step: Step) -> bool:
        if before.flow and step.flow and len(before.flow.ids) >= FLOW_CORNERS:
            _, then, now = np.intersect1d(before.flow.ids, step.flow.ids, True, True)
            if len(now) < (1 - self._settings.lost_share) * len(before.flow.ids):
                return True
            moves = np.hypot(*(step.flow.points[now] - before.flow.points[then]).T)
            return bool(np.sort(moves)[len(moves) // 2] > self._settings.fast_step * max(step.frame.size))
        distances = before.counts.distance or 0, step.counts.distance or 0
        return abs(distances[1] - distances[0]) > self._settings.fast_step
