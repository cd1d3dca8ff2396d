"""The one exception that means "the input is wrong", as opposed to a bug."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class EdgecountError(Exception):
    """A mistake that the user can fix. Its message names the cause and the fix."""


def refuse_to_overwrite(*files: Path, fix: str = "Choose another --out.") -> None:
    for file in files:
        if file.exists():
            raise EdgecountError(f"{file} exists already, and is never overwritten. {fix}")


def refuse_if_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise EdgecountError(f"{folder} is a file. Give --out a folder.")


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports that need an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EdgecountError(
            f"This command needs {error.name}. In edgecount's folder, install the extra: pip install '.[{name}]'"
        ) from None
