"""Pictures of a simulated row, with the exact truth about what shows in each."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from edgecount.evaluation import _raster, textures
from edgecount.evaluation.drive import Lens, Pose, poses
from edgecount.evaluation.plants import grow
from edgecount.evaluation.scene import Scene
from edgecount.evaluation.textures import Part
from edgecount.types import Floats, Image, Ints

TRUE_SHARE = 1 / 3
TRUE_FRAMES = 3
"""A boll is part of the true count if `TRUE_SHARE` of it shows in this many frames."""
NEAREST_M = 0.15


@dataclass(frozen=True)
class Visible:
    """The parts of one kind that show in a frame."""

    ids: Ints
    boxes: Floats
    """Around the visible pixels only."""
    share: Floats
    """How much of each shows, from 0 to 1."""
    behind: Ints
    """1 for those in the second row."""


@dataclass(frozen=True)
class View:
    number: int
    time_s: float
    image: Image
    bolls: Visible
    leaves: Visible


class Renderer:
    """Iterate over it for the scene's frames."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.poses, self.crop = scene, poses(scene), grow(scene)
        self._lens = Lens(scene)
        pixels = np.stack(np.meshgrid(np.arange(scene.size.width), np.arange(scene.size.height)), -1) + 0.5
        self._rays = self._lens.rays(pixels.astype(np.float64))
        rng = np.random.default_rng([scene.seed, 3])
        self._soil, self._sky = textures.soil(rng), textures.sky(rng)
        self._filled = (textures.atlas()[:, :, : textures.SIDE, 3] > 127).mean((1, 2))

    def __len__(self) -> int:
        return len(self.poses)

    def __iter__(self) -> Iterator[View]:
        return map(self.view, self.poses)

    def view(self, pose: Pose) -> View:
        ids, centre, along, across = self._place(pose)
        crop, covered_s = self.crop, self.scene.covered_s
        image = _raster.backdrop(self._rays, pose.rotation, pose.position_m, self._soil, self._sky)
        boxes, areas = _raster.paint(image, textures.atlas(), crop.sprite[ids], centre, along, across, crop.light[ids])
        if covered_s and covered_s[0] <= pose.time_s < covered_s[1]:
            image[:], areas[:] = 12, 0
        whole = 4 * np.abs(along[:, 0] * across[:, 1] - along[:, 1] * across[:, 0]) * self._filled[crop.sprite[ids]]

        def visible(part: Part) -> Visible:
            shown = (crop.part[ids] == part) & (areas > 0)
            return Visible(
                ids[shown], boxes[shown], np.minimum(areas[shown] / whole[shown], 1), crop.behind[ids[shown]]
            )

        return View(pose.number, pose.time_s, image, visible(Part.BOLL), visible(Part.LEAF))

    def _place(self, pose: Pose) -> tuple[Ints, Floats, Floats, Floats]:
        """The parts in view from far to near, with each one's centre and two half axes in pixels."""
        crop, lens = self.crop, self._lens

        def to_camera(points_m: Floats) -> Floats:
            return (crop.swayed(points_m, pose.time_s, self.scene.wind_m) - pose.position_m) @ pose.rotation.T

        middle = to_camera(crop.centre_m)
        reach = np.abs(self._rays[0, 0])
        slack_m = np.linalg.norm(crop.axis_m, axis=1) + crop.half_width_m
        ids = np.flatnonzero(
            (middle[:, 2] > NEAREST_M) & (np.abs(middle[:, :2]) < reach * middle[:, 2:] + 2 * slack_m[:, None]).all(1)
        )
        ids = ids[np.argsort(-middle[ids, 2])]
        middle, axis = middle[ids], crop.axis_m[ids]
        # Stems lie as they grow. Bolls and leaves are round, so they always face the camera.
        cos, sin = math.cos(math.radians(self.scene.roll_deg)), math.sin(math.radians(self.scene.roll_deg))
        facing = axis @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 0]])
        axis = np.where((crop.part[ids] == Part.STEM)[:, None], to_camera(crop.centre_m[ids] + axis) - middle, facing)
        flat = axis[:, :2] - axis[:, 2:] * middle[:, :2] / middle[:, 2:]
        normal = np.column_stack([-flat[:, 1], flat[:, 0], np.zeros(len(ids))])
        normal *= (crop.half_width_m[ids] / np.maximum(np.linalg.norm(normal, axis=1), 1e-9))[:, None]
        along, across = ((lens.project(middle + half) - lens.project(middle - half)) / 2 for half in (axis, normal))
        return ids, lens.project(middle), along, across


def true_bolls(frames: Iterable[Visible]) -> set[int]:
    """The bolls of the first row that showed well enough to be counted."""
    showings: Counter[int] = Counter()
    for bolls in frames:
        showings.update(bolls.ids[(bolls.share >= TRUE_SHARE) & (bolls.behind == 0)].tolist())
    return {boll for boll, count in showings.items() if count >= TRUE_FRAMES}
