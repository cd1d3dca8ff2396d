"""The plain types that pass between the stages of the loop."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Image = NDArray[Any]
"""Height x width x 3, uint8, in OpenCV's BGR order."""
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
OnProgress = Callable[[int, int | None, str], None]
"""Told how much is done, of how much if that is known, and of what."""
Alarm = Callable[[str, str], None]
"""Told the kind of an event and its message, from any thread."""


class Laps:
    """Times one stage after another."""

    def __init__(self, spent_s: dict[str, float] | None = None) -> None:
        self.spent_s, self._last_s = {} if spent_s is None else spent_s, time.perf_counter()

    def end(self, stage: str) -> None:
        now_s = time.perf_counter()
        self.spent_s[stage], self._last_s = self.spent_s.get(stage, 0) + now_s - self._last_s, now_s

    def skip(self) -> None:
        """What has passed since the last stage was waiting."""
        self._last_s = time.perf_counter()


def no_progress(done: int, total: int | None, what: str) -> None:
    pass


class Size(NamedTuple):
    """A picture's extent in pixels."""

    width: int
    height: int

    @classmethod
    def of(cls, image: Image) -> Size:
        return cls(image.shape[1], image.shape[0])

    def fit(self, longest_side: int) -> Size:
        """The same shape, scaled to have this longest side."""
        scale = longest_side / max(self)
        return Size(max(1, round(self.width * scale)), max(1, round(self.height * scale)))


class Coded(NamedTuple):
    """A stream's compressed packets since its last frame, as they came."""

    template: Any
    """The PyAV stream that describes them."""
    packets: Sequence[Any]
    stamp_s: float
    """The frame's own time on the packets' clock."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One picture from a source."""

    number: int
    """From 1, in decoding order. Dropped frames leave gaps."""
    time_s: float
    """When it was taken, from the start of the source."""
    arrival_s: float
    """When it reached us, on `time.monotonic`'s clock."""
    size: Size
    """Of the upright picture. All boxes are in these pixels."""
    image: Image | None = None
    """The upright picture at the size that the model runs at."""
    full_image: Image | None = None
    """The upright picture at `size`, if an output asked for it."""
    coded: Coded | None = None
    spent_s: dict[str, float] = field(default_factory=dict)
    """Each stage adds the time that it took."""


class Fix(NamedTuple):
    """Where the GPS antenna was, in WGS 84 degrees."""

    time_s: float
    latitude: float
    longitude: float
    error_m: float | None


class Detections:
    """The boxes found in one picture, from any detector."""

    __slots__ = ("boxes", "classes", "scores")

    def __init__(
        self, boxes: ArrayLike = (), scores: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> None:
        """`boxes` holds x1, y1, x2, y2 in pixels. Scores default to 1 and classes to 0."""
        self.boxes: Floats = np.ascontiguousarray(boxes, np.float64)
        if not self.boxes.size:
            self.boxes = self.boxes.reshape(0, 4)
        n = len(self.boxes)
        self.scores: Floats = np.ones(n) if scores is None else np.ascontiguousarray(scores, np.float64)
        self.classes: Ints = np.zeros(n, np.int64) if classes is None else np.ascontiguousarray(classes, np.int64)
        if self.boxes.shape != (n, 4) or self.scores.shape != (n,) or self.classes.shape != (n,):
            raise ValueError(
                "boxes, scores and classes must have the shapes (N, 4), (N,) and (N,), not "
                f"{self.boxes.shape}, {self.scores.shape} and {self.classes.shape}"
            )

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: NDArray[Any] | slice) -> Detections:
        return Detections(self.boxes[which], self.scores[which], self.classes[which])

    def of_classes(self, wanted: Sequence[int]) -> Detections:
        """All of them, if no class is named."""
        return self[np.isin(self.classes, wanted)] if wanted else self

    def __repr__(self) -> str:
        return f"Detections({len(self)} boxes)"


class Tracks(NamedTuple):
    """The detections of one frame that belong to a track."""

    detections: Detections
    ids: Ints
    """From 1."""
    confirmed: Flags
    """False for a track in its first frame, which may yet prove to be a flicker."""
    smoothed: Floats
    """The Kalman filter's boxes."""
    time_s: float


class Expected(NamedTuple):
    """Where tracks should show in the coming frame."""

    ids: Ints
    boxes: Floats


class Flow(NamedTuple):
    """Corners followed from frame to frame. A corner keeps its number for as long as it is followed."""

    ids: Ints
    points: Floats
    """x, y in the frame's pixels."""


class Positions(Protocol):
    """A GPS receiver, or its log."""

    @property
    def description(self) -> dict[str, Any]: ...

    def take(self, zero_s: float) -> list[Fix]:
        """The new fixes, timed from `zero_s` on the monotonic clock, when the source began."""
        ...

    def close(self) -> None: ...
