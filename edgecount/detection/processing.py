"""What happens to a picture before the network, and to its boxes after."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecount.detection._nms import boxes_held, survivors
from edgecount.types import Detections, Floats, Image, Size

STRIDE = 32
"""A network's input sides are multiples of this."""
PAD_GREY = 114
NMS_IOU = 0.5
SOFT_NMS_SIGMA = 0.3
INSIDE_SHARE = 0.7
MEMBER_SCORE_SHARE = 0.6
"""A box holds another if it covers `INSIDE_SHARE` of it, and that one has at least this share of its score."""
CLUSTER_SCORE_SHARE = 0.04
"""What is left of the score of a box that holds two others: too little to count or to track."""


def resize(image: Image, size: Size) -> Image:
    """Scale without aliasing. Halving and then interpolating is far quicker than an area filter."""
    while image.shape[1] >= 2 * size.width and image.shape[0] >= 2 * size.height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image if Size.of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def padded(size: Size) -> Size:
    """Grown to the next multiple of the stride, and no further."""
    return Size(*(side + -side % STRIDE for side in size))


def letterbox(image: Image, size: Size) -> Image:
    """Scale to `size`, then pad right and below."""
    image = resize(image, size)
    right, below = (-side % STRIDE for side in size)
    if below or right:
        image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3)
    return np.ascontiguousarray(image)


def select_boxes(
    rows: NDArray[Any],
    min_score: float,
    scaled: Size,
    original: Size,
    *,
    soft_nms: bool = False,
    plain_iou: float | None = None,
) -> Detections:
    """The network's rows (box, score, class) after the threshold and NMS, in the original's pixels.

    With `plain_iou`, NMS works at that IoU, and boxes around clusters are left as they are.
    """
    rows = rows[rows[:, 4] >= min_score].astype(np.float64)
    boxes = rows[:, :4] * np.divide((*original, *original), (*scaled, *scaled))
    np.clip(boxes, 0, (*original, *original), out=boxes)
    found = Detections(boxes, np.where((boxes[:, 2:] > boxes[:, :2]).all(1), rows[:, 4], 0), rows[:, 5])
    found = soften(found, min_score) if soft_nms else suppress(found, plain_iou or NMS_IOU)
    if not plain_iou:
        # A box around two objects that have boxes of their own is not a third object.
        found.scores[boxes_held(found.boxes, found.scores, INSIDE_SHARE, MEMBER_SCORE_SHARE) >= 2] *= (
            CLUSTER_SCORE_SHARE
        )
    order = np.argsort(-found.scores, kind="stable")
    return found[order[found.scores[order] >= min_score]]


def suppress(found: Detections, max_iou: float = NMS_IOU) -> Detections:
    """NMS. It ignores the class: one object seen as two classes is still one object to count."""
    return found[survivors(found.boxes, found.scores, np.argsort(-found.scores, kind="stable"), max_iou)]


def soften(found: Detections, min_score: float) -> Detections:
    """Gaussian Soft-NMS (Bodla et al. 2017): a better box lowers the scores of those that overlap it."""
    decay = np.exp(-np.square(box_iou(found.boxes, found.boxes)) / SOFT_NMS_SIGMA)
    waiting, kept, scores = found.scores.copy(), [], []
    while len(waiting) and waiting[best := waiting.argmax()] >= max(min_score, 1e-9):
        kept.append(best)
        scores.append(waiting[best])
        waiting *= decay[best]
        waiting[best] = 0
    return Detections(found.boxes[kept], scores, found.classes[kept])


def box_iou(first: Floats, second: Floats) -> Floats:
    """Of every pair."""
    shared = _shared_area(first, second)
    return np.asarray(shared / np.maximum(_area(first)[:, None] + _area(second) - shared, 1e-12))


def _area(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _shared_area(first: Floats, second: Floats) -> Floats:
    across, down = (
        np.minimum.outer(first[:, i + 2], second[:, i + 2]) - np.maximum.outer(first[:, i], second[:, i])
        for i in (0, 1)
    )
    return np.asarray(np.maximum(across, 0) * np.maximum(down, 0))
