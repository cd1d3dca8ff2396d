"""Training pictures: a mosaic of warped photos, spoiled as a field camera would spoil them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edgecount.detection.processing import PAD_GREY, resize
from edgecount.sources.photos import read_photo
from edgecount.types import Floats, Image, Size
from edgecount_export.dataset import Photo

CACHE_BYTES = 2 << 30
"""Decoded photos are kept up to this size. The rest are read again on each use."""
OVERSAMPLE = 1.25
"""Photos are kept larger than the model's size, so that zooming in still finds detail."""


@dataclass(frozen=True)
class Augmentation:
    zoom: tuple[float, float] = (0.55, 1.5)
    stretch: float = 0.15
    """The largest change of aspect ratio, as a logarithm."""
    rotation_deg: float = 6.0
    """Small, because a box around a turned box is too loose."""
    negative_share: float = 0.12
    """The share of tiles that come from photos known to hold no object."""
    min_visible: float = 0.3
    """A box that a tile's edge cuts down to less than this is dropped."""
    hue_deg: float = 10.0
    saturation: float = 0.5
    brightness: float = 0.35
    blur_share: float = 0.15
    blur_px: int = 7
    noise_share: float = 0.1


class Sampler:
    """Makes square training pictures. The same random generator always gives the same picture."""

    def __init__(self, photos: list[Photo], negatives: list[Photo], size: int, crop: int) -> None:
        self.photos, self.negatives, self.size, self.crop = photos, negatives, size, crop
        self.settings = Augmentation()
        self._cache: dict[Photo, Image] = {}
        self._cached_bytes = 0

    def sample(self, first: Photo, rng: np.random.Generator, *, mosaic: bool) -> tuple[Image, Floats]:
        """A picture, and its labels as rows of x1, y1, x2, y2 (pixels) and class."""
        side = self.crop
        if mosaic:
            x, y = (int(cut) for cut in rng.integers(side // 4, 3 * side // 4, 2))
            tiles = rng.permutation([(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]).tolist()
        else:
            tiles = [(0, 0, side, side)]
        picture = np.empty((side, side, 3), np.uint8)
        labels = []
        for index, (left, top, right, bottom) in enumerate(tiles):
            negative = bool(self.negatives) and rng.random() < self.settings.negative_share
            pool = self.negatives if negative else self.photos
            photo = pool[rng.integers(len(pool))] if negative or index else first
            tile, rows = self._warp(photo, Size(right - left, bottom - top), rng)
            # No colour turns a negative into the crop, so its colours can vary much more.
            picture[top:bottom, left:right] = self._recolour(tile, rng, 2.5 if negative else 1.0)
            labels.append(rows + np.array([left, top, left, top, 0]))
        return self._spoil(picture, rng), np.concatenate(labels)

    def _load(self, photo: Photo) -> Image:
        image = self._cache.get(photo)
        if image is None:
            image = read_photo(photo.path)
            image = resize(image, Size.of(image).fit(round(self.size * OVERSAMPLE)))
            if self._cached_bytes + image.nbytes <= CACHE_BYTES:
                self._cache[photo] = image
                self._cached_bytes += image.nbytes
        return image

    def _warp(self, photo: Photo, tile: Size, rng: np.random.Generator) -> tuple[Image, Floats]:
        image, settings = self._load(photo), self.settings
        extent, window = np.array(Size.of(image)), np.array(tile)
        zoom = math.exp(rng.uniform(*np.log(settings.zoom))) / OVERSAMPLE
        scale = zoom * np.exp(np.array([0.5, -0.5]) * rng.uniform(-settings.stretch, settings.stretch))
        angle = math.radians(rng.uniform(-1, 1) * settings.rotation_deg) * rng.integers(2)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn * scale * (rng.choice([-1, 1]), 1)
        # The tile may overhang a little, or the photo's edges would hardly ever be seen.
        slack = np.abs(extent * scale - window) / 2
        shift = window / 2 - linear @ (extent / 2) + np.clip(rng.uniform(-1.2, 1.2, 2), -1, 1) * slack
        # Boxes count from a pixel's corner, and OpenCV from its centre.
        matrix = np.column_stack([linear, shift + linear @ (0.5, 0.5) - 0.5])
        warped = cv2.warpAffine(image, matrix, tile, borderValue=(PAD_GREY,) * 3)

        corners = photo.boxes(Size.of(image)).boxes
        middle = (corners[:, :2] + corners[:, 2:]) / 2 @ linear.T + shift
        half = np.sqrt(((corners[:, 2:] - corners[:, :2]) / 2) ** 2 @ (linear**2).T)  # of the inscribed ellipse
        low, high = np.clip(middle - half, 0, window), np.clip(middle + half, 0, window)
        kept = ((high - low).prod(1) >= settings.min_visible * 4 * half.prod(1)) & ((high - low).min(1) >= 2)
        return warped, np.column_stack([low, high, photo.labels[:, 4]])[kept]

    def _recolour(self, image: Image, rng: np.random.Generator, strength: float) -> Image:
        settings, levels = self.settings, np.arange(256.0)
        hue, saturation, brightness, gamma = rng.uniform(-1, 1, 4)
        table = np.stack(
            [
                (levels + hue * settings.hue_deg / 2 * strength**2) % 180,
                levels * math.exp(saturation * settings.saturation * strength),
                255 * (levels / 255) ** math.exp(gamma * 0.25) * math.exp(brightness * settings.brightness * strength),
            ],
            axis=-1,
        )
        shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8)[None])
        return cv2.cvtColor(shifted, cv2.COLOR_HSV2BGR)

    def _spoil(self, image: Image, rng: np.random.Generator) -> Image:
        if rng.random() < self.settings.blur_share:
            length = 2 * int(rng.integers(1, self.settings.blur_px // 2 + 1)) + 1
            image = cv2.blur(image, (length, 1) if rng.random() < 0.75 else (1, length))
        if rng.random() < self.settings.noise_share:
            noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(2, 8)
            image = (image + noise).clip(0, 255).astype(np.uint8)
        return image
