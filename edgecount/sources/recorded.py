"""Sources whose frames are whole pictures, one after another: a folder of them, or a ROS bag."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from edgecount.detection.processing import resize
from edgecount.errors import EdgecountError
from edgecount.sources.listing import find_photos
from edgecount.sources.photos import read_photo
from edgecount.sources.source import Pace
from edgecount.types import Frame, Image, Laps, Size

USUAL_FPS = 30.0
MAX_NAMED = 20

Picture = tuple[float, Callable[[], Image]]
"""Its time, and the way to decode it."""


class PictureSource:
    """A picture that cannot be read, or has another size, is named and counts as dropped."""

    coded = False

    def __init__(self, name: str, pictures: Iterator[Picture], count: int, fps: float, *, realtime: bool) -> None:
        self.name, self.fps, self.live = name, fps, realtime
        self.frame_count: int | None = count
        self.problems: list[str] = []
        self.pace = Pace(fps, realtime=realtime)
        self._pictures, probe = itertools.tee(pictures)
        first = next((image for _, decode in probe if (image := self._read(decode)) is not None), None)
        if first is None:
            raise EdgecountError(f"{name} holds no readable frame. {' '.join(self.problems[:1])}")
        self.size = Size.of(first)
        self.problems.clear()

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        for number, (time_s, decode) in enumerate(self._pictures, 1):
            arrival_s, laps = self.pace.wait(time_s), Laps()
            if arrival_s is None or (image := self._read(decode)) is None:
                continue
            laps.end("decode")
            if Size.of(image) != self.size:
                self._note(
                    "Frame {} of {} is {}x{}, unlike the first, and was left out.".format(
                        number, self.name, *Size.of(image)
                    )
                )
                continue
            small = resize(image, self.size.fit(longest_side))
            laps.end("preprocess")
            yield Frame(number, time_s, arrival_s, self.size, small, image.copy() if full else None, None, laps.spent_s)

    def close(self) -> None:
        pass

    def _read(self, decode: Callable[[], Image]) -> Image | None:
        try:
            return decode()
        except (EdgecountError, OSError) as error:
            self._note(str(error))
            return None

    def _note(self, problem: str) -> None:
        if len(self.problems) <= MAX_NAMED:
            self.problems.append(
                problem if len(self.problems) < MAX_NAMED else "More frames were left out than are named."
            )


def open_folder(folder: Path, fps: float | None, *, realtime: bool) -> PictureSource:
    """Its own photos, or those of the one folder below it that has any."""
    found = find_photos([folder])
    photos = [photo for photo in found if photo.parent == folder] or found
    if len(parents := sorted({photo.parent for photo in photos})) > 1:
        raise EdgecountError(f"{folder} holds several folders of frames, such as {parents[0]}. Name one of them.")
    # A stray picture, such as a preview, seldom has the frames' format.
    suffixes = [photo.suffix.lower() for photo in photos]
    usual = max(sorted(set(suffixes)), key=suffixes.count)
    photos = [photo for photo in photos if photo.suffix.lower() == usual]
    fps = fps or USUAL_FPS
    pictures = ((index / fps, partial(read_photo, photo)) for index, photo in enumerate(photos))
    return PictureSource(str(folder), pictures, len(photos), fps, realtime=realtime)
