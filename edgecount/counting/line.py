"""The line rule: crossings one way less crossings the other, for a fixed camera and moving objects."""

import math
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

from edgecount.counting.per_track import Followed, PerTrackCounter
from edgecount.counting.results import CropObject, Memory, News
from edgecount.errors import EdgecountError

Line = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels."""

HYSTERESIS = 0.25
"""An object has crossed once it is this share of its size past the line, so trembling on it does nothing."""
SWITCH_RATIO = 1.5
"""With no line given, the other centre line takes over once this many times as much motion crosses it."""
REMEMBERED = 20_000
"""Older crossings can no longer be undone, which keeps memory flat."""
SURE_OF_LINE = 20
"""A resumed run keeps its line if this many crossed it."""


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
        self.crossed: OrderedDict[int, CropObject] = OrderedDict()
        self.settled = 0
        self.direction = 0
        self.flow_px = 0.0

    def see(self, track: Followed, box: list[float], time_s: float) -> CropObject | None:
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
            undone = self.crossed.pop(track.id, None) or self.crossed.popitem()[1]
            return undone._replace(time_s=time_s, status="crossed_back")
        self.direction = direction
        self.add(track.describe()._replace(time_s=time_s))
        return self.crossed[track.id]

    def add(self, found: CropObject) -> None:
        self.crossed[found.id] = found
        if len(self.crossed) > REMEMBERED:
            self.crossed.popitem(last=False)
            self.settled += 1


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
        return len(self._gates[0].crossed) + self._gates[0].settled

    @property
    def line(self) -> Line:
        """The line in use."""
        return self._gates[0].line

    def save(self) -> Memory:
        gate = self._gates[0]
        return Memory(super().save().notes | {"line": gate.line, "direction": gate.direction, "flow_px": gate.flow_px})

    def restore(self, memory: Memory, objects: Iterable[CropObject]) -> None:
        super().restore(memory, objects)
        self._gates.sort(key=lambda gate: list(gate.line) != list(memory.notes["line"]))
        gate = self._gates[0]
        gate.direction, gate.flow_px = memory.notes["direction"], memory.notes["flow_px"]
        for found in objects:
            if found.status == "counted":
                gate.add(found)
        if self.total >= SURE_OF_LINE:
            del self._gates[1:]

    def _see(self, track: Followed, box: list[float], time_s: float, news: News) -> None:
        gate, spare = self._gates[0], self._gates[-1]
        if changed := gate.see(track, box, time_s):
            news.objects.append(changed)
        if spare is gate or gate.settled or spare.settled:
            return
        spare.see(track, box, time_s)
        if abs(spare.flow_px) > SWITCH_RATIO * abs(gate.flow_px):
            self._gates.reverse()
            news.objects += [other._replace(status="crossed_back") for other in gate.crossed.values()]
            news.objects += spare.crossed.values()

    def _describe(self, track: Followed) -> CropObject:
        return track.describe()._replace(time_s=self._gates[0].crossed[track.id].time_s)

    def _is_counted(self, track: Followed) -> bool:
        return track.id in self._gates[0].crossed

    def _forget(self, track: Followed) -> None:
        super()._forget(track)
        for gate in self._gates:
            gate.passages.pop(track.id, None)
