"""A loaded model."""

from pathlib import Path

import numpy as np

from edgecount.detection.backend import Infer, open_backend
from edgecount.detection.model_file import find_model, read_info
from edgecount.detection.processing import letterbox, select_boxes
from edgecount.types import Detections, Image, Size


class Detector:
    """Finds objects in pictures. Use one per thread."""

    def __init__(self, model: str | Path = "cotton", backend: str = "auto") -> None:
        """`model` is a bundled model's name or an ONNX file."""
        self.path = find_model(model)
        self._backend = open_backend(backend, self.path)
        self.backend = self._backend.name
        self.info = read_info(self._backend.metadata, self.path)
        self._compiled: dict[Size, Infer] = {}

    def detect(self, image: Image, min_score: float | None = None, original: Size | None = None) -> Detections:
        """The boxes from `min_score`, by default the model's threshold, in a BGR picture.

        If `image` is a scaled copy, `original` is the size that the boxes should refer to.
        """
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
            raise ValueError(f"expected a uint8 picture of height x width x 3, not {image.dtype} {image.shape}")
        original = original or Size.of(image)
        scaled = original.fit(self.info.size)
        pixels = letterbox(image, scaled)
        size = Size.of(pixels)
        if size not in self._compiled:
            self._compiled[size] = self._backend.compile(size)
        rows = self._compiled[size](pixels)
        return select_boxes(rows, self.info.threshold if min_score is None else min_score, scaled, original)

    def warm_up(self, size: Size) -> None:
        """Compile for pictures of this size now, so that the first frame is as quick as the rest."""
        width, height = size.fit(self.info.size)
        for _ in range(2):
            self.detect(np.zeros((height, width, 3), np.uint8), original=size)
