"""What is wrong with a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgecount.detection.processing import resize
from edgecount.types import Flags, Image, Size

SIDE_PX = 512
CELL_PX = 32
BAR_LEVEL = 3
"""The black bars that a video may be padded with are no brighter."""


@dataclass(frozen=True)
class PictureSettings:
    dark_level: float = 75
    """The brightest cell is darker than this, of 255."""
    burnt_share: float = 0.5
    """Of the picture is white. A bright sky fills less."""
    flat_detail: float = 7
    """A cell has no detail if its grey levels span less than this over a dozen pixels, on average."""
    covered_share: float = 0.7
    """Of the cells have none."""
    obscured_share: float = 0.2
    obscured_travel: float = 0.75
    """The same cells stay dim and have none, over this many of the picture's lengths. A shadow would have passed."""
    sharpness: float = 0.42
    """Differences over two pixels, against those over six. It is a third where no fine detail is left."""
    frozen_change: float = 0.03
    """The mean change in a pixel. A sensor's noise is far more."""


class PictureJudge:
    def __init__(self, *, moves: bool, settings: PictureSettings = PictureSettings()) -> None:
        """A camera that never `moves` may well look at a bare belt."""
        self._moves, self._settings = moves, settings
        self._grey: Image | None = None
        self._blind: Flags | None = None
        self._blind_from = 0.0
        self.blind_since: tuple[int, float] = (0, 0.0)
        """The frame and time from which the picture was `obscured`, which takes some travel to tell."""

    def fault(self, image: Image, when: tuple[int, float], distance: float) -> str | None:
        settings, before = self._settings, self._grey
        size = Size.of(image).fit(min(SIDE_PX, max(image.shape)))
        self._grey = grey = resize(cv2.extractChannel(image, 1), size)
        if min(size) < CELL_PX:
            return None
        cells = Size(size.width // CELL_PX, size.height // CELL_PX)
        coarse = resize(grey, Size(8 * cells.width, 8 * cells.height))  # which leaves out most of the sensor's noise
        if _means(coarse, cells).max() < settings.dark_level:
            return "dark"
        if np.count_nonzero(coarse >= 250) > settings.burnt_share * coarse.size:
            return "overexposed"
        edges = cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        flat = _means(edges, cells) < settings.flat_detail
        if self._moves and np.count_nonzero(flat) > settings.covered_share * flat.size:
            return "covered"
        if before is not None and cv2.norm(before, grey, cv2.NORM_L1) < settings.frozen_change * grey.size:
            return "frozen"
        if self._is_obscured(image, flat, when, distance):
            return "obscured"
        # Motion blurs one direction only, so each is judged alone.
        for lines in (grey[::4], cv2.transpose(grey)[::4]):
            near, far = (cv2.norm(lines[:, apart:], lines[:, :-apart]) for apart in (2, 6))
            if near < settings.sharpness * far:
                return "blurred"
        return None

    def _is_obscured(self, image: Image, flat: Flags, when: tuple[int, float], distance: float) -> bool:
        least, blind = self._settings.obscured_share * flat.size, flat
        if least < np.count_nonzero(flat) < flat.size:
            # The sky has no detail either, but is brighter than the crop, in blue if not in green.
            levels = _means(image, Size(flat.shape[1], flat.shape[0])).max(2)
            bars = (levels <= BAR_LEVEL) & (levels[::-1, ::-1] <= BAR_LEVEL)
            blind = flat & (levels < np.median(levels[~flat])) & ~bars
        if self._blind is None or np.count_nonzero(self._blind & blind) <= least:
            self._blind, self._blind_from, self.blind_since = blind, distance, when
        self._blind = self._blind & blind
        return abs(distance - self._blind_from) > self._settings.obscured_travel


def _means(image: Image, cells: Size) -> Image:
    return cv2.resize(image, cells, interpolation=cv2.INTER_AREA)
