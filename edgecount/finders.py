"""Where a run's boxes come from: a model, or a file."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from edgecount.detection.cores import CpuPlan, return_freed_memory
from edgecount.detection.detector import Detector
from edgecount.detection.model import Model, open_model
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions, choose_classes
from edgecount.sources.mot import MotFile
from edgecount.sources.source import Source
from edgecount.tracking.bytetrack import TrackerSettings
from edgecount.tracking.flow import FlowSettings
from edgecount.types import Detections, Frame, OnProgress, Size

DETECTIONS_THRESHOLD = 0.5


class ModelBoxes:
    """A camera's frame gets every core. A recording's frames get one each, and are detected side by side."""

    def __init__(self, source: Source, options: RunOptions, on_progress: OnProgress) -> None:
        plan = CpuPlan.for_throughput(options.threads, options.precision)._replace(cached=True)
        plan = plan._replace(workers=1, threads=options.threads) if source.live else plan
        detector = Detector(
            _model(options), options.backend, source.size, on_progress, classes=options.classes, plan=plan
        )
        self._detector, self.ahead = detector, 1 if detector.workers == 1 else 2 * detector.workers
        self._workers = ThreadPoolExecutor(detector.workers, "edgecount-detect")
        self._pending: dict[int, Future[Detections]] = {}
        self.threshold = options.conf or detector.info.threshold
        self.longest_side = max(detector.info.scaled(source.size))
        self._weak_score = TrackerSettings.for_threshold(self.threshold).weak_score
        self.description = {
            "names": detector.info.names,
            "model": str(options.model),
            "model_sha256": hashlib.sha256(detector.path.read_bytes()).hexdigest(),
            "backend": detector.backend,
            "precision": detector.precision,
            "input_size": detector.info.size,
            "why_not_gpu": detector.why_not_gpu,
        }
        return_freed_memory()

    def send_ahead(self, frame: Frame) -> Frame:
        """On the source's thread, so that this frame's upload or inference overlaps the last one's."""
        assert frame.image is not None
        if self._detector.workers > 1:
            self._pending[frame.number] = self._workers.submit(self._find, frame)
        else:
            self._detector.upload(frame.image, frame.size)
        return frame

    def detect(self, frame: Frame) -> Detections:
        return self._pending.pop(frame.number).result() if self._pending else self._find(frame)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)

    def _find(self, frame: Frame) -> Detections:
        assert frame.image is not None
        return self._detector.detect(frame.image, self._weak_score, frame.size, spent_s=frame.spent_s)


def _model(options: RunOptions) -> Model:
    """Other tools' looser NMS leaves second boxes on an object, which would become second tracks."""
    model = open_model(options.model, options.layout).at_size(options.input_size)
    return replace(model, info=replace(model.info, nms_iou=None))


class FileBoxes:
    ahead = 1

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
