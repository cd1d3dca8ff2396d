"""The landmark map, the default rule: count places, not tracks."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from edgecount.counting._map import Core
from edgecount.counting.ids import IdSet
from edgecount.counting.layers import LayerSettings, far_layer_from
from edgecount.counting.results import Counts, CropObject, Event, Memory, News, Standard
from edgecount.types import Detections, Expected, Flow, Tracks

MEMORY_VERSION = 1
"""Of the bytes that `save` gives. A change to the structs in `_memory.pxd` needs the next, and a migration."""
_NO_FLOW = Flow(np.zeros(0, np.int64), np.zeros((0, 2)))
_MESSAGES = {
    "new_stretch": "Lost the place along the row, so a new stretch starts. Crop seen again from here counts again.",
    "rejoined": "Found the place again. The new stretch is joined to the one before.",
    "row_behind": "A separate row shows behind this one and is left out. `--rows all` counts it.",
    "moving_objects": "The objects themselves move, so this count is unsure. With a fixed camera, use `--rule line`.",
}


@dataclass(frozen=True)
class MapSettings:
    """Lengths are in depths of the crop and angles in radians, so nothing depends on the mounting or the lens."""

    acceleration: float = 0.45
    """Along the row, per root second: enough for a robot that stops within a quarter of a second."""
    side_acceleration: float = 0.06
    """Across it, per unit of pace. This lets the direction of travel be learnt, and bend."""
    bounce: float = 0.02
    """Of the camera's position, per root second."""
    shake: float = 0.02
    shake_s: float = 0.7
    """The size of the camera's turning about its mounting, and the time in which it returns."""
    distortion_drift: float = 0.02
    map_drift: float = 0.007
    depth_drift: float = 0.03
    """How fast the lens, places and depths grow unsure, per root depth travelled. Early errors fade by it."""
    sway_s: float = 0.6
    """How long a boll's sway, or an error of its box, lasts. Their size is learnt."""
    hidden_part: float = 1.2
    """A partial box's likely offset, over half of what is missing. Above 1, since the same error repeats."""
    size_sd: float = 0.25
    """Of a box's sides, relative to its landmark's."""
    gate: float = 16.0
    """No box farther than this (squared Mahalanobis distance) is a landmark's, unless its track says so."""
    new_object: float = 1.0
    """New objects per frame and unit of picture area: what a match has to beat."""
    same_track: float = 8.0
    """The odds that ByteTrack's word adds to a match."""
    merge_distance: float = 9.0
    """Within this squared Mahalanobis distance, two landmarks are in one place."""
    merge_slack: float = 0.2
    """A place may be off by this share of its object's size, since boxes cover only what shows."""
    return_gain: float = 0.25
    """The share of a returning landmark's offset that is passed on to the old map around it."""
    lost_sd: float = 0.06
    """About one object's width. A camera less sure of its travel than this cannot match single objects."""
    relocate_odds: float = 4.0
    """The log odds that a vote needs to move the camera far."""
    unrest_limit: float = 0.3
    """The share of recent boxes that were new or would not stay put. Above it, the objects themselves move."""
    doubt_limit: float = 7.0
    """This many more new objects than recognised ones, where old crop should be, mean another row."""


class MapCounter:
    """Counts a still crop from a moving camera. Each object counts once, however often it is hidden or passed."""

    def __init__(
        self,
        size: tuple[int, int],
        threshold: float = 0.5,
        *,
        all_rows: bool = False,
        settings: MapSettings = MapSettings(),
    ) -> None:
        """`size` is the frames' width and height. `all_rows` also counts a row that shows behind the nearest."""
        self._core = Core(asdict(settings), asdict(Standard(threshold)), *size)
        self._unrest_limit = settings.unrest_limit
        self._voting_score = 0.5 * threshold
        self._layers = None if all_rows else LayerSettings()
        self._counted = IdSet()
        self._latest: dict[int, CropObject] = {}
        self._far_from = math.inf
        self._unjudged = 0
        self._said: set[str] = set()

    @property
    def total(self) -> int:
        return len(self._counted)

    def predict(self, time_s: float, flow: Flow | None, detections: Detections) -> Expected:
        """Find the camera's pose in this frame, and from it where each track should show."""
        return Expected(
            *self._core.predict(time_s, *(flow or _NO_FLOW), detections.boxes, detections.scores, self._voting_score)
        )

    def update(self, tracks: Tracks) -> Counts:
        seen = tracks.detections
        ids, counted, recognised = self._core.update(seen.boxes, seen.scores, seen.classes, tracks.ids)
        news = self._take_news(judge_after=max(4, len(self._latest) // 25, len(ids) // 2))
        if self._far_from < math.inf:
            counted = np.array([index in self._counted for index in ids.tolist()], bool)
        return Counts(self.total, ids, counted, recognised, self._core.distance, news)

    def finish(self) -> News:
        self._core.finish()
        return self._take_news(judge_after=0)

    def next_segment(self) -> None:
        self._core.forget_the_row()

    def save(self) -> Memory:
        far_from = self._far_from if self._far_from < math.inf else None
        notes = {"version": MEMORY_VERSION, "far_from": far_from, "said": sorted(self._said)}
        return Memory(notes, *self._core.save())

    def restore(self, memory: Memory, objects: Iterable[CropObject]) -> None:
        if memory.notes["version"] != MEMORY_VERSION:
            raise ValueError("the map was saved by a newer edgecount")
        self._core.restore(memory.state, memory.filed)
        self._far_from, self._said = memory.notes["far_from"] or math.inf, set(memory.notes["said"])
        latest: deque[CropObject] = deque(maxlen=self._layers.window if self._layers else 0)
        for found in objects:
            self._counted.put(found.id, found.status == "counted")
            latest.append(found)
        self._latest = {found.id: found for found in latest if found.depth and found.stretch == latest[-1].stretch}

    def _take_news(self, judge_after: int) -> News:
        reports, merges, events = self._core.take_news()
        news = News(merges=merges, events=[Event(kind, _MESSAGES[kind]) for kind in events])
        if "new_stretch" in events:  # another row may stand at another distance
            self._far_from, self._latest = math.inf, {}
        for report in reports:
            report["depth"] = report["depth"] if report["depth"] > 0 else None
            self._enter(CropObject(**report), news)
        for ended, _ in merges:
            self._counted.put(ended, False)
            self._latest.pop(ended, None)
        if self._core.unrest > self._unrest_limit:
            self._say_once("moving_objects", news)
        if self._layers and self._latest and self._unjudged >= judge_after:
            self._judge_layers(self._layers, news)
        return news

    def _enter(self, found: CropObject, news: News) -> None:
        behind = found.depth is not None and found.depth > self._far_from
        found = found._replace(status="row_behind" if behind else "counted")
        self._counted.put(found.id, not behind)
        news.objects.append(found)
        if self._layers and found.depth is not None:
            self._unjudged += found.id not in self._latest
            self._latest[found.id] = found

    def _judge_layers(self, settings: LayerSettings, news: News) -> None:
        latest = list(self._latest.values())
        _, depths, areas = zip(
            *sorted((found.distance, found.depth, found.width * found.height) for found in latest), strict=True
        )
        self._far_from = far_layer_from(depths, np.sqrt(areas), self._far_from, settings)
        for found in latest:
            if ((found.depth or 0) > self._far_from) == (found.status == "counted"):
                self._enter(found, news)
        for found in latest[: -settings.window]:
            del self._latest[found.id]
        self._unjudged = 0
        if self._far_from < math.inf:
            self._say_once("row_behind", news)

    def _say_once(self, kind: str, news: News) -> None:
        if kind not in self._said:
            self._said.add(kind)
            news.events.append(Event(kind, _MESSAGES[kind]))
