"""Counting in still photos."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2

from edgecount.detection.detector import Detector
from edgecount.errors import EdgecountError
from edgecount.options import check_conf
from edgecount.outputs.drawing import draw_detections
from edgecount.sources.photos import find_photos, read_photo
from edgecount.types import Detections, Image

READ_AHEAD = 2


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
    out: str | Path | None = None,
) -> Iterator[PhotoCount]:
    """Count in photos, or folders of them, one after another. With `out`, save an annotated copy of each there."""
    check_conf(conf)
    paths = find_photos([photos] if isinstance(photos, str | Path) else photos)
    copies = _copy_paths(paths, Path(out)) if out is not None else {}
    detector = detector or Detector()
    with ThreadPoolExecutor(READ_AHEAD) as readers:
        reading: deque[Future[Image]] = deque(readers.submit(read_photo, path) for path in paths[:READ_AHEAD])
        for index, path in enumerate(paths, READ_AHEAD):
            reading.extend(readers.submit(read_photo, later) for later in paths[index : index + 1])
            try:
                image = reading.popleft().result()
            except (EdgecountError, OSError) as error:
                yield PhotoCount(path, Detections(), str(error))
                continue
            detections = detector.detect(image, conf)
            if path in copies:
                draw_detections(image, detections, detector.info.names)
                copies[path].parent.mkdir(parents=True, exist_ok=True)
                copies[path].write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
            yield PhotoCount(path, detections)


def _copy_paths(photos: list[Path], out: Path) -> dict[Path, Path]:
    """The photos' folders are mirrored and their suffixes kept, so that no two copies share a name."""
    whole = {photo: Path(os.path.abspath(photo)) for photo in photos}  # noqa: PTH100 (resolve would follow links)
    root = os.path.commonpath([path.parent for path in whole.values()]) if photos else ""
    copies = {}
    for photo, path in whole.items():
        copy = out / path.relative_to(root)
        copy = copy if copy.suffix.lower() in (".jpg", ".jpeg") else copy.with_name(copy.name + ".jpg")
        if copy.exists():
            raise EdgecountError(f"{copy} exists already, and is never overwritten. Choose another --out.")
        copies[photo] = copy
    return copies
