"""Where a run's boxes come from: a model, or a file."""

import hashlib
from dataclasses import replace

import numpy as np

from edgecount.detection.detector import Detector
from edgecount.detection.model import open_model
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions, choose_classes
from edgecount.sources.mot import MotFile
from edgecount.tracking.bytetrack import TrackerSettings
from edgecount.tracking.flow import FlowSettings
from edgecount.types import Detections, Frame, OnProgress, Size

DETECTIONS_THRESHOLD = 0.5


class ModelBoxes:
    def __init__(self, size: Size, options: RunOptions, on_progress: OnProgress) -> None:
        model = open_model(options.model, options.layout)
        # Other tools' looser NMS leaves second boxes on an object, which would become second tracks.
        model = replace(model, info=replace(model.info, nms_iou=None))
        self._detector = detector = Detector(model, options.backend, size, on_progress, classes=options.classes)
        self.threshold = options.conf or detector.info.threshold
        self.longest_side = max(detector.info.scaled(size))
        self._weak_score = TrackerSettings.for_threshold(self.threshold).weak_score
        self.description = {
            "names": detector.info.names,
            "model": str(options.model),
            "model_sha256": hashlib.sha256(detector.path.read_bytes()).hexdigest(),
            "backend": detector.backend,
            "why_not_gpu": detector.why_not_gpu,
        }

    def send_ahead(self, frame: Frame) -> Frame:
        """On the source's thread, so that this frame's upload overlaps the last one's inference."""
        assert frame.image is not None
        self._detector.upload(frame.image, frame.size)
        return frame

    def detect(self, frame: Frame) -> Detections:
        assert frame.image is not None
        return self._detector.detect(frame.image, self._weak_score, frame.size)


class FileBoxes:
    def __init__(self, boxes: MotFile, size: Size, options: RunOptions) -> None:
        corners = boxes.rows.boxes
        if len(corners) and np.mean((corners[:, :2] >= size).any(1)) > 0.05:
            raise EdgecountError(
                f"Many boxes in {options.detections} lie outside the {size.width}x{size.height} picture. "
                "Give the size, or the video, that they were found in."
            )
        self._boxes, self._wanted = boxes, choose_classes(options.classes, boxes.names)
        self.threshold = options.conf or DETECTIONS_THRESHOLD
        self.longest_side = 2 * FlowSettings().side_px
        self.description = {"names": boxes.names, "model": None, "backend": None, "detections": str(options.detections)}
        self._frames_before = 0

    def number_from(self, frames_before: int) -> None:
        """In a resumed run, the file's frames come after those of earlier sittings."""
        self._frames_before = frames_before

    def detect(self, frame: Frame) -> Detections:
        return self._boxes.detect(frame.number - self._frames_before).of_classes(self._wanted)
