"""The simulated crop: plants made of stems, leaves and bolls, placed in three dimensions."""

from dataclasses import dataclass

import numpy as np

from edgecount.evaluation.scene import Scene
from edgecount.evaluation.textures import VARIANTS, Part
from edgecount.types import Floats, Ints

PLANT_SPACING_M = 0.2
MARGIN_M = 1.5
"""The row goes on this far past each end of the drive."""
BOLL_RADIUS_M = 0.03
FAR_ROWS_M = (4.5, 6.5, 10.0)


@dataclass(frozen=True)
class Crop:
    """One row of each array per part."""

    sprite: Ints
    centre_m: Floats
    axis_m: Floats
    """From the centre to the end of the sprite's own x axis."""
    half_width_m: Floats
    light: Floats
    behind: Ints
    """1 for the parts of the second row."""

    @property
    def part(self) -> Ints:
        return self.sprite // VARIANTS

    def swayed(self, points_m: Floats, time_s: float, wind_m: float) -> Floats:
        """Gusts run along the row, and a plant bends more the higher up."""
        x, height, z = points_m[:, 0], -points_m[:, 1] / 0.8, points_m[:, 2]
        gust = np.sin(4.4 * time_s - 2.5 * x + 4 * z) + 0.6 * np.sin(8.3 * time_s + 9 * x + 11 * z)
        return np.asarray(points_m + (wind_m * gust * height)[:, None] * (1.0, 0.15, 0.4))


def grow(scene: Scene) -> Crop:
    rng = np.random.default_rng([scene.seed, 2])
    parts: list[list[float]] = []

    def add(part: Part, centre: Floats, axis: Floats, half_width: float, light: float, behind: bool = False) -> None:
        parts.append([part * VARIANTS + int(rng.integers(VARIANTS)), *centre, *axis, half_width, light, behind])

    def stem(start: Floats, end: Floats, radius_m: float, sag_m: float, behind: bool) -> None:
        bend, light = rng.normal(0, sag_m, 3), rng.uniform(0.6, 1.1)
        joints = [start + (end - start) * share + bend * np.sin(np.pi * share) for share in np.linspace(0, 1, 5)]
        for index in range(4):
            low, high = joints[index : index + 2]
            add(Part.STEM, (low + high) / 2, (high - low) * 0.52, radius_m * (1 - 0.12 * index), light, behind)

    def flat(radius_m: float, angle: float) -> Floats:
        return np.asarray(radius_m * np.array([np.cos(angle), np.sin(angle), 0]))

    def plant(x: float, z: float, bolls: list[Floats], behind: bool) -> None:
        foot, top = (
            np.array([x, 0, z]),
            np.array([x + rng.normal(0, 0.04), -rng.uniform(0.7, 0.95), z + rng.normal(0, 0.03)]),
        )
        stem(foot, top, 0.006, 0.015, behind)
        for part, per_m in ((Part.BOLL, scene.bolls_per_m), (Part.LEAF, scene.leaves_per_m)):
            for _ in range(rng.poisson(per_m * PLANT_SPACING_M)):
                share = rng.uniform(0.36 if part == Part.BOLL else 0.15, 0.98)
                tip = (
                    foot
                    + (top - foot) * share
                    + (rng.uniform(-0.17, 0.17), 0, rng.uniform(-0.5, 0.5) * scene.canopy_depth_m)
                )
                if part == Part.BOLL:
                    if any(np.linalg.norm(tip - other) < 2.2 * BOLL_RADIUS_M for other in bolls[-30:]):
                        continue
                    bolls.append(tip)
                    radius = BOLL_RADIUS_M * rng.uniform(0.8, 1.2)
                    add(
                        part,
                        tip,
                        flat(radius, rng.normal(0, 0.7)),
                        radius * rng.uniform(0.88, 1.1),
                        rng.uniform(0.85, 1.03),
                        behind,
                    )
                else:
                    radius = rng.uniform(0.04, 0.075)
                    add(
                        part,
                        tip,
                        flat(radius, rng.normal(np.pi, 0.9)),
                        radius * rng.uniform(0.6, 1),
                        rng.uniform(0.55, 1.2),
                        behind,
                    )
                stem(foot + (top - foot) * (share - 0.14), tip + np.array([0, 0.01, 0.02]), 0.0026, 0.008, behind)

    bolls: list[Floats] = []
    for x in np.arange(-MARGIN_M, scene.length_m + MARGIN_M, PLANT_SPACING_M).tolist():
        if not any(start < x < end for start, end in scene.alleys_m):
            plant(x + rng.normal(0, 0.03), scene.row_distance_m, bolls, False)
    if scene.row_behind_m is not None:
        for x in np.arange(-2 * MARGIN_M, scene.length_m + 2 * MARGIN_M, PLANT_SPACING_M).tolist():
            plant(x + rng.normal(0, 0.03), scene.row_distance_m + scene.row_behind_m, bolls, True)
    for z in FAR_ROWS_M:
        for x in np.arange(-2 * z, scene.length_m + 2 * z, 0.4).tolist():
            radius = rng.uniform(0.32, 0.45)
            add(
                Part.BUSH,
                np.array([x, -0.9 * radius, z + rng.normal(0, 0.15)]),
                flat(radius, 0),
                radius,
                0.75 + 0.04 * z,
            )
    table = np.array(parts)
    return Crop(
        table[:, 0].astype(np.int64),
        table[:, 1:4],
        table[:, 4:7],
        table[:, 7],
        table[:, 8],
        table[:, 9].astype(np.int64),
    )
