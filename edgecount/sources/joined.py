"""One recording that a camera split over several files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from edgecount.errors import EdgecountError
from edgecount.sources.listing import in_meant_order
from edgecount.sources.source import Source
from edgecount.types import Frame


class JoinedSource:
    coded, pace = False, None

    def __init__(self, paths: Sequence[str | Path], open_part: Callable[[str | Path], Source]) -> None:
        if len({Path(path).resolve() for path in paths}) < len(paths):
            raise EdgecountError("A file is named twice, and would be counted twice. Name each part once.")
        self._paths = in_meant_order(paths)
        self._open, self.name = open_part, ", ".join(self._paths)
        self.problems: list[str] = []
        counts = []
        for index, path in enumerate(self._paths):  # a bad part must fail now, not an hour in
            with closing(open_part(path)) as part:
                if not index:
                    self.size, self.fps, self.live = part.size, part.fps, part.live
                if part.size != self.size:
                    raise EdgecountError(
                        "{} is {}x{} and {} is {}x{}, so they are not one recording. Run each alone.".format(
                            self._paths[0], *self.size, path, *part.size
                        )
                    )
                counts.append(part.frame_count or 0)
        self.frame_count = sum(counts) if all(counts) else None

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        number, time_s = 0, -1 / self.fps
        for path in self._paths:
            before, start_s = number, time_s + 1 / self.fps
            with closing(self._open(path)) as part:
                for frame in part.frames(longest_side, full=full):
                    number, time_s = before + frame.number, start_s + frame.time_s
                    yield replace(frame, number=number, time_s=time_s, coded=None)
                self.problems += part.problems

    def close(self) -> None:
        """Each part is closed as it ends."""
