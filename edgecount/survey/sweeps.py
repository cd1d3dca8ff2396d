"""One run's line of sight, swept over the plots, and the passes along their rows that it makes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgecount.survey import spans
from edgecount.survey.field import Field
from edgecount.survey.ground import left_of
from edgecount.survey.results import Placed, Problem
from edgecount.survey.runs import BLIND_KINDS, Run, Stretch
from edgecount.survey.track import Poses, Track
from edgecount.types import Flags, Floats, Ints


@dataclass(frozen=True)
class RowSettings:
    usual_spacing_m: float = 1.0
    """Cotton's, for when --row-spacing is not given."""
    same_row: float = 0.4
    """Passes that put a row within this share of the spacing of each other saw one row."""
    coarse: float = 0.3
    """With an error over this share of the spacing, a fix cannot tell a row from the next."""
    roomy_errors: float = 6.0
    """A coarse fix still finds a plot that is this many errors wide."""
    along_cos: float = 0.9
    """A vehicle more than 25 degrees off a plot's rows is turning."""
    least_m: float = 0.4
    """A shorter pass only grazed the plot."""
    snap_m: float = 0.15
    """A pass that ends this near the end of its row reached it. It is a little over a step of the track."""
    whole: float = 0.97
    """A row counts as covered from this share of its length."""
    spare_width: float = 0.65
    """A plot has room for another row if this share of the spacing is left over."""


SETTINGS = RowSettings()
GOOD, POOR, BLIND = range(3)


@dataclass(frozen=True)
class Pass:
    """One look at one row of one plot. Backing up and going on is still one, since the map counts each object once."""

    run: Run
    plot: int
    across_m: float
    error_m: float
    good_m: Floats
    seen_m: Floats
    """Intervals along the plot's axis: with good pictures, and with any."""
    objects: Ints
    along_m: Floats


class Sweep:
    def __init__(self, track: Track, field: Field, side: str, spacing_m: float | None) -> None:
        self.track, self.run, self._field = track, track.run, field
        self._times_s = times_s = track.step_times_s()
        self._middles_s = (times_s[1:] + times_s[:-1]) / 2
        self._steps, ends = track.at(self._middles_s), track.at(times_s)
        self.distance_m = distance_m = self.run.row_distance_m or 0.0
        if self.run.row_distance_m is None:
            usual_m = spacing_m or SETTINGS.usual_spacing_m
            self.distance_m = distance_m = field.row_distance_m(self._steps, side, usual_m, self.run.name)
        # Rows are at least as far apart as the nearest is from the camera, or another would stand between.
        self.spacing_m = spacing_m or max(distance_m, SETTINGS.usual_spacing_m)
        self._path_m, self._ends_m = ends.camera_m, ends.aside(side, distance_m)
        self._sights_m, self._objects = self._steps.aside(side, distance_m), track.objects()
        self._points_m = self._objects.aside(side, distance_m)
        self._faced = field.holding(self._sights_m)
        self._step_plots = np.where(self._too_coarse(self._steps, self._faced), -1, self._faced)
        self._step_plots[~np.isfinite(self._ends_m[1:] + self._ends_m[:-1]).all(1) | ~self._steps.heading.any(1)] = -1
        self._object_plots = field.holding(self._points_m)
        self._object_plots[self._too_coarse(self._objects, self._object_plots)] = -1
        self._states = np.full(len(self._middles_s), GOOD)
        for mark in self.run.marks:
            within = self._within(mark)
            self._states[within] = np.maximum(self._states[within], BLIND if mark.kind in BLIND_KINDS else POOR)

    def moves(self) -> tuple[Ints, Floats]:
        """The plot that each step faced, and the step in the direction of the vehicle's heading."""
        used = self._step_plots >= 0
        lengths_m = np.linalg.norm(np.diff(self._path_m, axis=0)[used], axis=1, keepdims=True)
        return self._step_plots[used], lengths_m * self._steps.heading[used]

    def coarse_error_m(self) -> float | None:
        """The usual error, if most of the run is too coarse."""
        coarse = self._coarse(self._steps)
        most = coarse.sum() > np.isfinite(self._steps.error_m).sum() / 2
        return float(np.median(self._steps.error_m[coarse])) if most else None

    def passes(self, axes: Floats) -> Iterator[Pass]:
        def by_plot(plots: Ints, poses: Poses) -> dict[int, Ints]:
            along = np.abs((poses.heading * axes[plots]).sum(1)) > SETTINGS.along_cos
            used = np.flatnonzero((plots >= 0) & along)
            used = used[np.argsort(plots[used], kind="stable")]
            found, starts = np.unique(plots[used], return_index=True)
            return dict(zip(found.tolist(), np.split(used, starts[1:]), strict=False))

        objects = by_plot(self._object_plots, self._objects)
        for plot, steps in by_plot(self._step_plots, self._steps).items():
            yield from self._passes_of(plot, axes[plot], steps, objects.get(plot, np.zeros(0, np.int64)))

    def placed(self, passes: list[Pass]) -> Placed:
        plots = np.full(len(self.run.ids), -1)
        for one in passes:
            plots[one.objects] = one.plot
        path_m = np.where(np.isfinite(self._steps.camera_m), self._path_m[:-1], np.nan)
        return Placed(self.run, plots, self._points_m, self._objects.error_m, path_m, self.distance_m)

    def problems(self) -> list[Problem]:
        edges = np.flatnonzero(np.diff(self._coarse(self._steps), prepend=False, append=False)).reshape(-1, 2)
        coarse = [Stretch("coarse_fix", *ends) for ends in self._times_s[edges].tolist()]
        problems = []
        for stretch in sorted([*self.run.marks, *self.track.gaps(), *coarse], key=lambda found: found.start_s):
            within = self._within(stretch)
            path_m = self._ends_m[within.start : within.stop + 1]
            path_m = path_m[np.isfinite(path_m).all(1)]
            plots = self._faced[within]
            if stretch.kind == "no_fix" and len(path_m) > 1:  # the vehicle probably went straight on
                plots = self._field.holding(np.linspace(path_m[0], path_m[-1], 50))
            names = [self._field.plots[plot].name for plot in dict.fromkeys(plots.tolist()) if plot >= 0]
            problems.append(Problem(self.run, stretch, names, path_m))
        return problems

    def _within(self, stretch: Stretch) -> slice:
        return slice(*np.searchsorted(self._middles_s, stretch[1:]).tolist())

    def _coarse(self, poses: Poses) -> Flags:
        return poses.error_m > SETTINGS.coarse * self.spacing_m

    def _too_coarse(self, poses: Poses, plots: Ints) -> Flags:
        widths_m = np.linalg.norm(self._field.sides_m[:, 1], axis=1)
        return np.asarray(self._coarse(poses) & (widths_m[plots] < SETTINGS.roomy_errors * poses.error_m))

    def _passes_of(self, plot: int, axis: Floats, steps: Ints, objects: Ints) -> Iterator[Pass]:
        across_m, errors_m = self._sights_m[steps] @ left_of(axis), self._steps.error_m[steps]
        elsewhere = np.diff(self._steps.heading[steps] @ axis > 0)
        elsewhere |= np.abs(np.diff(across_m)) > SETTINGS.same_row * self.spacing_m + 4 * errors_m[1:]
        new = elsewhere | (np.diff(self._steps.lap[steps]) >= 0.5)
        edges = np.concatenate([[0], np.flatnonzero(new) + 1, [len(steps)]])
        # Where the map starts afresh just inside a plot, the short piece before it is no graze.
        carried_on = {*(np.flatnonzero(new & ~elsewhere & (np.diff(steps) == 1)) + 1).tolist()}
        # Each object goes to the pass that is nearest in time.
        parting_s = (self._times_s[steps[edges[1:-1] - 1] + 1] + self._times_s[steps[edges[1:-1]]]) / 2
        shares = np.split(objects, np.searchsorted(self.run.times_s[objects], parting_s))
        least_m = min(SETTINGS.least_m, self._field.extent_m(plot, axis) / 2)
        first_s, last_s = self.run.span_s
        for first, end, own in zip(edges, edges[1:], shares, strict=False):
            part = steps[first:end]
            along_m = self._points_m[own] @ axis
            ends_m = np.sort(np.column_stack([self._ends_m[part] @ axis, self._ends_m[part + 1] @ axis]), axis=1)
            if np.ptp(ends_m) < least_m and not carried_on & {first, end}:
                continue
            # What was in view at the start and the end of the run lies beyond the track.
            for step, beyond in ((0, self.run.times_s[own] <= first_s), (-1, self.run.times_s[own] >= last_s)):
                reach_m = np.append(along_m[beyond], ends_m[step])
                ends_m[step] = reach_m.min(), reach_m.max()
            states = self._states[part]
            yield Pass(
                self.run,
                plot,
                float(np.median(across_m[first:end])),
                float(np.median(errors_m[first:end])),
                spans.merged(ends_m[states == GOOD]),
                spans.merged(ends_m[states != BLIND]),
                own,
                along_m,
            )
