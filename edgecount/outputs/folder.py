"""Choosing the folder that a run writes to."""

import os
from pathlib import Path

from edgecount.errors import EdgecountError
from edgecount.outputs.report import DERIVED_FILES, RECORD_NAME

VIDEO_NAME = "annotated.mp4"
DEFAULT_PARENT = Path("runs")


def next_folder() -> Path:
    """The first of runs/001, runs/002 and so on after those in use."""
    used = max((int(path.name) for path in DEFAULT_PARENT.glob("*") if path.name.isdecimal()), default=0)
    return DEFAULT_PARENT / f"{used + 1:03d}"


def refuse_if_used(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise EdgecountError(f"{folder} is a file. Give --out a folder.")
    for name in (RECORD_NAME, f"{RECORD_NAME}-wal", VIDEO_NAME, *DERIVED_FILES):
        if os.path.lexists(folder / name):
            raise EdgecountError(
                f"{folder} holds an earlier run ({name}), which is never overwritten. Choose another --out."
            )


def claim(folder: Path | None) -> Path:
    """Make the folder, by default the next under runs/, with an empty record in it. No other run can then take it."""
    while True:
        chosen = folder or next_folder()
        if folder:
            refuse_if_used(folder)
        chosen.mkdir(parents=True, exist_ok=True)
        try:
            (chosen / RECORD_NAME).touch(exist_ok=False)
        except FileExistsError:
            continue
        return chosen
