"""A loaded model."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgecount.detection.backend import Session, cpu_backend, open_backend
from edgecount.detection.cores import CpuPlan
from edgecount.detection.model import Model, open_model
from edgecount.detection.model_file import BUNDLED
from edgecount.detection.processing import NMS_IOU, padded, select_boxes
from edgecount.engine.machine import has_nvidia_gpu
from edgecount.errors import EdgecountError
from edgecount.options import choose_classes
from edgecount.types import Detections, Image, Laps, OnProgress, Size, no_progress

_log = logging.getLogger(__name__)


class Detector:
    """Finds objects in pictures. Only `workers` threads may use it at a time."""

    def __init__(
        self,
        model: str | Path | Model = "cotton",
        backend: str = "auto",
        size: Size | None = None,
        on_progress: OnProgress = no_progress,
        *,
        classes: Sequence[str | int] = (),
        plan: CpuPlan = CpuPlan(),
    ) -> None:
        """`model` is a bundled model's name, an ONNX file or the result of `open_model`.

        With `classes`, by name or number, only those are found.

        Given the `size` of the frames to come it warms up, `auto` takes TensorRT if that works, and OpenVINO takes a
        bundled model's INT8 form.
        """
        self.model = open_model(model)
        self.path, self.info = self.model.path, self.model.info
        self._plan, self._compiling = plan, threading.Lock()
        self._wanted = choose_classes(classes, self.info.names)
        self.why_not_gpu: str | None = None
        """Why `auto` took the CPU, on a machine that has an NVIDIA GPU."""
        if backend == "auto" and has_nvidia_gpu():
            reason = "TensorRT would build an engine for each shape of photo. Add --backend tensorrt to do so."
            if size:
                try:
                    self._open("tensorrt", size, on_progress)
                    return
                except (EdgecountError, OSError) as error:
                    reason = str(error)
            self.why_not_gpu = f"Running on the CPU, not the GPU. {reason}"
        self._open(backend, size, on_progress)
        if self.why_not_gpu:
            _log.warning(self.why_not_gpu)

    def detect(
        self,
        image: Image,
        min_score: float | None = None,
        original: Size | None = None,
        *,
        soft_nms: bool = False,
        spent_s: dict[str, float] | None = None,
    ) -> Detections:
        """The boxes from `min_score`, by default the model's threshold, in a BGR picture.

        If `image` is a scaled copy, `original` is the size that the boxes should refer to. The stages' times are
        put in `spent_s`.
        """
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
            raise ValueError(f"expected a uint8 picture of height x width x 3, not {image.dtype} {image.shape}")
        original, min_score = original or Size.of(image), self.info.threshold if min_score is None else min_score
        scaled, laps = self.info.scaled(original), Laps(spent_s)
        rows = self._session(scaled).run(image, scaled, min_score, 1 if soft_nms else self.info.nms_iou or NMS_IOU)
        laps.end("inference")
        found = select_boxes(rows, min_score, scaled, original, soft_nms=soft_nms, plain_iou=self.info.nms_iou)
        laps.end("postprocess")
        return found.of_classes(self._wanted)

    @property
    def precision(self) -> str:
        return self._backend.precision

    def upload(self, image: Image, original: Size) -> None:
        """From the source's thread, start to move the next frame to the GPU. It must not change until `detect`."""
        scaled = self.info.scaled(original)
        self._session(scaled).upload(image, scaled)

    def warm_up(self, size: Size) -> None:
        """Compile for pictures of this size now, so that the first frame is as quick as the rest."""
        width, height = self.info.scaled(size)
        for _ in range(2):
            self.detect(np.zeros((height, width, 3), np.uint8), original=size)

    def _open(self, backend: str, size: Size | None, on_progress: OnProgress) -> None:
        backend, precision = cpu_backend() if backend == "auto" else backend, self._plan.precision
        # Only a bundled model's INT8 form is known to be up to date, and only on OpenVINO to be faster.
        pays = size and backend == "openvino" and self.path.parent == BUNDLED and self.model.int8_path.is_file()
        if backend != "tensorrt" and (precision == "int8" or (precision == "auto" and pays)):
            self.model = self.model.in_int8()
        self._backend = open_backend(backend, self.model, on_progress, self._plan)
        self.backend, self.workers = backend, 1 if backend == "tensorrt" else self._plan.workers
        self._sessions: dict[Size, Session] = {}
        if size:
            self.warm_up(Size(*size))

    def _session(self, scaled: Size) -> Session:
        size = padded(scaled)
        with self._compiling:
            if size not in self._sessions:
                self._sessions[size] = self._backend.compile(size)
        return self._sessions[size]
