"""The plots on the ground: which one holds a point, and how far from the track its row stands."""

from collections.abc import Sequence

import numpy as np
import shapely

from edgecount.errors import EdgecountError
from edgecount.survey.ground import MAX_REACH_M, Ground, left_of, unit
from edgecount.survey.plots import Plot
from edgecount.survey.track import Poses
from edgecount.types import Floats, Ints

CHUNK = 50_000
PROBES = np.arange(41) * 0.05
"""Along the line of sight, in row spacings. The row is expected at a half."""
EXPECTED, IN_SIGHT = slice(8, 13), slice(3, 18)
"""The probes around the expected row, and those between the vehicle and where a second row's plot would start."""
MAX_SIGHTS = 400
SQUARE = 1.5
"""The shape of a plot that is less oblong than this says nothing of its rows."""


class Field:
    def __init__(self, plots: Sequence[Plot], ground: Ground) -> None:
        self.plots = plots
        outlines_m = shapely.transform(np.array([plot.outline for plot in plots], object), ground.metres)
        far = ~(np.abs(shapely.bounds(outlines_m)) < 2 * MAX_REACH_M).all(1)
        self.outlines_m = np.where(far, shapely.Polygon(), outlines_m)
        self._tree, self._areas = shapely.STRtree(self.outlines_m), shapely.area(self.outlines_m)
        shapely.prepare(self.outlines_m)
        self.sides_m = np.array([_sides_m(box) for box in shapely.oriented_envelope(self.outlines_m)])
        """Of each plot's tightest rectangle, as two vectors, the longer first."""

    def holding(self, points_m: Floats) -> Ints:
        """The plot of each point, or -1. Where outlines overlap, as a field's does its plots', the smallest."""
        found = np.full(len(points_m), -1)
        known = np.flatnonzero(np.isfinite(points_m).all(1))
        for start in range(0, len(known), CHUNK):
            part = known[start : start + CHUNK]
            points, plots = self._tree.query(shapely.points(points_m[part]))
            inside = shapely.intersects_xy(self.outlines_m[plots], *points_m[part[points]].T)
            order = np.argsort(-self._areas[plots[inside]], kind="stable")
            found[part[points[inside][order]]] = plots[inside][order]
        return found

    def extent_m(self, plot: int, direction: Floats) -> float:
        return float(np.ptp(shapely.get_coordinates(self.outlines_m[plot]) @ direction))

    def row_m(self, plot: int, axis: Floats, across_m: float) -> Floats:
        """The intervals, along the axis, in which a row lies inside the plot."""
        along_m = shapely.get_coordinates(self.outlines_m[plot]) @ axis
        line = shapely.linestrings(np.outer([along_m.min() - 1, along_m.max() + 1], axis) + across_m * left_of(axis))
        parts = [shapely.get_coordinates(part) @ axis for part in shapely.get_parts(line & self.outlines_m[plot])]
        spans = sorted((part.min(), part.max()) for part in parts if len(part) > 1)
        return np.array(spans or [(along_m.min(), along_m.max())])

    def row_distance_m(self, poses: Poses, side: str, spacing_m: float, run_name: str) -> float:
        """Half a spacing into the plot that the camera faces, or that plot's middle if it is narrower."""
        moving = np.flatnonzero(poses.heading.any(1))
        some = Poses(*(part[moving[:: max(1, len(moving) // MAX_SIGHTS)]] for part in poses))
        sights = np.column_stack([self.holding(some.aside(side, probe * spacing_m)) for probe in PROBES])
        shares, doubts = [], 0
        for sight in sights:
            expected = set(sight[EXPECTED].tolist())
            seen = expected if len(expected) == 1 and -1 not in expected else set(sight[IN_SIGHT].tolist()) - {-1}
            doubts += len(seen) > 1
            if len(seen) == 1:
                near, far = PROBES[sight == seen.pop()][[0, -1]]
                shares.append(near + min((far - near + PROBES[1]) / 2, 0.5))
        if doubts > len(shares):
            raise EdgecountError(
                f"In {run_name}, two plots meet about {spacing_m / 2:g} m from the camera, so it may face either. "
                "Give --row-distance, and --antenna if the camera is not under the antenna."
            )
        return spacing_m * (float(np.median(shares)) if shares else 0.5)


def _sides_m(box: shapely.Geometry) -> Floats:
    corners = shapely.get_coordinates(box)
    sides = np.diff(corners[:3], axis=0) if len(corners) > 3 else np.zeros((2, 2))
    return np.asarray(sides[np.argsort(-np.linalg.norm(sides, axis=1))])


def row_axes(field: Field, plots: Ints, moves_m: Floats) -> Floats:
    """The direction of each plot's rows, from steps that faced it. Zero for a plot that was only passed across its end.

    A step along a plot's short side is on the headland, unless most of the field was driven that way.
    """
    lengths_m = np.linalg.norm(moves_m, axis=1)
    doubled = np.exp(2j * np.arctan2(moves_m[:, 1], moves_m[:, 0]))  # so that there and back agree
    longer, shorter = np.linalg.norm(field.sides_m, axis=2).T
    lengthwise = np.abs((unit(field.sides_m[plots, 0]) * unit(moves_m)).sum(1)) > 0.7
    usual = (doubled * np.conj((doubled * lengths_m).sum())).real > 0
    weights = lengths_m * (usual | lengthwise | (longer < SQUARE * shorter)[plots])
    for _ in range(2):  # the second time without the steps that were turning
        sums = [np.bincount(plots, weights * part, len(field.plots)) for part in (doubled.real, doubled.imag)]
        mean = sums[0] + 1j * sums[1]
        weights = weights * ((doubled * np.conj(mean[plots])).real > 0.8 * np.abs(mean[plots]))
    angles = np.angle(mean) / 2
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * (np.abs(mean) > 0)[:, None])
