"""What happens to a picture before the network, and to its boxes after."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecount.types import Detections, Flags, Floats, Image, Size

STRIDE = 32
"""A network's input sides are multiples of this."""
PAD_GREY = 114
NMS_IOU = 0.5
INSIDE_SHARE = 0.7
MEMBER_SCORE_SHARE = 0.6
"""A box holds another if it covers `INSIDE_SHARE` of it, and that one has at least this share of its score."""


def resize(image: Image, size: Size) -> Image:
    """Scale without aliasing. Halving and then interpolating is far quicker than an area filter."""
    while image.shape[1] >= 2 * size.width and image.shape[0] >= 2 * size.height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image if Size.of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def letterbox(image: Image, size: Size) -> Image:
    """Scale to `size`, then pad right and below to the next multiple of the stride, and no further."""
    image = resize(image, size)
    below, right = -size.height % STRIDE, -size.width % STRIDE
    if below or right:
        image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3)
    return np.ascontiguousarray(image)


def select_boxes(rows: NDArray[Any], min_score: float, scaled: Size, original: Size) -> Detections:
    """The network's rows (box, score, class) after the threshold and NMS, in the original's pixels."""
    rows = rows[rows[:, 4] >= min_score].astype(np.float64)
    boxes = rows[:, :4] * np.divide((*original, *original), (*scaled, *scaled))
    np.clip(boxes, 0, (*original, *original), out=boxes)
    extents = boxes[:, 2:] - boxes[:, :2]
    scores = np.where(extents.min(axis=1) > 0, rows[:, 4], 0)
    # NMS ignores the class: one object seen as two classes is still one object to count.
    kept = np.asarray(
        cv2.dnn.NMSBoxes(np.hstack([boxes[:, :2], extents]).tolist(), scores.tolist(), 0, NMS_IOU), np.intp
    )
    kept = kept[~_is_cluster(boxes[kept], scores[kept])]
    return Detections(boxes[kept], scores[kept], rows[kept, 5])


def _is_cluster(boxes: Floats, scores: Floats) -> Flags:
    """A box around two objects that have boxes of their own is not a third object."""
    x1, y1, x2, y2 = boxes.T
    across = np.minimum.outer(x2, x2) - np.maximum.outer(x1, x1)
    shared = np.maximum(across, 0) * (np.minimum.outer(y2, y2) - np.maximum.outer(y1, y1))
    holds = (shared > INSIDE_SHARE * (x2 - x1) * (y2 - y1)) & (scores > MEMBER_SCORE_SHARE * scores[:, None])
    return np.asarray(holds.sum(1) > 2)  # each box holds itself
