"""A small picture of each counted object, so that a person can audit the count."""

import itertools
from pathlib import Path

import cv2
import numpy as np

from edgecount.detection.processing import resize
from edgecount.errors import EdgecountError, refuse_to_overwrite
from edgecount.outputs.drawing import COUNTED, draw_caption
from edgecount.outputs.output import Step
from edgecount.outputs.report import Record
from edgecount.types import Image, Size

SURROUNDINGS = 0.8
"""A thumbnail reaches this many of the box's longer sides from its centre."""
MAX_SIDE_PX = 96
QUALITY = 80
LOOK_EVERY = 5
"""Frames. A newly counted object is taken at once."""
BETTER = 1.2
"""A view takes the place of an earlier one if its score is this much higher."""
CUT_SHARE = 0.3
"""What a view is worth if the picture's edge cuts it."""
REMEMBERED = 5000
SHEET_COLUMNS, SHEET_ROWS, TILE_PX = 12, 10, 128

Crop = tuple[Image, tuple[int, int, int, int]]
"""With the object's box in it."""


class Photographer:
    def __init__(self) -> None:
        self._worth: dict[int, float] = {}
        self._frames = 0

    def see(self, step: Step) -> list[tuple[int, Crop]]:
        """The new and the better views in this frame, by object."""
        image, counts, seen = step.frame.image, step.counts, step.tracks.detections
        self._frames += 1
        if image is None:
            return []
        wanted = {found.id for found in counts.news.objects if found.id not in self._worth}
        if not wanted and self._frames % LOOK_EVERY:
            return []
        (height, width), crops = image.shape[:2], []
        for row, index in enumerate(counts.ids.tolist()):
            if not (index in wanted or (index in self._worth and not self._frames % LOOK_EVERY)):
                continue
            x1, y1, x2, y2 = (side * width / step.frame.size.width for side in seen.boxes[row].tolist())
            cut = min(x1, y1, width - x2, height - y2) < 1
            worth = float(seen.scores[row]) * (CUT_SHARE if cut else 1)
            if worth > BETTER * self._worth.get(index, 0):
                self._worth[index], reach = worth, SURROUNDINGS * max(x2 - x1, y2 - y1) + 2
                left, top = (max(0, round(middle / 2 - reach)) for middle in (x1 + x2, y1 + y2))
                crop = image[top : round((y1 + y2) / 2 + reach), left : round((x1 + x2) / 2 + reach)]
                scale = min(1, MAX_SIDE_PX / max(crop.shape[:2])) if crop.size else 0
                if scale:
                    a, b, c, d = (round(scale * side) for side in (x1 - left, y1 - top, x2 - left, y2 - top))
                    crop = resize(crop, Size.of(crop).fit(MAX_SIDE_PX)) if scale < 1 else crop.copy()
                    crops.append((index, (crop, (a, b, c, d))))
        if len(self._worth) > 2 * REMEMBERED:
            self._worth = dict(list(self._worth.items())[-REMEMBERED:])
        return crops


def encode_thumbnail(crop: Image, box: tuple[int, int, int, int]) -> bytes:
    cv2.rectangle(crop, box[:2], box[2:], COUNTED)
    return cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()


def write_sheets(record: Record) -> Path:
    """Pages of the counted objects in the order of passing, each with its id. Returns their folder."""
    folder, objects, number = record.path.with_name("thumbnails"), record.standing("counted"), 0
    if not record.rows("SELECT 1 FROM thumbnails").fetchone():
        raise EdgecountError(f"{record.path} has no thumbnails. They need pictures, and a count above 0.")
    refuse_to_overwrite(folder, fix="Move it away first.")
    folder.mkdir()
    while page := list(itertools.islice(objects, SHEET_COLUMNS * SHEET_ROWS)):
        sheet = np.full((-(-len(page) // SHEET_COLUMNS) * TILE_PX, SHEET_COLUMNS * TILE_PX, 3), 25, np.uint8)
        for place, found in enumerate(page):
            top, left = (TILE_PX * at for at in divmod(place, SHEET_COLUMNS))
            tile, jpeg = sheet[top : top + TILE_PX, left : left + TILE_PX], record.thumbnail(found.id)
            if jpeg and (crop := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)) is not None:
                width, height = size = Size.of(crop).fit(TILE_PX - 2)
                tile[:height, :width] = resize(crop, size)
            draw_caption(tile, str(found.id), 0.6)
        number += 1
        (folder / f"{number:04d}.jpg").write_bytes(cv2.imencode(".jpg", sheet)[1].tobytes())
    return folder
