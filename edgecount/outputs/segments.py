"""The live count of the present row."""

import math
from collections.abc import Iterable

from edgecount.counting.ids import IdSet
from edgecount.counting.results import CropObject, News

RECENT = 4000


class RowTally:
    def __init__(self, number: int = 1, start_s: float = -math.inf, objects: Iterable[CropObject] = ()) -> None:
        self.number, self.start_s = number, start_s
        self.recent: dict[int, CropObject] = {}
        """The latest objects, for the live page."""
        self._counted = IdSet()
        for found in objects:
            self.update(News([found]))

    @property
    def count(self) -> int:
        return len(self._counted)

    def update(self, news: News) -> None:
        for found in news.objects:
            self._put(found.id, found if found.status == "counted" and found.time_s >= self.start_s else None)
        for ended, _ in news.merges:
            self._put(ended, None)
        if len(self.recent) > 2 * RECENT:
            self.recent = dict(list(self.recent.items())[-RECENT:])

    def next(self, start_s: float) -> "RowTally":
        """It takes over the objects that are in view but not yet passed."""
        return RowTally(self.number + 1, start_s, self.recent.values())

    def _put(self, index: int, found: CropObject | None) -> None:
        self._counted.put(index, found is not None)
        if found:
            self.recent[index] = found
        else:
            self.recent.pop(index, None)
