"""The objects' positions, and the ground covered, where there are no outlines to go by."""

import numpy as np

from edgecount.outputs.report import Record
from edgecount.survey.ground import Ground
from edgecount.survey.options import SurveyOptions
from edgecount.survey.results import Placed
from edgecount.survey.runs import load_run
from edgecount.survey.sweeps import SETTINGS
from edgecount.survey.track import Track
from edgecount.types import Floats

LOST_SHARE = 0.03
"""A segment that had no fix for more of its time than this has no length."""


def object_positions(record: Record) -> dict[int, tuple[float, float]]:
    """The latitude and longitude of each counted object that has them, by its id."""
    run = load_run(record, SurveyOptions())
    if not len(run.fixes):
        return {}
    ground = Ground([run])
    degrees = ground.degrees(place(Track(run, ground), None).points_m)
    known = np.isfinite(degrees).all(1)
    return dict(zip(run.ids[known].tolist(), map(tuple, degrees[known, ::-1].tolist()), strict=True))


def place(track: Track, spacing_m: float | None) -> Placed:
    """With no side, the positions are the camera's own."""
    run, poses = track.run, track.objects()
    distance_m = (spacing_m or SETTINGS.usual_spacing_m) / 2 if run.row_distance_m is None else run.row_distance_m
    times_s = track.step_times_s()
    path_m = track.at((times_s[1:] + times_s[:-1]) / 2).camera_m
    points_m = poses.aside(run.side, distance_m)
    known = run.side or not distance_m
    return Placed(run, np.full(len(run.ids), -1), points_m, poses.error_m, path_m, distance_m if known else None)


def travelled_m(track: Track, edges_s: Floats) -> list[float | None]:
    """Between these times, in the direction that the vehicle faced, so that backing up and trembling add nothing."""
    times_s = np.union1d(track.step_times_s(), edges_s)
    middles = track.at((times_s[1:] + times_s[:-1]) / 2)
    ahead_m = np.nan_to_num((np.diff(track.at(times_s).camera_m, axis=0) * middles.heading).sum(1))
    lost_s = np.diff(times_s) * np.isnan(middles.error_m)
    at = np.searchsorted(times_s, edges_s)
    lengths_m, losses_s = (np.diff(np.append(0, np.cumsum(part))[at]) for part in (ahead_m, lost_s))
    sure = (losses_s <= LOST_SHARE * np.diff(edges_s)) & (
        lengths_m > 10 * np.fmax.reduce(middles.error_m, initial=0.01)
    )
    return [length_m if known else None for length_m, known in zip(lengths_m.tolist(), sure, strict=True)]
