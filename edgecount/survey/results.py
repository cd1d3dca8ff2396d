"""What a survey finds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgecount.survey.plots import Plot
from edgecount.survey.runs import Run, Stretch
from edgecount.types import Floats, Ints

COMPLETE, PARTIAL, UNSURE, NOT_VISITED = "complete", "partial", "unsure", "not visited"
BIN_M = 0.5
MAX_BINS = 200


class Profile(NamedTuple):
    """Counts along one row of one plot, in even bins."""

    density: Floats
    """Per metre, or per bin if the length is unknown. NaN where the row was not seen."""
    ends_m: Floats
    """Its two ends on the ground. With no GPS, x is the way along the run's segments, and y the run's number."""

    @staticmethod
    def bins(length_m: float | None) -> int:
        return int(np.clip(round(length_m / BIN_M), 1, MAX_BINS)) if length_m else 10


@dataclass
class RowCount:
    """One row of one plot on one day, averaged over the passes along it."""

    by_class: dict[str, float]
    covered_m: float | None
    length_m: float | None
    passes: int
    partial: bool
    poor_pictures: bool
    profile: Profile


@dataclass
class PlotResult:
    """One plot on one day. docs/survey.md explains each field."""

    plot: Plot
    date: str | None
    rows: list[RowCount] = field(default_factory=list)
    rows_expected: int = 1
    flags: list[str] = field(default_factory=list)
    unsure: bool = False
    """The fix was too coarse to give a total."""
    hand_count: float | None = None
    corrected: tuple[float, float, float] | None = None
    kg_ha: tuple[float, float | None, float | None] | None = None
    """Each of these is an estimate, and the two ends of its interval."""

    @property
    def name(self) -> str:
        return self.plot.name

    @property
    def count(self) -> float | None:
        return self._seen if self.rows and not self.unsure else None

    @property
    def covered_m(self) -> float | None:
        lengths_m = [row.covered_m for row in self.rows if row.covered_m is not None]
        return sum(lengths_m) if self.rows and len(lengths_m) == len(self.rows) else None

    @property
    def per_m(self) -> float | None:
        return self._seen / self.covered_m if self.covered_m else None

    @property
    def status(self) -> str:
        if self.count is None:
            return UNSURE if self.unsure else NOT_VISITED
        return PARTIAL if len(self.rows) < self.rows_expected or any(row.partial for row in self.rows) else COMPLETE

    @property
    def remarks(self) -> list[str]:
        remarks = [f"{len(self.rows)} of {self.rows_expected} rows"] * (0 < len(self.rows) < self.rows_expected)
        remarks += ["part of a row not seen"] * any(row.partial for row in self.rows)
        return remarks + ["poor pictures"] * any(row.poor_pictures for row in self.rows) + self.flags

    @property
    def _seen(self) -> float:
        return sum(sum(row.by_class.values()) for row in self.rows)


class Problem(NamedTuple):
    """A stretch of a run with bad pictures, or with no usable position."""

    run: Run
    stretch: Stretch
    plots: list[str]
    path_m: Floats
    """Where on the ground, as far as that is known."""


@dataclass
class Placed:
    """A run's objects, in the order of its arrays."""

    run: Run
    plots: Ints
    """Each one's place in the list of plots, or -1."""
    points_m: Floats | None = None
    error_m: Floats | None = None
    path_m: Floats | None = None
    """The camera's, with NaN at the gaps."""
    row_distance_m: float | None = None

    @property
    def outside(self) -> int:
        return int(np.count_nonzero(self.plots < 0))


@dataclass
class Counted:
    plots: list[Plot]
    results: list[PlotResult]
    placed: list[Placed]
    problems: list[Problem]
    outlines_m: Any = None


def class_totals(run: Run, objects: Any, weights: Floats, totals: dict[str, float]) -> None:
    """Add these objects of the run to the totals, by their classes' names."""
    sums = np.bincount(run.classes[objects], weights)
    for index in np.flatnonzero(sums).tolist():
        name = run.description["names"][index]
        totals[name] = totals.get(name, 0.0) + float(sums[index])
