"""The stream that `--record` kept, as a source."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from edgecount.errors import EdgecountError
from edgecount.sources.source import refit
from edgecount.sources.video import VideoSource
from edgecount.types import Frame

RECORDING_NAME = "recording"
PARTS = "[0-9][0-9][0-9][0-9][0-9][0-9].mkv"


def find_recording(path: Path) -> Path | None:
    """Given a run's folder, or the recording in it."""
    return next((folder for folder in (path / RECORDING_NAME, path) if any(folder.glob(PARTS))), None)


class KeptSource:
    """Its frames have the times that they had in the run, gaps included."""

    coded = False
    frame_count: int | None = None

    def __init__(self, folder: Path, *, realtime: bool) -> None:
        self.name, self.live, self._parts = str(folder), realtime, sorted(folder.glob(PARTS))
        self.problems: list[str] = []
        for path in self._parts:
            with suppress(EdgecountError), closing(VideoSource(path)) as part:
                self.size, self.fps = part.size, part.fps
                return
        raise EdgecountError(f"{folder} holds no readable video. Check that it was copied whole.")

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        number = 0
        for path in self._parts:
            try:
                part, before = VideoSource(path, realtime=self.live), number
            except EdgecountError:  # the power went just as it was begun
                self.problems.append(f"{path} holds no readable frame, and was left out.")
                continue
            with closing(part):
                for frame in part.frames(longest_side, full=full):
                    number = before + frame.number
                    frame = replace(frame, number=number, time_s=part.start_s + frame.time_s, coded=None)
                    yield refit(frame, self.size, longest_side)
                self.problems += part.problems

    def close(self) -> None:
        """Each part is closed as it ends."""
