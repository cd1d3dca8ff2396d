"""What every counting rule takes and gives."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from edgecount.types import Detections, Expected, Flags, Flow, Ints, Tracks


@dataclass(frozen=True)
class Standard:
    """The evidence that an object needs before any rule counts it."""

    threshold: float = 0.5
    """The score from which a box would count in a photo."""
    min_sightings: int = 3
    """At or above the threshold. A flicker of a frame or two never counts."""
    first_belief: float = 0.85
    belief_rate: float = 0.1
    """A running mean of its scores, which starts at this share of the threshold, must reach the threshold.
    So three clear sightings are enough, a faint object needs many, and one lucky frame decides nothing."""
    revisit_discount: float = 1.5
    """Scores are divided by this on ground that the camera has covered before. Otherwise each pass would give
    every borderline object another chance, and backing up would raise the count."""


class CropObject(NamedTuple):
    """The latest knowledge of one object. A later one with the same id replaces it."""

    id: int
    class_index: int
    confidence: float
    width: float
    height: float
    """The size of its box, in pixels."""
    time_s: float
    """When the camera passed it, when it crossed the line, or for the identity rule when it was first seen."""
    distance: float | None = None
    """Along the row, in picture lengths (the longer side) at the crop's depth."""
    depth: float | None = None
    """Across the row, in sizes of a typical object."""
    stretch: int = 1
    status: str = "counted"
    """Or why it is not: `row_behind`, or `crossed_back`."""


class Event(NamedTuple):
    """Something that a user of the count should know of."""

    kind: str
    message: str


@dataclass(slots=True)
class News:
    """What changed. Apply `objects` first, then `merges`."""

    objects: list[CropObject] = field(default_factory=list)
    merges: list[tuple[int, int]] = field(default_factory=list)
    """An id that has ended, and the one that it proved to be."""
    events: list[Event] = field(default_factory=list)


class Counts(NamedTuple):
    """The state of the count after one frame. The arrays have a row per row of that frame's `Tracks`."""

    total: int
    ids: Ints
    """Of the objects, which outlast tracks."""
    counted: Flags
    recognised: Flags
    """Counted before, and found again under a new track."""
    distance: float | None
    """Where the camera is along the row."""
    news: News


class Memory(NamedTuple):
    """What a rule needs, beside the objects that it reported, to carry on in another process."""

    notes: dict[str, Any]
    """JSON values."""
    state: bytes = b""
    filed: Iterable[tuple[int, bytes]] = ()
    """Landmarks that have left the picture, by id. Each save gives only the new ones."""


class Counter(Protocol):
    """A counting rule. For each frame call `predict`, then the tracker, then `update`."""

    @property
    def total(self) -> int: ...

    def predict(self, time_s: float, flow: Flow | None, detections: Detections) -> Expected | None: ...

    def update(self, tracks: Tracks) -> Counts: ...

    def finish(self) -> News:
        """The last word on the objects still in view."""
        ...

    def next_segment(self) -> None:
        """Another row starts."""
        ...

    def save(self) -> Memory:
        """Call it once before the first frame too."""
        ...

    def restore(self, memory: Memory, objects: Iterable[CropObject]) -> None:
        """Carry on from a save. `objects` are all that stood then, in order of time."""
        ...
