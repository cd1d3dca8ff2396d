"""A video of a window that moves over labelled photos set side by side: real pixels, and a known count."""

from contextlib import closing

import numpy as np

from edgecount.detection.processing import resize
from edgecount.outputs.video import VideoWriter
from edgecount.sources.photos import read_photo
from edgecount.types import Size

FPS = 30


def write_window(path, photos, size=Size(1280, 720), step_px=16, back_up_widths=0):  # noqa: B008
    """Write the video, and return the number of labels in it. It backs up once, two thirds of the way along."""
    images = [read_photo(photo.path) for photo in photos]
    strip = np.hstack(
        [resize(image, Size(round(image.shape[1] * size.height / image.shape[0]), size.height)) for image in images]
    )
    end = strip.shape[1] - size.width
    lefts = [*range(0, end, step_px), end]
    turn, steps_back = 2 * len(lefts) // 3, back_up_widths * size.width // step_px
    if steps_back:
        lefts = lefts[:turn] + lefts[turn : turn - steps_back : -1] + lefts[turn - steps_back :]
    with closing(VideoWriter(path, size, FPS, preset="veryfast", quality=20)) as video:
        for number, left in enumerate(lefts):
            video.add(np.ascontiguousarray(strip[:, left : left + size.width]), number / FPS)
    return sum(len(photo.labels) for photo in photos)
