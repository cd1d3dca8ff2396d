"""Choosing the folder that a run writes to."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from edgecount.errors import EdgecountError, refuse_if_file
from edgecount.outputs.report import DERIVED_FILES
from edgecount.outputs.schema import RECORD_NAME
from edgecount.sources.kept import RECORDING_NAME

VIDEO_NAME = "annotated.mp4"
DEFAULT_PARENT = Path("runs")


def last_folder(parent: Path = DEFAULT_PARENT) -> Path | None:
    """The highest of runs/001, runs/002 and so on."""
    numbered = [path for path in parent.glob("*") if path.name.isdecimal()]
    return max(numbered, key=lambda path: int(path.name), default=None)


def next_folder(parent: Path = DEFAULT_PARENT) -> Path:
    last = last_folder(parent)
    return parent / f"{int(last.name) + 1 if last else 1:03d}"


def refuse_if_used(folder: Path) -> None:
    refuse_if_file(folder)
    for name in (RECORD_NAME, f"{RECORD_NAME}-wal", VIDEO_NAME, f"{RECORDING_NAME}/000001.mkv", *DERIVED_FILES):
        if os.path.lexists(folder / name):
            raise EdgecountError(
                f"{folder} holds an earlier run ({name}), which is never overwritten. "
                "Choose another --out, or carry it on with --resume."
            )


class Claim:
    """Keeps every other run out of a folder, until it is closed or the process dies."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._descriptor = folder, os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise EdgecountError(f"Another run is writing to {folder}. Stop it, or choose another --out.") from None

    def close(self) -> None:
        os.close(self._descriptor)


def make_next_folder(parent: Path = DEFAULT_PARENT) -> Path:
    parent.mkdir(exist_ok=True)
    while True:
        with suppress(FileExistsError):  # another process took it just now
            (folder := next_folder(parent)).mkdir()
            return folder


def claim_new(folder: Path | None) -> Claim:
    """Make the folder, by default the next under runs/."""
    folder = folder or make_next_folder()
    folder.mkdir(parents=True, exist_ok=True)
    claim = Claim(folder)
    try:
        refuse_if_used(folder)
    except EdgecountError:
        claim.close()
        raise
    return claim
