"""Sparse optical flow on a small grey copy of each frame."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecount.detection.processing import resize
from edgecount.types import Flow, Frame, Size


@dataclass(frozen=True)
class FlowSettings:
    side_px: int = 256
    """Half the default model's input, so one exact halving makes the picture."""
    cells: int = 8
    """The picture is split this many times along its longer side, and each cell gets one corner."""
    window_px: int = 9
    levels: int = 3
    """Enough for a move of an eighth of the picture that the last frame did not foretell."""
    corner_contrast: int = 12
    max_error: float = 14.0
    """Mean grey-level change in the window. Above it the corner was covered or lost."""
    refill_share: float = 0.8
    """New corners are sought once only this share of them is left."""


class FlowMeter:
    """Follows corners spread over the picture with pyramidal Lucas-Kanade."""

    def __init__(self, settings: FlowSettings = FlowSettings()) -> None:
        self._settings = settings
        self._finder = cv2.FastFeatureDetector.create(settings.corner_contrast)
        self._grey: NDArray[Any] | None = None
        self._points: NDArray[Any] = np.zeros((0, 2), np.float32)
        self._ids = np.zeros(0, np.int64)
        self._shift = np.zeros(2, np.float32)
        self._next_id = self._refill_at = self._frames_since_refill = 0

    def measure(self, frame: Frame) -> Flow | None:
        """None for a frame with no picture."""
        if frame.image is None:
            return None
        size = frame.size.fit(self._settings.side_px)
        grey = resize(cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY), size)
        if self._grey is not None and self._grey.shape == grey.shape and len(self._points):
            self._follow(self._grey, grey)
        self._frames_since_refill += 1
        if len(self._points) <= self._refill_at or self._frames_since_refill >= 15:
            self._refill(grey)
        self._grey = grey
        return Flow(self._ids, (self._points + 0.5) * np.divide(frame.size, size))

    def _follow(self, before: NDArray[Any], after: NDArray[Any]) -> None:
        settings = self._settings
        points, found, error = cv2.calcOpticalFlowPyrLK(
            before,
            after,
            self._points,
            self._points + self._shift,
            winSize=(settings.window_px, settings.window_px),
            maxLevel=settings.levels,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        inside = (points >= 2) & (points < np.subtract(Size.of(after), 3))
        kept = (found[:, 0] > 0) & (error[:, 0] < settings.max_error) & inside[:, 0] & inside[:, 1]
        moves = np.sort((points - self._points)[kept], axis=0)
        self._shift = moves[len(moves) // 2] if len(moves) else np.zeros(2, np.float32)
        self._points, self._ids = points[kept], self._ids[kept]

    def _refill(self, grey: NDArray[Any]) -> None:
        """Give each empty cell its strongest corner, and keep at most the two oldest in any cell."""
        cells = self._settings.cells
        corners = self._finder.detect(grey)
        strongest = np.argsort([-corner.response for corner in corners], kind="stable")
        fresh = np.asarray(cv2.KeyPoint.convert(corners), np.float32).reshape(-1, 2)[strongest]
        points = np.concatenate([self._points, fresh])
        cell = (points * (cells / self._settings.side_px)).astype(np.int64) @ (1, cells)
        order = np.argsort(cell, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
        kept = rank < np.where(np.arange(len(points)) < len(self._points), 2, 1)
        self._ids = np.concatenate([self._ids, self._next_id + np.arange(len(fresh))])[kept]
        self._points = points[kept]
        self._next_id += len(fresh)
        self._refill_at = int(self._settings.refill_share * len(self._points))
        self._frames_since_refill = 0
