"""Finding files, and putting them in order."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from edgecount.errors import EdgecountError

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif"})
BAG_SUFFIXES = (".bag", ".mcap", ".db3")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mts", ".ts", ".h264", ".h265")
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def natural_order(path: str | Path) -> list[str | int]:
    """So that frame2 comes before frame10."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", str(path)))]


def in_meant_order(paths: Sequence[str | Path]) -> list[str]:
    """The order given, unless that is a shell's, which puts part10 before part2."""
    names = list(map(str, paths))
    # Most locales sort with no regard to punctuation or case.
    collated = sorted(names, key=lambda name: "".join(filter(str.isalnum, name.casefold())))
    return sorted(names, key=natural_order) if names in (sorted(names), collated) else names


def visible_files(folder: Path) -> Iterator[Path]:
    """Anywhere below the folder, less hidden ones and what operating systems leave."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in SYSTEM_FOLDERS]
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def find_bag(path: Path) -> Path | None:
    """The file or folder of the bag that it names. A ROS 2 bag is a folder with an index in it."""
    path = path.parent if path.name == "metadata.yaml" else path
    is_bag = (path.suffix.lower() in BAG_SUFFIXES and path.is_file()) or (path / "metadata.yaml").is_file()
    return path if is_bag else None


def find_photos(paths: Iterable[str | Path]) -> list[Path]:
    """The named files, and the photos anywhere below the named folders, in natural order."""
    photos: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            found = [file for file in visible_files(path) if file.suffix.lower() in PHOTO_SUFFIXES]
            if not found:
                raise EdgecountError(f"{path} holds no photos. Name a folder of JPEG, PNG, HEIC, TIFF or WebP files.")
            photos += sorted(sorted(found), key=natural_order)
        elif path.exists():
            photos.append(path)
        else:
            raise EdgecountError(f"{path} does not exist. Check the path.")
    return photos
