"""Metres east and north of a point in the field."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyproj import Transformer

from edgecount.errors import EdgecountError
from edgecount.survey.runs import Run
from edgecount.types import Floats

MAX_REACH_M = 500_000
"""Lengths this far from the middle are 0.3% too long."""


class Ground:
    def __init__(self, runs: Sequence[Run]) -> None:
        """At least one of them has fixes."""
        middles = np.array([run.fixes[len(run.fixes) // 2, [2, 1]] for run in runs if len(run.fixes)])
        self.longitude, self.latitude = middles[0].tolist()
        self._projection = Transformer.from_pipeline(
            "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad "
            f"+step +proj=tmerc +lon_0={self.longitude} +lat_0={self.latitude} +ellps=WGS84"
        )
        if not (np.abs(self.metres(middles)) < MAX_REACH_M).all():
            raise EdgecountError(f"The runs are over {MAX_REACH_M // 1000} km apart. Report on each site on its own.")

    def metres(self, degrees: Any) -> Floats:
        """From rows of longitude and latitude."""
        return np.column_stack(self._projection.transform(degrees[:, 0].copy(), degrees[:, 1].copy()))

    def degrees(self, metres: Any) -> Floats:
        found = self._projection.transform(metres[:, 0].copy(), metres[:, 1].copy(), direction="INVERSE")
        return np.where(np.isfinite(metres), np.column_stack(found), np.nan)


def left_of(directions: Floats) -> Floats:
    return np.asarray(directions[..., ::-1] * (-1, 1))


def unit(vectors: Floats) -> Floats:
    """A zero vector stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))
