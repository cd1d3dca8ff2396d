"""Counting in still photos."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from edgecount.detection.cores import CpuPlan
from edgecount.detection.detector import Detector
from edgecount.detection.tiles import MAX_TILES, count_tiles, detect_at_best_scale, detect_tiled, may_need_tiles
from edgecount.errors import EdgecountError, refuse_to_overwrite
from edgecount.options import check_conf
from edgecount.outputs.drawing import draw_detections
from edgecount.sources.photos import find_photos, read_photo, read_reduced, write_photo
from edgecount.types import Detections, Image, Size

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
    detector = detector or Detector(plan=plan_for(len(paths)))
    side, detect = round(DECODED_SIDE * detector.info.size), partial(detector.detect, min_score=conf, soft_nms=soft_nms)

    def read(path: Path) -> tuple[Image, Size]:
        image, size = read_reduced(path, side)
        if tile and count_tiles(size, tile) > MAX_TILES:
            raise EdgecountError(f"{path} would need over {MAX_TILES:,} tiles. Give a larger --tile.")
        return image, size

    def count(path: Path, reading: Callable[[], tuple[Image, Size]]) -> tuple[PhotoCount, Size | None]:
        try:
            image, size = reading()
        except (EdgecountError, OSError) as error:
            return PhotoCount(path, Detections(), str(error)), None
        detections = detect(image, original=size)
        tiled = tile is None and may_need_tiles(detect, image, size, detector.info.size, detections)
        if (tile or tiled or copies) and Size.of(image) != size:
            image = read_photo(path)
        if tile:
            detections = detect_tiled(detect, image, tile, detections)
        elif tiled:
            detections = detect_at_best_scale(detect, image, detector.info.size, detections)
        if path in copies:
            draw_detections(image, detections, detector.info.names)
            write_photo(copies[path], image)
        return PhotoCount(path, detections), size

    def start(path: Path) -> Callable[[], tuple[PhotoCount, Size | None]]:
        """Where the detector has one worker, only the reading is done ahead."""
        if detector.workers > 1:
            return pool.submit(count, path, partial(read, path)).result
        return partial(count, path, pool.submit(read, path).result)

    with ExitStack() as stack:
        pool, writer = stack.enter_context(ThreadPoolExecutor(max(READ_AHEAD, detector.workers))), None
        if labels is not None:
            from edgecount.datasets.writing import LabelWriter

            writer = stack.enter_context(closing(LabelWriter(Path(labels), label_format, detector.info.names)))
        waiting = map(start, paths)
        started = deque(islice(waiting, READ_AHEAD * detector.workers))
        while started:
            started.extend(islice(waiting, 1))
            counted, size = started.popleft()()
            if writer and size:
                writer.add(counted.path, size, counted.detections)
            yield counted


def plan_for(photos: int) -> CpuPlan:
    """A lone photo gets every core."""
    return CpuPlan.for_throughput() if photos > 1 else CpuPlan()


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
