"""`--resume`: where a run left off, and how the new sitting's frames follow on."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from edgecount.counting.results import Counter, Memory
from edgecount.errors import EdgecountError
from edgecount.outputs.folder import Claim, last_folder
from edgecount.outputs.report import Record
from edgecount.outputs.schema import RECORD_NAME
from edgecount.outputs.segments import RowTally
from edgecount.sources.listing import BAG_SUFFIXES, PHOTO_SUFFIXES, visible_files
from edgecount.sources.source import Source
from edgecount.types import Frame

SAME_OUTING_S = 6 * 3600
"""With no --out, a run that the clock says ended longer ago is another day's, and is left as it is."""
LONGEST_BELIEVED_S = 30 * 86400
RESTART_S = 5.0
"""Taken as the time between two sittings of a camera, where the wall clock makes no sense."""
MUST_MATCH = {
    "size": "picture size",
    "names": "classes",
    "model_sha256": "model",
    "threshold": "--conf",
    "rule": "--rule",
    "rows": "--rows",
    "line": "--line",
    "classes": "--classes",
}
SAMPLED_BYTES = 1 << 16
FOOTAGE = {*PHOTO_SUFFIXES, *BAG_SUFFIXES, ".mkv"}
"""A folder of it may also hold the run's own files, which change."""


@dataclass(frozen=True)
class Sitting:
    """One start of the program."""

    started: str
    fingerprint: str | None
    """Of its recording. None for a camera."""
    frame_shift: int = 0
    time_shift_s: float = 0.0
    """What is added to its source's frame numbers and times."""


@dataclass
class Progress:
    """How far a run has come. The defaults are a new run's."""

    sittings: list[Sitting]
    frame: int = 0
    time_s: float = 0.0
    processed: int = 0
    elapsed_s: float = 0.0
    row: RowTally = field(default_factory=RowTally)

    def follow_on(self, source: Source, longest_side: int, *, full: bool) -> Iterator[Frame]:
        """Its frames, less those that are counted already."""
        sitting = self.sittings[-1]
        if source.pace and self.frame > sitting.frame_shift:
            source.pace.begin_at(self.time_s - sitting.time_shift_s + 1e-6)
        for frame in source.frames(longest_side, full=full):
            if sitting.frame_shift:
                frame = replace(
                    frame, number=frame.number + sitting.frame_shift, time_s=frame.time_s + sitting.time_shift_s
                )
            if frame.number > self.frame:
                yield frame

    def described(self) -> dict[str, Any]:
        return {"sittings": [asdict(sitting) for sitting in self.sittings], "ending": "unfinished"}


def fingerprint(paths: Sequence[Path]) -> str | None:
    """The same for a recording that was moved or renamed, and cheap for one of any length."""
    digest = hashlib.sha256()
    for path in paths:
        files = (
            sorted(file for file in visible_files(path) if file.suffix.lower() in FOOTAGE) if path.is_dir() else [path]
        )
        digest.update(b"%d" % len(files))
        for file in files[:: max(1, len(files) // 4)]:
            with file.open("rb") as content:
                size = file.stat().st_size
                for place in (0, size // 2, max(0, size - SAMPLED_BYTES)):
                    content.seek(place)
                    digest.update(b"%d %s" % (size, content.read(SAMPLED_BYTES)))
    return digest.hexdigest() if paths else None


def resume(
    out: Path | None, description: dict[str, Any], sitting: Sitting, counter: Counter
) -> tuple[Claim, Progress] | None:
    """Restore `counter` from the run in `out`, or by default the last one under runs/. None if there is none."""
    folder = out or last_folder()
    if not folder or not (folder / RECORD_NAME).is_file():
        return None
    with ExitStack() as stack:
        claim = stack.enter_context(closing(Claim(folder)))
        with Record(folder) as record:
            _refuse_if_unlike(record, description)
            progress = _progress(record, sitting, description["fps"], is_named=out is not None)
            try:
                for notes, state in record.rows("SELECT notes, state FROM memory").fetchall():
                    filed = record.rows("SELECT * FROM landmarks WHERE object NOT IN (SELECT object FROM merges)")
                    counter.restore(Memory(json.loads(notes), state, filed), record.standing())
            except (KeyError, TypeError, ValueError) as error:
                raise EdgecountError(f"{folder} cannot be resumed: {error}. Choose another --out.") from None
        stack.pop_all()
    return claim, progress


def _refuse_if_unlike(record: Record, description: dict[str, Any]) -> None:
    folder = record.path.parent
    if record.version < 2:
        raise EdgecountError(f"{folder} comes from a release that kept no landmarks. Choose another --out.")
    for key, name in MUST_MATCH.items():
        if record.description.get(key) != json.loads(json.dumps(description.get(key))):
            raise EdgecountError(f"{folder} was counted with another {name}. Use the same, or choose another --out.")


def _progress(record: Record, sitting: Sitting, fps: float, *, is_named: bool) -> Progress:
    folder, sittings = record.path.parent, [Sitting(**entry) for entry in record.description["sittings"]]
    query = "SELECT frame, time_s, arrival_s + latency_ms / 1000 FROM frames ORDER BY frame DESC LIMIT 1"
    frame, time_s, elapsed_s = record.rows(query).fetchone() or (0, 0.0, 0.0)
    last = sittings[-1]
    if sitting.fingerprint and sitting.fingerprint == last.fingerprint:
        sitting = replace(last, started=sitting.started)
    elif sitting.fingerprint in {earlier.fingerprint for earlier in sittings} - {None}:
        raise EdgecountError(f"{folder} has counted this recording already, and gone on to another.")
    elif not is_named and (sitting.fingerprint is None) != (last.fingerprint is None):
        raise EdgecountError(f"{folder} has another kind of source.")
    else:
        pause_s = 1 / fps
        if not sitting.fingerprint:
            between = datetime.fromisoformat(sitting.started) - datetime.fromisoformat(last.started)
            pause_s = between.total_seconds() - (time_s - last.time_shift_s)
            if pause_s > SAME_OUTING_S and not is_named:
                raise EdgecountError(f"{folder} is from an earlier outing.")
            pause_s = pause_s if 0 < pause_s < LONGEST_BELIEVED_S else RESTART_S
        sitting = replace(sitting, frame_shift=frame, time_shift_s=time_s + pause_s if frame else 0.0)
    segments = record.segments()
    row = RowTally(len(segments), segments[-1].start_s if segments[1:] else RowTally().start_s, record.standing())
    processed = record.rows("SELECT count(*) FROM frames").fetchone()[0]
    return Progress([*sittings, sitting], frame, time_s, processed, elapsed_s, row)
