"""The stream that `--record` kept, as a source."""

import math
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from edgecount.errors import EdgecountError
from edgecount.sources.source import refit
from edgecount.sources.video import VideoSource
from edgecount.types import Frame

RECORDING_NAME = "recording"
TICK_S = 0.001
PARTS = "[0-9][0-9][0-9][0-9][0-9][0-9].mkv"


def find_recording(path: Path) -> Path | None:
    """Given a run's folder, or the recording in it."""
    return next((folder for folder in (path / RECORDING_NAME, path) if any(folder.glob(PARTS))), None)


class KeptSource:
    """Its frames have the times that they had in the run, gaps included."""

    coded = False
    frame_count: int | None = None
    pace = None

    def __init__(self, folder: Path, *, realtime: bool) -> None:
        self.name, self.live, self._parts = str(folder), realtime, sorted(folder.glob(PARTS))
        self.problems: list[str] = []
        for path in self._parts:
            with suppress(EdgecountError), closing(VideoSource(path)) as part:
                self.size, self.fps = part.size, part.fps
                return
        raise EdgecountError(f"{folder} holds no readable video. Check that it was copied whole.")

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        number, time_s = 0, -math.inf
        for path in self._parts:
            try:
                part = VideoSource(path, realtime=self.live)
            except EdgecountError:  # the power went just as it was begun
                self.problems.append(f"{path} holds no readable frame, and was left out.")
                continue
            with closing(part):
                part.pace.begin_at(
                    time_s + TICK_S - part.start_s
                )  # it starts at a key frame, maybe before the last ended
                before = None
                for frame in part.frames(longest_side, full=full):
                    before = number + 1 - frame.number if before is None else before
                    number, time_s = before + frame.number, part.start_s + frame.time_s
                    yield refit(replace(frame, number=number, time_s=time_s, coded=None), self.size, longest_side)
                self.problems += part.problems

    def close(self) -> None:
        """Each part is closed as it ends."""
