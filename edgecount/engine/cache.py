"""The folder that keeps compiled kernels and models, engines and timings. All of it can be made again."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_folder(*names: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgecount"
    folder = Path(os.environ.get("EDGECOUNT_CACHE") or base, *names)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(*parts: object) -> str:
    """A name for these bytes and JSON values together."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part if isinstance(part, bytes) else json.dumps(part).encode()).digest())
    return total.hexdigest()[:20]


@contextmanager
def only_builder() -> Iterator[None]:
    """Two builds at once would spoil each other's timings, and a second camera's run can use the first's engine."""
    with (cache_folder() / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
