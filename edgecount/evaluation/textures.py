"""Procedural pictures of bolls, leaves, stems, soil and sky. No photo goes into them."""

import functools
from enum import IntEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecount.types import Image

SIDE = 128
VARIANTS = 12
_Map = NDArray[Any]
_Y, _X = (np.mgrid[:SIDE, :SIDE] + 0.5) / (SIDE / 2) - 1


class Part(IntEnum):
    BOLL = 0
    LEAF = 1
    STEM = 2
    BUSH = 3


@functools.cache
def atlas() -> Image:
    """BGRA sprites, `VARIANTS` of each `Part`. Ever smaller copies follow each one to its right."""
    rng = np.random.default_rng(0)
    sheets = np.zeros((len(Part) * VARIANTS, SIDE, 2 * SIDE, 4), np.uint8)
    for index, sheet in enumerate(sheets):
        colour, alpha = (_boll, _leaf, _stem, _bush)[index // VARIANTS](rng)
        sprite = np.dstack([colour, 255 * alpha.clip(0, 1)]).clip(0, 255).astype(np.uint8)
        for side in (SIDE >> level for level in range(6)):
            left = 2 * (SIDE - side)
            sheet[:side, left : left + side] = cv2.resize(sprite, (side, side), interpolation=cv2.INTER_AREA)
    return sheets


def soil(rng: np.random.Generator) -> Image:
    """A tile of cloddy earth that repeats without a seam."""
    height = _noise(rng, 512, 1.5)
    light = 0.9 + 0.9 * (height - np.roll(height, 2, 0)) + 0.06 * _noise(rng, 512, 1.0)
    colour = np.array([72, 98, 132]) * rng.uniform(0.75, 1.2) + rng.uniform(-8, 8, 3)
    return np.asarray((light[..., None] * colour).clip(0, 255), np.uint8)


def sky(rng: np.random.Generator) -> Image:
    """From the horizon (first row) up. It repeats from left to right."""
    rise = np.linspace(0, 1, 512)[:, None, None] ** 0.5
    clear = (1 - rise) * np.array([240, 220, 195]) + rise * np.array([205, 120, 45])
    cloud = (0.45 * _noise(rng, 512, 1.7) + rng.uniform(-0.1, 0.3)).clip(0, 1)[..., None]
    return np.asarray(clear + cloud * (245 - clear), np.uint8)


def _noise(rng: np.random.Generator, side: int, falloff: float) -> _Map:
    """Periodic noise of unit variance. A higher falloff is smoother."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    frequency[0, 0] = np.inf
    spectrum = np.fft.rfft2(rng.standard_normal((side, side))) / np.maximum(frequency, 3 / side) ** falloff
    noise = np.fft.irfft2(spectrum)
    return np.asarray(noise / noise.std())


def _boll(rng: np.random.Generator) -> tuple[_Map, _Map]:
    """Four or five locks of lint, bursting from a dry bur."""
    x, y = _X + 0.025 * _noise(rng, SIDE, 1.4), _Y + 0.025 * _noise(rng, SIDE, 1.4)
    locks = int(rng.integers(4, 6))
    angles = 2 * np.pi * (np.arange(locks) + rng.uniform(-0.15, 0.15, locks) + rng.random()) / locks
    height = np.full_like(x, -1.0)
    for angle in angles:
        reach, radius = rng.uniform(0.38, 0.48), rng.uniform(0.43, 0.52)
        height = np.maximum(
            height, 1 - ((x - reach * np.cos(angle)) ** 2 + (y - reach * np.sin(angle)) ** 2) / radius**2
        )
    height = np.maximum(height, 0.5 - (x**2 + y**2) / 0.3)
    relief = cv2.GaussianBlur(np.sqrt(height.clip(0, 1)), (0, 0), 2) + 0.03 * _noise(rng, SIDE, 1.5)
    down, across = np.gradient(relief)
    light = (0.66 + 0.3 * relief + 1.8 * down + 1.0 * across - 0.1 * y).clip(0.4, 1)
    colour = light[..., None] ** np.array([1.15, 1.08, 1.0]) * (246, 250, 252)
    lint = (height * 9).clip(0, 1)

    bur = np.zeros((SIDE, SIDE), np.uint8)
    hub = np.array([rng.uniform(-0.2, 0.2), rng.uniform(0.3, 0.6)])
    for angle in np.pi / 2 + np.linspace(-2.2, 2.2, 5) + rng.uniform(-0.25, 0.25, 5):
        out, side = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
        blade = hub + np.array([0 * out, 0.2 * out + 0.08 * side, rng.uniform(0.4, 0.7) * out, 0.2 * out - 0.08 * side])
        cv2.fillConvexPoly(bur, ((blade.clip(-0.97, 0.97) + 1) * SIDE / 2).astype(np.int32), (255,), cv2.LINE_AA)
    cover = bur / 255
    brown = (1 + 0.25 * _noise(rng, SIDE, 1.0))[..., None] * (32, 46, 72)
    return colour + cover[..., None] * (brown - colour), np.maximum(lint, cover)


def _leaf(rng: np.random.Generator) -> tuple[_Map, _Map]:
    """A palmate leaf, between summer green and autumn red."""
    radius, angle = np.hypot(_X, _Y - 0.25), np.arctan2(_X, 0.25 - _Y)
    ribs = np.array([-1.9, -0.9, 0, 0.9, 1.9]) + rng.uniform(-0.1, 0.1, 5)
    apart = np.abs(angle[..., None] - ribs)
    outline = (np.array([0.85, 1.05, 1.2, 1.05, 0.85]) * (1 - 0.55 * apart**0.85)).max(-1)
    vein = np.exp(-((apart.min(-1) * radius / 0.018) ** 2))
    fold = np.sin(2 * np.pi * angle / 0.95) * radius
    autumn = (rng.uniform(-0.7, 0.8) + 0.18 * _noise(rng, SIDE, 1.6) + 0.35 * radius / outline.clip(0.1)).clip(0, 1)[
        ..., None
    ]
    colour = (1 - autumn) * np.array([48, 112, 66]) + autumn * np.array([44, 68, 122])
    light = 1 + 0.13 * fold + 0.08 * _noise(rng, SIDE, 1.4) + 0.35 * vein
    return colour * light[..., None], (outline - radius + 0.012 * _noise(rng, SIDE, 1.4)) * 45


def _stem(rng: np.random.Generator) -> tuple[_Map, _Map]:
    light = 0.9 - 0.45 * _Y + 0.12 * _noise(rng, SIDE, 1.2)
    return light[..., None] * (40, 52, 92), (0.9 - np.abs(_Y)) * 6


def _bush(rng: np.random.Generator) -> tuple[_Map, _Map]:
    """A whole plant, far away."""
    shape = 0.8 - np.hypot(_X, np.minimum(_Y - 0.2, 0) * 0.8) + 0.13 * _noise(rng, SIDE, 1.0)
    mix = (0.5 + 0.3 * _noise(rng, SIDE, 1.2)).clip(0, 1)[..., None]
    colour = (mix * (70, 108, 84) + (1 - mix) * (66, 82, 112)) * (0.95 - 0.2 * _Y + 0.2 * _noise(rng, SIDE, 0.9))[
        ..., None
    ]
    return colour, shape * 14
