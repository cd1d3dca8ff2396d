"""ByteTrack (Zhang et al. 2022), driven by timestamps."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from edgecount.tracking._bytetrack import Core
from edgecount.types import Detections, Expected, Tracks

_NOTHING_EXPECTED = Expected(np.zeros(0, np.int64), np.zeros((0, 4)))


@dataclass(frozen=True)
class TrackerSettings:
    """The defaults are those of the paper's own implementation."""

    strong_score: float = 0.5
    """Boxes from this score are matched first, and can bring back a lost track."""
    weak_score: float = 0.1
    """Boxes from this score can only carry on a track that was seen in the frame before."""
    new_track_score: float = 0.6
    strong_cost: float = 0.8
    """The most that a match may cost, as 1 - IoU, in each of the three passes."""
    weak_cost: float = 0.5
    new_track_cost: float = 0.7
    fuse_score: bool = True
    """Multiply IoU by the score. It suits only detectors whose good boxes score near 1."""
    memory_s: float = 1.0
    """How long a lost track is kept."""
    fps: float = 30.0
    """The Kalman filter's noise is stated per frame at this rate."""
    reach: float = 0.0
    """Above 0, for fast or small objects: a new track starts at the others' mean velocity, and
    finds its second box up to this many box sizes away."""

    @classmethod
    def for_threshold(cls, threshold: float, *, reach: float = 0.0) -> TrackerSettings:
        """For a detector whose boxes count from `threshold`.

        Tracks start below it, so that an object whose score hovers around it is judged on all its sightings.
        """
        strong = 0.7 * threshold
        return cls(strong, 0.2 * threshold, strong, new_track_cost=0.8, fuse_score=False, reach=reach)


class ByteTracker:
    """Gives boxes identities that last from frame to frame."""

    def __init__(self, settings: TrackerSettings = TrackerSettings()) -> None:
        self.settings = settings
        self._core = Core(asdict(settings))

    def update(self, detections: Detections, time_s: float, expected: Expected | None = None) -> Tracks:
        """Call once per frame. A box in `expected` takes the place of that track's own prediction.

        Boxes with NaN or no area are ignored. A timestamp that does not advance counts as one frame on.
        """
        rows, ids, confirmed, smoothed = self._core.update(
            detections.boxes, detections.scores, time_s, *(expected or _NOTHING_EXPECTED)
        )
        return Tracks(detections[rows], ids, confirmed, smoothed, time_s)
