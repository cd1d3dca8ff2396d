"""Ultralytics' trackers, fed with our detections. They are peers to measure against, and no part of the product."""

import os
import tempfile

os.environ.update(
    YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=tempfile.gettempdir()
)

import numpy as np
from ultralytics.engine.results import Boxes
from ultralytics.trackers.track import TRACKER_MAP
from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

from edgecount.evaluation.tracks import Trajectories

NAMES = {"bytetrack": "ByteTrack", "botsort": "BoT-SORT", "tracktrack": "TrackTrack"}


def trajectories(rows):
    """From the frame number, identities and boxes of each frame."""
    return Trajectories(
        *map(np.concatenate, zip(*((np.full(len(ids), n), ids, boxes) for n, ids, boxes in rows), strict=True))
    )


class Peer:
    """With its default settings, unless others are given."""

    def __init__(self, kind, size, **settings):
        self._tracker = TRACKER_MAP[kind](
            IterableSimpleNamespace(**{**YAML.load(ROOT / f"cfg/trackers/{kind}.yaml"), **settings})
        )
        self._shape = tuple(size[::-1])

    def prepare(self, detections):
        return Boxes(
            np.column_stack([detections.boxes, detections.scores, detections.classes]).astype(np.float32), self._shape
        )

    def update(self, prepared, image=None):
        """The boxes and identities of this frame's tracks."""
        rows = np.reshape(self._tracker.update(prepared, image), (-1, 8))
        return rows[:, :4].astype(np.float64), rows[:, 4].astype(np.int64)
