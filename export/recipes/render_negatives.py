"""Render sky, soil, bare cotton plants and leafy seedlings: pictures that are known to hold no boll.

python export/recipes/render_negatives.py FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from edgecount.evaluation.render import Renderer
from edgecount.evaluation.scene import Scene
from edgecount.evaluation.textures import soil
from edgecount.types import Size

FIRST_SEED = 9000
"""Far from the seeds of the demo and the benchmarks."""


def bare_plants(seed, rng):
    scene = Scene(
        seed=seed,
        size=Size(640, 480),
        length_m=0.1,
        bolls_per_m=0,
        leaves_per_m=rng.uniform(0, 120),
        row_distance_m=rng.uniform(0.45, 1.6),
        overhead=bool(seed % 2),
        roll_deg=rng.uniform(0, 360) * (seed % 2),
    )
    return next(iter(Renderer(scene))).image


def seedlings(rng):
    """Rosettes of broad leaves from above. Bright ones on dark soil have much the outline of an open boll."""
    ground = cv2.GaussianBlur(soil(rng), (0, 0), rng.uniform(0.5, 2.5)).astype(np.float32)
    image = (ground + rng.uniform(0, 0.7) * (ground.mean(2, keepdims=True) - ground)) * rng.uniform(0.5, 1.2)
    y, x = np.mgrid[:512, :512].astype(np.float32)
    hsv = rng.uniform((35, 55, 130), (88, 170, 255))
    for plant in rng.uniform(0, 512, (rng.integers(3, 9), 2)):
        radius, leaves = rng.uniform(20, 130), rng.integers(4, 13)
        for leaf in range(leaves):
            angle, length = leaf * 2.4 + rng.normal(0, 0.3), radius * (1 - 0.6 * leaf / leaves) * rng.uniform(0.8, 1.1)
            along = ((x - plant[0]) * np.cos(angle) + (y - plant[1]) * np.sin(angle)) / length
            across = ((y - plant[1]) * np.cos(angle) - (x - plant[0]) * np.sin(angle)) / length / rng.uniform(0.5, 1.1)
            edge = (
                0.47
                + 0.015 * np.sin(rng.integers(5, 14) * np.arctan2(across, along - 0.55))
                - np.hypot(along - 0.55, across)
            )
            near = edge > -0.15
            along, across, edge = along[near], across[near], edge[near]
            veins = np.exp(-((across / 0.015) ** 2)) + 0.5 * np.cos(16 * (along - np.abs(across))) ** 16
            light = (
                rng.uniform(0.8, 1.05)
                + rng.normal(0, 0.2) * across
                + rng.normal(0, 0.15) * (along - 0.5)
                + rng.uniform(0, 0.12) * veins
            )
            colour = cv2.cvtColor(
                (hsv + rng.normal(0, (5, 10, 8))).clip(0, 255).astype(np.uint8)[None, None], cv2.COLOR_HSV2BGR
            )[0]
            shaded = image[near] * (1 - rng.uniform(0, 2.5) * (0.15 + edge.clip(None, 0)))[:, None]
            image[near] = shaded + (edge * length).clip(0, 1)[:, None] * (light[:, None] * colour - shaded)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3)).clip(0, 255).astype(np.uint8)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for seed in range(FIRST_SEED, FIRST_SEED + 100):
        cv2.imwrite(str(folder / f"plants-{seed}.jpg"), bare_plants(seed, rng))
    for index in range(200):
        cv2.imwrite(str(folder / f"seedlings-{index}.jpg"), seedlings(rng))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
