"""A batch's folder: which run is which video's, and which are finished."""

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgecount.errors import EdgecountError
from edgecount.files import write_whole
from edgecount.options import RunOptions
from edgecount.outputs.report import Record
from edgecount.outputs.schema import RECORD_NAME
from edgecount.resuming import fingerprint
from edgecount.sources.listing import natural_order

TABLE_NAME, TICKET_NAME = "batch.csv", "job.json"
TICKET_VERSION = 1
UNCOUNTED = ("threads", "resume", "backend")
"""The options that may change between two calls, since the count does not depend on them."""


@dataclass(frozen=True)
class Outcome:
    """A line of the table."""

    video: str
    run: str | None = None
    """Its folder's name."""
    status: str = "failed"
    """counted, skipped (it was counted before) or failed."""
    count: int | None = None
    frames: int | None = None
    seconds: float | None = None
    problem: str | None = None


class Folders:
    """Which folder is which video's. A ticket in each tells, so that videos may be moved or share a name."""

    def __init__(self, out: Path, options: RunOptions) -> None:
        self._out = out
        self._unmatched: dict[str, dict[str, Any]] = {}
        for file in sorted(out.glob(f"*/{TICKET_NAME}"), key=natural_order):
            with suppress(ValueError, KeyError, TypeError):
                ticket = json.loads(file.read_text("utf-8"))
                if ticket["version"] > TICKET_VERSION:
                    raise EdgecountError(f"{file} is from a newer edgecount. Upgrade, or choose another --out.")
                self._unmatched[file.parent.name] = {key: ticket[key] for key in ("video", "fingerprint", "options")}
        # A folder whose video never gave a frame holds nothing to keep.
        self._unmatched = {name: one for name, one in self._unmatched.items() if (out / name / RECORD_NAME).exists()}
        self._taken = {
            path.name.casefold()
            for path in out.iterdir()
            if not path.is_dir() or {file.name for file in path.iterdir()} - {TICKET_NAME}
        } | {TABLE_NAME}
        # A model or a log is the same wherever it lies.
        chosen = {name: value for name, value in options.public().items() if name not in UNCOUNTED}
        for name in ("model", "gps"):
            if chosen[name] and Path(getattr(options, name)).is_file():
                chosen[name] = hashlib.sha256(Path(getattr(options, name)).read_bytes()).hexdigest()
        self._options = json.loads(json.dumps(chosen))

    def plan(self, videos: Sequence[Path]) -> list[Outcome]:
        """Each video as skipped, failed or waiting."""
        planned, prints = {}, {}
        for video in videos:
            try:
                prints[video] = fingerprint([video])
            except OSError as error:
                planned[video] = Outcome(str(video), problem=f"{video}: {error.strerror}. Check the path.")
        # First those that are where they were, so that a copy elsewhere cannot take their folders.
        for key in (str, lambda path: Path(path).name):
            names = defaultdict(list)
            for name, ticket in self._unmatched.items():
                names[key(ticket["video"]), ticket["fingerprint"]].append(name)
            for video in (video for video in prints if video not in planned):
                if fitting := names[key(str(video.resolve())), prints[video]]:
                    planned[video] = self._again(video, fitting[0], self._unmatched.pop(fitting.pop(0)))
        for video in (video for video in prints if video not in planned):
            planned[video] = self._new(video, prints[video])
        return [planned[video] for video in videos]

    def others(self) -> Iterator[Outcome]:
        """What earlier calls counted here, of videos that this one does not name."""
        for name, ticket in self._unmatched.items():
            if done := finished(Outcome(ticket["video"], name, "skipped"), self._out):
                yield done

    def _again(self, video: Path, name: str, ticket: dict[str, Any]) -> Outcome:
        if changed := [key for key, value in ticket["options"].items() if self._options.get(key, value) != value]:
            raise EdgecountError(
                f"{self._out / name} was counted with another --{changed[0].replace('_', '-')}, and is never "
                "overwritten. Use the same, or choose another --out."
            )
        return finished(Outcome(str(video), name, "skipped"), self._out) or Outcome(str(video), name, "waiting")

    def _new(self, video: Path, content: str | None) -> Outcome:
        stem = (video.resolve().name if video.is_dir() else video.stem).lstrip(".")[:60] or "video"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        (self._out / name).mkdir(exist_ok=True)
        ticket = {"video": str(video.resolve()), "fingerprint": content, "options": self._options}
        write_whole(self._out / name / TICKET_NAME, json.dumps({"version": TICKET_VERSION} | ticket).encode())
        return Outcome(str(video), name, "waiting")


def finished(outcome: Outcome, out: Path) -> Outcome | None:
    """With its figures, if its run came to the end."""
    with suppress(EdgecountError), Record(out / str(outcome.run)) as record:
        if record.description.get("ending") == "end":
            record.write_files(replace=False)
            summary = record.summary()
            told = [
                event["message"] for event in summary.events if event["kind"] in ("source", "moving_objects", "gps")
            ]
            if kinds := sorted({mark["kind"].replace("_", " ") for mark in summary.marks}):
                told.append(f"The count may be low: {', '.join(kinds)}.")
            problem = " ".join(list(dict.fromkeys(told))[-3:]) or None
            return replace(
                outcome, count=summary.count, frames=summary.frames, seconds=summary.seconds, problem=problem
            )
    return None
