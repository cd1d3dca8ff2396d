"""Rows of boxes with known identities, written from the pinhole equations and apart from the simulator."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from edgecount import ByteTracker, Detections, MapCounter, TrackerSettings

SIZE = (1280, 720)
FPS = 30


def plant_row(count, seed=0, spacing_m=0.05, depth_m=(0.6, 1.0), start_m=0.9):
    """x, y, z in metres. It starts out of view, so that every object crosses the whole picture."""
    rng = np.random.default_rng(seed)
    x = start_m + spacing_m * (np.arange(count) + rng.uniform(-0.3, 0.3, count))
    z = rng.uniform(*depth_m, count)
    heights = np.cumsum(rng.uniform(0.12, 0.88, count)) % 1 - 0.5  # random, but never level with a neighbour
    return np.column_stack([x, 0.66 * z * heights, z])


def see(points, camera_m, rng=None, hidden=None, diameter_m=0.05):
    """The boxes in view from this far along the row."""
    centres = (points[:, :2] - (camera_m, 0)) / points[:, 2:] * 900 + np.divide(SIZE, 2)
    half = diameter_m / 2 * 900 / points[:, 2:]
    shown = ((centres > 0) & (centres < SIZE)).all(1)
    if hidden is not None:
        shown &= ~hidden
    boxes = np.hstack([centres - half, centres + half])[shown]
    if rng:
        boxes += rng.normal(0, 1.2, boxes.shape) + np.tile(rng.normal(0, 2, 2), 2)
    return Detections(boxes.clip(0, SIZE * 2), np.full(len(boxes), 0.85))


def route(*stops_m, speed_m_s=0.5):
    """The camera's place in each frame as it drives from stop to stop. A repeated stop is a pause of 2 s."""
    legs = []
    for start, end in pairwise(stops_m):
        steps = round(abs(end - start) / speed_m_s * FPS) or 2 * FPS
        legs.append(np.linspace(start, end, steps, endpoint=False))
    padded = np.pad(np.concatenate(legs), 3, "edge")
    return np.convolve(padded, np.ones(7) / 7, "valid")


class Result:
    """Runs a counter as the pipeline does, and applies its news as the record does."""

    def __init__(self, frames, counter=None, times=None, flows=None, reach=0.0):
        counter = counter or MapCounter(SIZE)
        tracker = ByteTracker(TrackerSettings.for_threshold(0.5, reach=reach))
        self.objects, self.events, self.steps = {}, [], []
        for index, detections in enumerate(frames):
            time_s = index / FPS if times is None else times[index]
            expected = counter.predict(time_s, flows and flows[index], detections)
            self.steps.append(counter.update(tracker.update(detections, time_s, expected)))
            self._apply(self.steps[-1].news)
        self._apply(counter.finish())
        self.counted = [found for found in self.objects.values() if found.status == "counted"]
        self.count = counter.total
        assert self.count == len(self.counted), "the live total and the recorded objects disagree"

    def _apply(self, news):
        self.objects.update({found.id: found for found in news.objects})
        for ended, _ in news.merges:
            self.objects.pop(ended, None)
        self.events += [event.kind for event in news.events]


def write_boxes(path, points, places, seed=None):
    """A MOT file of the drive. The upper and lower boxes have different classes."""
    rng = None if seed is None else np.random.default_rng(seed)
    with Path(path).open("w") as file:
        for number, place in enumerate(places, 1):
            for x1, y1, x2, y2 in see(points, place, rng).boxes:
                print(number, -1, x1, y1, x2 - x1, y2 - y1, 0.9, int(y1 > 360), -1, -1, sep=",", file=file)
        print(len(places), -1, 0, 0, 0, 0, 0, 1, -1, -1, sep=",", file=file)  # an empty box marks the last frame
