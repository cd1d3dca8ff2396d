"""Render sky, soil and bare plants: pictures that are known to hold no boll.

python export/recipes/render_negatives.py FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from edgecount.evaluation.render import Renderer
from edgecount.evaluation.scene import Scene
from edgecount.types import Size

PICTURES = 150
FIRST_SEED = 9000
"""Far from the seeds of the demo and the benchmarks."""

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)
for seed in range(FIRST_SEED, FIRST_SEED + PICTURES):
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
    cv2.imwrite(str(folder / f"{seed}.jpg"), next(iter(Renderer(scene))).image)
