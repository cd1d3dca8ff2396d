"""The simulated camera: where it is in each frame, and where it sees a point.

The world's x runs along the row, y down from the ground, and z from the track towards the row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from edgecount.evaluation.scene import Scene
from edgecount.types import Floats

CAMERA_HEIGHT_M = 0.55
OVERHEAD_HEIGHT_M = 1.35
TURN_S = 4.0


@dataclass(frozen=True)
class Pose:
    number: int
    time_s: float
    position_m: Floats
    rotation: Floats
    """Turns a world direction into a camera direction."""


class Lens:
    """A pinhole with radial distortion: an ideal radius r shows at r * (1 - 2 * k * r ** 2) ** -0.5."""

    def __init__(self, scene: Scene) -> None:
        self.centre = np.array(scene.size) / 2
        self.focal_px = max(self.centre) / math.tan(math.radians(scene.field_of_view_deg) / 2)
        self.k = scene.distortion

    def project(self, points: Floats) -> Floats:
        """Camera coordinates to pixels."""
        ideal = points[:, :2] / np.maximum(points[:, 2:], 1e-3)
        squeeze = np.maximum(1 - 2 * self.k * (ideal**2).sum(1, keepdims=True), 1e-3) ** -0.5
        return np.asarray(self.centre + self.focal_px * ideal * squeeze)

    def rays(self, pixels: Floats) -> Floats:
        """Pixels to the x and y of the camera direction whose z is 1."""
        seen = (pixels - self.centre) / self.focal_px
        return np.asarray(seen / np.sqrt(np.maximum(1 + 2 * self.k * (seen**2).sum(-1, keepdims=True), 0.05)))


def poses(scene: Scene) -> list[Pose]:
    """The frames that arrive. Dropped ones leave gaps in the numbers."""
    rng = np.random.default_rng([scene.seed, 1])
    along_m, heading = np.array(list(_route(scene, rng))).T
    times_s = np.arange(len(along_m)) / scene.fps
    moving = np.minimum(np.abs(np.gradient(along_m)) * scene.fps / scene.speed_m_s + 0.15, 1)
    angles = math.radians(scene.shake_deg) * np.column_stack(
        [_waves(times_s, rng, 1, 7) * moving + _waves(along_m, rng, 0.1, 0.6) for _ in range(3)]
    )
    height_m, aside_m = (
        0.004 * _waves(times_s, rng, 1, 4) * moving + 0.012 * _waves(along_m, rng, 0.1, 0.5) for _ in range(2)
    )
    height_m -= OVERHEAD_HEIGHT_M if scene.overhead else CAMERA_HEIGHT_M
    aside_m += scene.row_distance_m * scene.overhead
    mount = (
        _turn((0, 0, math.radians(scene.roll_deg)))
        @ _turn((0, -math.radians(scene.yaw_deg), 0))
        @ _turn((math.pi / 2 * scene.overhead, 0, 0))
    )
    arrives = np.ones(len(times_s), bool)
    for start in np.flatnonzero(rng.random(len(times_s)) < scene.dropouts_per_s / scene.fps):
        arrives[start + 1 : start + 1 + rng.integers(2, 15)] = False
    return [
        Pose(
            i + 1,
            float(times_s[i]),
            np.array([along_m[i], height_m[i], aside_m[i]]),
            _turn(angles[i]) @ mount @ _turn((0, heading[i], 0)),
        )
        for i in np.flatnonzero(arrives).tolist()
    ]


def _route(scene: Scene, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
    """Distance along the row and heading, frame by frame."""
    step_s, along_m, speed, time_s = 1 / scene.fps, 0.0, scene.speed_m_s, 0.0
    turned, reverse_to_m, paused, switch_s = False, math.inf, False, rng.uniform(1, 3)
    while along_m < scene.length_m or time_s < 2 * step_s:
        yield along_m, 0.0
        time_s += step_s
        if scene.drive == "stop_and_go" and time_s > switch_s:
            paused, switch_s = not paused, time_s + rng.uniform(1, 3)
        if not turned and scene.drive == "back_up" and along_m > 0.65 * scene.length_m:
            turned, reverse_to_m = True, along_m - scene.back_up_m
        if not turned and scene.drive == "headland" and along_m > 0.5 * scene.length_m:
            # A whole turn on the spot, against the travel: in the picture it looks like backing up.
            turned = True
            yield from (
                (along_m, math.pi * (1 - math.cos(phase))) for phase in np.linspace(0, math.pi, int(TURN_S * scene.fps))
            )
        reversing = along_m > reverse_to_m
        reverse_to_m = reverse_to_m if reversing else math.inf
        wanted = 0 if paused else scene.speed_m_s * (-1 if reversing else 1) * (1 + 0.12 * math.sin(1.7 * time_s))
        speed += (wanted - speed) * min(1, step_s / 0.25)
        along_m += speed * step_s


def _waves(at: Floats, rng: np.random.Generator, low_hz: float, high_hz: float) -> Floats:
    """A smooth random signal of unit variance."""
    rates, phases = rng.uniform(low_hz, high_hz, 6), rng.random(6)
    return np.asarray(np.sin(2 * np.pi * (at[:, None] * rates + phases)).sum(1) / math.sqrt(3))


def _turn(axis: Floats | tuple[float, float, float]) -> Floats:
    return np.asarray(cv2.Rodrigues(np.array(axis, np.float64))[0], np.float64)
