"""What the live page shows. All of it is worked out on the page's threads."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from edgecount.counting.results import CropObject
from edgecount.outputs.drawing import draw_objects
from edgecount.outputs.output import Step

BINS = 48
BIN_LENGTHS = 0.25
BIN_S = 1.0
"""A bin is this many picture lengths along the row or, where the rule knows no places, seconds."""
QUALITY = 75


def annotated_jpeg(step: Step | None) -> bytes | None:
    if step is None or step.frame.image is None:
        return None
    image = step.frame.image.copy()
    draw_objects(image, step)
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()


def density_strip(objects: Iterable[CropObject], step: Step | None) -> dict[str, Any]:
    """Objects per bin behind the camera, oldest first. The bins keep their places, so the strip does not flicker."""
    distance = step.counts.distance if step else None
    width, unit = (BIN_S, "seconds") if distance is None else (BIN_LENGTHS, "picture lengths")
    places = np.array([found.time_s if distance is None else found.distance for found in objects], float)
    here = (step.frame.time_s if step else 0) if distance is None else distance
    onward = -1 if distance is not None and len(places) and np.median(places) > here else 1
    behind = (np.floor(onward * here / width) - np.floor(onward * places / width)).astype(np.int64)
    counts = np.bincount(behind[(behind >= 0) & (behind < BINS)], minlength=BINS)
    return {"counts": counts[::-1].tolist(), "span": f"{BINS * width:g} {unit}"}
