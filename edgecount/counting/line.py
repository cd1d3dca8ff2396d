"""The line rule: crossings one way less crossings the other, for a fixed camera and moving objects."""

import math
from dataclasses import dataclass

from edgecount.counting.per_track import Followed, PerTrackCounter
from edgecount.counting.results import News
from edgecount.errors import EdgecountError

Line = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels."""

HYSTERESIS = 0.25
"""An object has crossed once it is this share of its size past the line, so trembling on it does nothing."""
SWITCH_RATIO = 1.5
"""With no line given, the other centre line takes over once this many times as much motion crosses it."""


@dataclass(slots=True)
class _Passage:
    offset_px: float
    side: int
    owed: int = 0
    """Crossings that wait for the track to be proven."""


class _Gate:
    """One line and its net crossings."""

    def __init__(self, line: Line) -> None:
        self.line, self.length = line, math.dist(line[:2], line[2:])
        self.passages: dict[int, _Passage] = {}
        self.crossed: dict[int, Followed] = {}
        self.direction = 0
        self.flow_px = 0.0

    def see(self, track: Followed, box: list[float]) -> Followed | None:
        """Return the object that this sighting added to `crossed` or took from it."""
        x1, y1, x2, y2 = self.line
        x, y = (box[0] + box[2]) / 2 - x1, (box[1] + box[3]) / 2 - y1
        offset = (x * (y2 - y1) - y * (x2 - x1)) / self.length
        side = 1 if offset > 0 else -1
        passage = self.passages.setdefault(track.id, _Passage(offset, side))
        self.flow_px += offset - passage.offset_px
        passage.offset_px = offset
        if side != passage.side and abs(offset) > HYSTERESIS * max(box[2] - box[0], box[3] - box[1]):
            passage.side = side
            if 0 <= x * (x2 - x1) + y * (y2 - y1) <= self.length**2:
                passage.owed += side
        if not (passage.owed and track.proven):
            return None
        direction, passage.owed = (1 if passage.owed > 0 else -1), 0
        if self.crossed and direction != self.direction:
            # It may have crossed first under an earlier track. The latest crossing is then the likeliest.
            return self.crossed.pop(track.id, None) or self.crossed.popitem()[1]
        self.direction, self.crossed[track.id] = direction, track
        return track


class LineCounter(PerTrackCounter):
    """With no `line`, it takes whichever of the picture's two centre lines the objects move across."""

    def __init__(self, size: tuple[int, int], threshold: float = 0.5, line: Line | None = None) -> None:
        super().__init__(threshold)
        width, height = size
        if line and not (all(0 <= x <= width for x in line[::2]) and all(0 <= y <= height for y in line[1::2])):
            raise EdgecountError(f"The line runs outside the picture. Keep both ends within {width}x{height} pixels.")
        if line and (line[:2] == line[2:] or line[0] == line[2] in (0, width) or line[1] == line[3] in (0, height)):
            raise EdgecountError(
                "Nothing can cross that line. Give two different ends, and keep it off the picture's edge."
            )
        lines = [line] if line else [(width / 2, 0, width / 2, height), (0, height / 2, width, height / 2)]
        self._gates = [_Gate(line) for line in lines]

    @property
    def total(self) -> int:
        return len(self._gates[0].crossed)

    @property
    def line(self) -> Line:
        """The line in use."""
        return self._gates[0].line

    def _see(self, track: Followed, box: list[float], time_s: float, news: News) -> None:
        gate, spare = self._gates[0], self._gates[-1]
        changed = gate.see(track, box)
        if changed:
            changed.time_s = time_s
            news.objects.append(changed.describe("counted" if self._is_counted(changed) else "crossed_back"))
        if spare is gate:
            return
        if spare.see(track, box) is track and not self._is_counted(track):
            track.time_s = time_s
        if abs(spare.flow_px) > SWITCH_RATIO * abs(gate.flow_px):
            self._gates.reverse()
            news.objects += [other.describe("crossed_back") for other in gate.crossed.values()]
            news.objects += [other.describe() for other in spare.crossed.values()]

    def _is_counted(self, track: Followed) -> bool:
        return track.id in self._gates[0].crossed

    def _forget(self, track: Followed) -> None:
        super()._forget(track)
        for gate in self._gates:
            del gate.passages[track.id]
