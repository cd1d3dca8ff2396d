"""The identity rule, as in the COTTON-YOLO paper: every track is an object."""

from collections.abc import Iterable

from edgecount.counting.per_track import Followed, PerTrackCounter
from edgecount.counting.results import CropObject, Memory, News


class IdentityCounter(PerTrackCounter):
    """Counts an object again each time its track breaks. It is here for comparison."""

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__(threshold)
        self._counted: set[int] = set()
        self._total = 0

    @property
    def total(self) -> int:
        return self._total

    def restore(self, memory: Memory, objects: Iterable[CropObject]) -> None:
        super().restore(memory, objects)
        self._total = sum(1 for _ in objects)

    def _see(self, track: Followed, box: list[float], time_s: float, news: News) -> None:
        if track.proven and track.id not in self._counted:
            self._counted.add(track.id)
            self._total += 1
            news.objects.append(track.describe())

    def _is_counted(self, track: Followed) -> bool:
        return track.proven

    def _forget(self, track: Followed) -> None:
        super()._forget(track)
        self._counted.discard(track.id)
