"""When a recording began."""

from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import av

from edgecount.errors import EdgecountError
from edgecount.sources.opening import BAG_SUFFIXES
from edgecount.sources.photos import natural_order
from edgecount.survey import values

EARLIEST_YEAR = 2005
"""A clock that was never set says 1904, 1970 or 2000."""


def parse_start(text: str) -> datetime:
    try:
        if values.day_comes_first([text]) is not None:
            return values.moment(text, day_first=bool(values.day_comes_first([text])))
    except ValueError:
        pass
    raise EdgecountError(f"--start takes an ISO 8601 time, as in 2026-10-03T14:05:00.5-05:00, not {text}.")


def recorded_start(recordings: list[Path], topic: str | None = None) -> datetime | None:
    """What the files themselves say. Of several parts, the earliest."""
    starts = [_bag_start(path, topic) if _is_bag(path) else _video_start(path) for path in _first_parts(recordings)]
    return min((start for start in starts if start and start.year >= EARLIEST_YEAR), default=None)


def _first_parts(recordings: list[Path]) -> set[Path]:
    return {*recordings[:1], *sorted(recordings, key=lambda path: natural_order(str(path)))[:1]}


def _is_bag(path: Path) -> bool:
    return path.suffix.lower() in BAG_SUFFIXES or path.name == "metadata.yaml" or (path / "metadata.yaml").is_file()


def _video_start(path: Path) -> datetime | None:
    if not path.is_file():
        return None
    try:
        with av.open(str(path.absolute()), metadata_errors="replace") as container:
            tags = {key.lower(): value for key, value in container.metadata.items()}
            length = timedelta(seconds=(container.duration or 0) / av.time_base)
        start = values.moment(tags.get("com.apple.quicktime.creationdate") or tags["creation_time"])
    except (av.FFmpegError, KeyError, ValueError):
        return None
    start = start.replace(tzinfo=start.tzinfo or timezone.utc)
    return start - length if "com.android.version" in tags else start  # Android stamps a video when it ends


def _bag_start(path: Path, topic: str | None) -> datetime | None:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    from edgecount.sources.bag import COMPRESSED, RAW, READ_ERRORS

    path = path.parent if path.name == "metadata.yaml" else path
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
            cameras = [c for c in reader.connections if c.msgtype in (RAW, COMPRESSED)]
            named = [c for c in cameras if c.topic.strip("/") == (topic or "").strip("/")]
            colour = [c for c in cameras if "depth" not in c.topic.lower()]
            for connection, recorded_ns, data in reader.messages(named or colour) if named or colour else ():
                message: Any = reader.deserialize(data, connection.msgtype)
                taken = datetime.fromtimestamp(
                    message.header.stamp.sec + message.header.stamp.nanosec / 1e9, timezone.utc
                )
                return taken if taken.year >= EARLIEST_YEAR else datetime.fromtimestamp(recorded_ns / 1e9, timezone.utc)
    except READ_ERRORS:
        pass
    return None
