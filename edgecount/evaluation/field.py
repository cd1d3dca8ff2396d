"""A simulated trial: a dozen plots in rows 1 m apart, driven back and forth with one camera and an RTK receiver.

`python -m edgecount.evaluation.field DIR [SEED]` writes it. The field's u runs along the rows, and v to their left.
"""

import csv
import json
import math
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
from pynmeagps import GET, NMEAMessage
from pyproj import Geod

from edgecount.evaluation.detector import SimulatedDetector
from edgecount.evaluation.drive import Pose
from edgecount.evaluation.plants import Crop
from edgecount.evaluation.render import Renderer, View, true_bolls
from edgecount.evaluation.scene import Scene
from edgecount.evaluation.textures import Part
from edgecount.outputs.video import VideoWriter
from edgecount.types import Floats, Size

ROWS, PLOTS_IN_ROW = 4, 3
SPACING_M, PLOT_M, ALLEY_M, HEADLAND_M = 1.0, 5.0, 0.6, 1.0
OVERHANG_M = 0.25
"""Branches reach this far, so plants stand this far inside their plot."""
ROW_M = 2 * HEADLAND_M + PLOTS_IN_ROW * (PLOT_M + ALLEY_M) - ALLEY_M
CORNER, AZIMUTH_DEG = (-101.8235, 33.6925), 72.0
START = datetime(2026, 10, 3, 15, 0, tzinfo=timezone.utc)
TURN_S, FIXES_PER_S, FIX_NOISE_M = 3.0, 5, 0.015
VARIETIES = {"Early": 0.6, "Standard": 0.8, "Storm-proof": 0.7, "Full season": 1.0}
"""The share of the scene's bolls that each sets."""
HAND_COUNTED = (0, 2, 5, 7, 9, 10)
SCENE = Scene(
    size=Size(480, 270),
    fps=20,
    length_m=ROW_M,
    bolls_per_m=30,
    leaves_per_m=42,
    row_distance_m=SPACING_M / 2,
    canopy_depth_m=0.3,
    speed_m_s=0.7,
    field_of_view_deg=90,
    distortion=-0.1,
)


@dataclass(frozen=True)
class Truth:
    name: str
    variety: str
    visible: int
    """The bolls that showed well enough to be counted."""
    grown: int
    """What a hand count finds."""


def degrees(u: Any, v: Any) -> Floats:
    """Rows of longitude and latitude, by geodesics and not by the projection that the report uses."""
    u, v = np.broadcast_arrays(np.atleast_1d(u), v)
    east, north = np.broadcast_to(CORNER, (len(u), 2)).T
    found = Geod(ellps="WGS84").fwd(east, north, AZIMUTH_DEG - np.degrees(np.arctan2(v, u)), np.hypot(u, v))
    return np.column_stack(found[:2])


def nmea(when: datetime, longitude: float, latitude: float, quality: int = 4) -> bytes:
    place = {"time": when.time(), "lat": latitude, "lon": longitude, "hpnmeamode": True}
    return b"".join(
        NMEAMessage("GN", kind, GET, **place, **rest).serialize()
        for kind, rest in (
            ("RMC", {"status": "A", "date": when.date(), "posMode": "R" if quality == 4 else "A"}),
            ("GGA", {"quality": quality, "numSV": 18, "HDOP": 0.7}),
        )
    )


def simulate_field(folder: Path, seed: int = 0) -> list[Truth]:
    """Write drive.mp4, boxes.txt, drive.nmea, plots.geojson, hand-counts.csv and truth.csv into a new folder."""
    folder.mkdir(parents=True)
    rng, truths = np.random.default_rng([seed, 5]), []
    path: list[tuple[float, float]] = []
    varieties = np.concatenate([rng.permutation(list(VARIETIES)) for _ in range(PLOTS_IN_ROW)]).reshape(-1, ROWS).T
    with (
        closing(VideoWriter(folder / "drive.mp4", SCENE.size, SCENE.fps, quality=20)) as video,
        (folder / "boxes.txt").open("w") as boxes,
    ):
        for row in range(ROWS):
            renderer = _row(row, ROWS * seed + row, varieties[row].tolist(), rng)
            detector, seen = SimulatedDetector(len(renderer.crop.sprite), ROWS * seed + row), []
            for view, place in _drive(row, renderer):
                video.add(view.image, len(path) / SCENE.fps)
                path.append(place)
                seen.append(view.bolls)
                found = detector.detect(view)
                for (x1, y1, x2, y2), score in zip(found.boxes.tolist(), found.scores.tolist(), strict=True):
                    boxes.write(f"{len(path)},-1,{x1:.1f},{y1:.1f},{x2 - x1:.1f},{y2 - y1:.1f},{score:.3f}\n")
            plots = _plots_of(row, renderer.crop)
            visible = plots[sorted(true_bolls(seen))]
            truths += [
                Truth(f"{row + 1}{index + 1:02d}", variety, int((visible == index).sum()), int((plots == index).sum()))
                for index, variety in enumerate(varieties[row].tolist())
            ]
    _write_log(folder / "drive.nmea", np.array(path), rng)
    _write_plots(folder, truths)
    return truths


def _u(row: int, along_m: Any) -> Any:
    return ROW_M - along_m if row % 2 else along_m


def _lane_v(row: int) -> float:
    """The camera looks left, so every second row is seen from its far side."""
    return SPACING_M * (row + (0.5 if row % 2 else -0.5))


def _plots_of(row: int, crop: Crop) -> Any:
    """Each part's place in the row's plots, if it is a boll in one, and otherwise -1."""
    index, within_m = np.divmod(_u(row, crop.centre_m[:, 0]) - HEADLAND_M, PLOT_M + ALLEY_M)
    inside = (crop.part == Part.BOLL) & (crop.behind == 0) & (within_m < PLOT_M) & (index >= 0) & (index < PLOTS_IN_ROW)
    return np.where(inside, index, -1).astype(int)


def _row(row: int, seed: int, varieties: list[str], rng: np.random.Generator) -> Renderer:
    starts_m = HEADLAND_M + (PLOT_M + ALLEY_M) * np.arange(PLOTS_IN_ROW)
    bare_m = zip([-9, *starts_m + PLOT_M - OVERHANG_M], [*starts_m + OVERHANG_M, ROW_M + 9], strict=True)
    renderer = Renderer(replace(SCENE, seed=seed, alleys_m=tuple(bare_m)))
    shares = np.array([*(VARIETIES[variety] for variety in varieties), 1.0])[_plots_of(row, renderer.crop)]
    kept = rng.random(len(shares)) < shares
    renderer.crop = Crop(**{name: values[kept] for name, values in vars(renderer.crop).items()})
    return renderer


def _drive(row: int, renderer: Renderer) -> Iterator[tuple[View, tuple[float, float]]]:
    """Along the row, then a half circle to the next lane, or a turn on the spot if that lane is this one."""
    for pose in renderer.poses:
        across_m = pose.position_m[2] * (-1 if row % 2 else 1)
        yield renderer.view(pose), (_u(row, pose.position_m[0]), _lane_v(row) + across_m)
    radius_m = (_lane_v(row + 1) - _lane_v(row)) / 2
    for step, angle in enumerate(np.linspace(0, math.pi, round(TURN_S * SCENE.fps))[1:] if row < ROWS - 1 else (), 1):
        cos, sin = math.cos(angle), math.sin(angle)
        turned = pose.rotation @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        # Out in the open, since a scene holds one row and cannot show the field from its end.
        position_m = pose.position_m + np.array([1000 + radius_m * sin, 0, radius_m * (1 - cos)])
        view = renderer.view(Pose(pose.number + step, pose.time_s + step / SCENE.fps, position_m, turned))
        yield view, (_u(row, pose.position_m[0] + radius_m * sin), _lane_v(row) + radius_m * (1 - cos))


def _write_log(path: Path, places: Floats, rng: np.random.Generator) -> None:
    times_s = np.arange(-2, len(places) / SCENE.fps + 2, 1 / FIXES_PER_S)
    u, v = (
        np.interp(times_s * SCENE.fps, np.arange(len(places)), axis) + rng.normal(0, FIX_NOISE_M, len(times_s))
        for axis in places.T
    )
    fixes = zip(times_s.round(2).tolist(), degrees(u, v).tolist(), strict=True)
    path.write_bytes(b"".join(nmea(START + timedelta(seconds=time_s), *place) for time_s, place in fixes))


def outline(u: float, v: float, length_m: float, width_m: float) -> dict[str, Any]:
    """In GeoJSON, from the middle of its near end."""
    corners = degrees(u + length_m * np.array([0, 1, 1, 0, 0]), v + width_m / 2 * np.array([-1, -1, 1, 1, -1]))
    return {"type": "Polygon", "coordinates": [corners.round(9).tolist()]}


def _write_plots(folder: Path, truths: list[Truth]) -> None:
    features = []
    for number, truth in enumerate(truths):
        row, index = divmod(number, PLOTS_IN_ROW)
        shape = outline(HEADLAND_M + index * (PLOT_M + ALLEY_M), row * SPACING_M, PLOT_M, SPACING_M)
        properties = {"plot": truth.name, "variety": truth.variety}
        features.append({"type": "Feature", "properties": properties, "geometry": shape})
    (folder / "plots.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    tables: dict[str, list[Any]] = {
        "hand-counts.csv": [("plot", "count"), *((truths[at].name, truths[at].grown) for at in HAND_COUNTED)],
        "truth.csv": [("plot", "visible", "grown"), *((truth.name, truth.visible, truth.grown) for truth in truths)],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or Path(sys.argv[1]).exists() or not "".join(sys.argv[2:] or "0").isdecimal():
        sys.exit("Give a folder that does not exist yet, and a seed if you wish.")
    simulate_field(Path(sys.argv[1]), *map(int, sys.argv[2:]))
