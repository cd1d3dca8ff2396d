"""The pictures that an engine is calibrated and checked on."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgecount.detection.processing import resize
from edgecount.errors import EdgecountError
from edgecount.evaluation.render import Renderer
from edgecount.evaluation.scene import Scene
from edgecount.sources.listing import find_photos
from edgecount.sources.photos import read_photo
from edgecount.types import Image, Size

RENDERED_FRAMES = 8
MAX_PHOTOS = 256
MIN_CALIBRATION_PHOTOS = 16
CHECK_EVERY = 4


def rendered_frames(size: Size) -> list[Image]:
    rows = (Renderer(Scene(size=size, length_m=0.1, seed=seed)) for seed in itertools.count())
    return [next(iter(row)).image for row in itertools.islice(rows, RENDERED_FRAMES)]


def calibration_frames(photos: Sequence[str | Path], size: Size) -> tuple[list[Image], list[Image]]:
    """Those to calibrate on, and every fourth, which is kept back to check the result."""
    frames = photo_frames(photos, size)
    if len(frames) < MIN_CALIBRATION_PHOTOS:
        raise EdgecountError(f"INT8 needs {MIN_CALIBRATION_PHOTOS} or more calibration photos, not {len(frames)}.")
    return [frame for index, frame in enumerate(frames) if index % CHECK_EVERY], frames[::CHECK_EVERY]


def photo_frames(photos: Sequence[str | Path], size: Size) -> list[Image]:
    """An even choice of the photos. Each fills `size` as a frame would, and what overhangs is cut off."""
    paths, frames = find_photos(photos), []
    for index in np.unique(np.linspace(0, len(paths) - 1, MAX_PHOTOS).round().astype(int)):
        image = read_photo(paths[index])
        height, width = image.shape[:2]
        scale = min(width / size.width, height / size.height)
        left, top = int((width - scale * size.width) / 2), int((height - scale * size.height) / 2)
        frames.append(resize(image[top : height - top, left : width - left], size))
    return frames
