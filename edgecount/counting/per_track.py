"""What the identity and line rules share: one object per track, and its evidence."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from edgecount.counting._witness import Witness
from edgecount.counting.results import Counts, CropObject, Memory, News, Standard
from edgecount.types import Detections, Flow, Tracks

REMEMBER_FRAMES = 300
"""Longer than the tracker keeps a lost track, at up to 240 frames a second."""


@dataclass(slots=True)
class Followed:
    id: int
    witness: Witness
    time_s: float
    """When it was first seen."""
    seen_frame: int = 0
    proven: bool = False

    def describe(self) -> CropObject:
        return CropObject(self.id, *self.witness.describe(), self.time_s)


class PerTrackCounter(ABC):
    def __init__(self, threshold: float = 0.5) -> None:
        self._standard = asdict(Standard(threshold))
        self._followed: dict[int, Followed] = {}
        self._frame = self._id_offset = self._last_id = 0

    @property
    @abstractmethod
    def total(self) -> int: ...

    @abstractmethod
    def _see(self, track: Followed, box: list[float], time_s: float, news: News) -> None:
        """Apply the rule to one sighting."""

    @abstractmethod
    def _is_counted(self, track: Followed) -> bool: ...

    def _describe(self, track: Followed) -> CropObject:
        return track.describe()

    def _forget(self, track: Followed) -> None:
        del self._followed[track.id]

    def predict(self, time_s: float, flow: Flow | None, detections: Detections) -> None:
        """These rules know nothing of the camera, so the tracker goes by its own predictions."""
        return

    def update(self, tracks: Tracks) -> Counts:
        self._frame += 1
        objects = tracks.ids + self._id_offset
        news, seen, ids = News(), tracks.detections, objects.tolist()
        self._last_id = max([self._last_id, *ids])
        for index, box, score, label in zip(
            ids, seen.boxes.tolist(), seen.scores.tolist(), seen.classes.tolist(), strict=True
        ):
            track = self._followed.get(index)
            if track is None:
                track = self._followed[index] = Followed(index, Witness(self._standard), tracks.time_s)
            track.seen_frame = self._frame
            track.proven = track.witness.see(score, label, box[2] - box[0], box[3] - box[1])
            self._see(track, box, tracks.time_s, news)
        if self._frame % 30 == 0:
            self._retire(self._frame - REMEMBER_FRAMES, news)
        counted = np.array([self._is_counted(self._followed[index]) for index in ids], bool)
        return Counts(self.total, objects, counted, np.zeros(len(ids), bool), None, news)

    def finish(self) -> News:
        news = News()
        self._retire(self._frame, news)
        return news

    def next_segment(self) -> None:  # noqa: B027
        """These rules remember no places."""

    def save(self) -> Memory:
        return Memory({"last_id": self._last_id})

    def restore(self, memory: Memory, objects: Iterable[CropObject]) -> None:
        self._id_offset = self._last_id = memory.notes["last_id"]  # the tracker starts from 1 again

    def _retire(self, last_frame: int, news: News) -> None:
        for track in [track for track in self._followed.values() if track.seen_frame <= last_frame]:
            if self._is_counted(track):
                news.objects.append(self._describe(track))
            self._forget(track)
