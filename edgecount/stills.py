"""Counting in still photos."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edgecount.detection.detector import Detector
from edgecount.detection.tiles import MAX_TILES, count_tiles, detect_at_best_scale, detect_tiled, may_need_tiles
from edgecount.errors import EdgecountError, refuse_to_overwrite
from edgecount.options import check_conf
from edgecount.outputs.drawing import draw_detections
from edgecount.sources.listing import find_photos
from edgecount.sources.photos import read_photo, read_reduced, write_photo
from edgecount.types import Detections, Size

READ_AHEAD = 2
MIN_TILE_PX = 64
DECODED_SIDE = 1.25
"""A JPEG is decoded at no less than this many times the model's size."""


class PhotoCount(NamedTuple):
    path: Path
    detections: Detections
    error: str | None = None
    """Why the photo could not be read. It then has no detections."""


def count_photos(
    photos: Iterable[str | Path] | str | Path,
    detector: Detector | None = None,
    *,
    conf: float | None = None,
    soft_nms: bool = False,
    tile: int | None = None,
    out: str | Path | None = None,
    labels: str | Path | None = None,
    label_format: str = "yolo",
) -> Iterator[PhotoCount]:
    """Count in photos, or folders of them, one after another. With `out`, save an annotated copy of each there.

    `tile` is the side of a tile in the photo's pixels, or 0 for none. By default tiles are used where objects are tiny.
    With `labels`, the photos and their boxes are saved there as a dataset.
    """
    check_conf(conf)
    if tile and tile < MIN_TILE_PX:
        raise EdgecountError(f"--tile takes a side of {MIN_TILE_PX} pixels or more, or 0 for no tiles.")
    paths = find_photos([photos] if isinstance(photos, str | Path) else photos)
    copies = _copy_paths(paths, Path(out)) if out is not None else {}
    detector = detector or Detector()
    side, detect = round(DECODED_SIDE * detector.info.size), partial(detector.detect, min_score=conf, soft_nms=soft_nms)
    with ExitStack() as stack:
        readers, writer = stack.enter_context(ThreadPoolExecutor(READ_AHEAD)), None
        if labels is not None:
            from edgecount.datasets.writing import LabelWriter

            writer = stack.enter_context(closing(LabelWriter(Path(labels), label_format, detector.info.names)))
        reading = deque(readers.submit(read_reduced, path, side) for path in paths[:READ_AHEAD])
        for index, path in enumerate(paths, READ_AHEAD):
            reading.extend(readers.submit(read_reduced, later, side) for later in paths[index : index + 1])
            try:
                image, size = reading.popleft().result()
                if tile and count_tiles(size, tile) > MAX_TILES:
                    raise EdgecountError(f"{path} would need over {MAX_TILES:,} tiles. Give a larger --tile.")
            except (EdgecountError, OSError) as error:
                yield PhotoCount(path, Detections(), str(error))
                continue
            detections = detect(image, original=size)
            tiled = tile is None and may_need_tiles(detect, image, size, detector.info.size, detections)
            if (tile or tiled or copies) and Size.of(image) != size:
                image = read_photo(path)
            if tile:
                detections = detect_tiled(detect, image, tile, detections)
            elif tiled:
                detections = detect_at_best_scale(detect, image, detector.info.size, detections)
            if writer:
                writer.add(path, size, detections)
            if path in copies:
                draw_detections(image, detections, detector.info.names)
                write_photo(copies[path], image)
            yield PhotoCount(path, detections)


def _copy_paths(photos: list[Path], out: Path) -> dict[Path, Path]:
    """The photos' folders are mirrored and their suffixes kept, so that no two copies share a name."""
    whole = {photo: Path(os.path.abspath(photo)) for photo in photos}  # noqa: PTH100 (resolve would follow links)
    root = os.path.commonpath([path.parent for path in whole.values()]) if photos else ""
    copies = {}
    for photo, path in whole.items():
        copy = out / path.relative_to(root)
        copy = copy if copy.suffix.lower() in (".jpg", ".jpeg") else copy.with_name(copy.name + ".jpg")
        refuse_to_overwrite(copy)
        copies[photo] = copy
    return copies
