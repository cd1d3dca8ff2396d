"""When a recording began."""

from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import av

from edgecount.errors import EdgecountError
from edgecount.sources.listing import find_bag, natural_order
from edgecount.sources.video import open_container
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
    starts = [
        _bag_start(bag, topic) if (bag := find_bag(path)) else _video_start(path) for path in _first_parts(recordings)
    ]
    return min((start for start in starts if start and start.year >= EARLIEST_YEAR), default=None)


def _first_parts(recordings: list[Path]) -> set[Path]:
    return {*recordings[:1], *sorted(recordings, key=lambda path: natural_order(str(path)))[:1]}


def _video_start(path: Path) -> datetime | None:
    if not path.is_file():
        return None
    try:
        with open_container(str(path.absolute())) as container:
            # FFmpeg 9 joins the values of a tag that a file holds twice.
            tags = {key.lower(): value.rpartition(";")[2] for key, value in container.metadata.items()}
            length = timedelta(seconds=(container.duration or 0) / av.time_base)
        start = values.moment(tags.get("com.apple.quicktime.creationdate") or tags["creation_time"])
    except (av.FFmpegError, KeyError, ValueError):
        return None
    start = start.replace(tzinfo=start.tzinfo or timezone.utc)
    return start - length if "com.android.version" in tags else start  # Android stamps a video when it ends


def _bag_start(path: Path, topic: str | None) -> datetime | None:
    from edgecount.sources.bag import BagSource

    with suppress(EdgecountError), closing(BagSource(path, topic, realtime=False)) as bag:
        times = (datetime.fromtimestamp(time_ns / 1e9, timezone.utc) for time_ns in bag.first_ns or ())
        return next((time for time in times if time.year >= EARLIEST_YEAR), None)
    return None
