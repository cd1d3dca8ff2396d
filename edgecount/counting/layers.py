"""Telling the row behind from the row being counted, by the depths of the latest objects."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class LayerSettings:
    window: int = 400
    """The latest objects that are judged, and can be judged again. It spans an alley with room to spare."""
    min_objects: int = 8
    min_near_share: float = 0.15
    """A few bolls on a branch that leans into the track are not a row."""
    gap_ratio: float = 1.22
    """The far side of the gap between two layers is at least this much deeper than its near side."""
    gap_clarity: float = 5.5
    """By how many standard deviations the gap is emptier than the thinner layer's peak. Chance makes no such gap."""
    known_gap_clarity: float = 4.3
    """The same for a gap that was found before. The difference keeps the count from flapping."""
    gap_fill: float = 0.3
    """And it holds at most this share of that peak, since among many objects even a slight dip is clear."""
    empty_gap_share: float = 0.04
    """A known gap with less than this share of the objects in it still holds when one side has emptied."""
    layer_ratio: float = 1.7
    """Between the two layers' median depths. Rows 0.75 m apart give 2 from the middle of the next lane."""
    size_ratio: float = 1.5
    """The far layer must look this much smaller too. Size is a second witness, should the depths be wrong."""
    min_alternations: int = 8
    """Near and far objects must come mixed. One row that was first near and then far is no second row."""


def far_layer_from(
    depths: ArrayLike, sizes_px: ArrayLike, previous: float = math.inf, settings: LayerSettings = LayerSettings()
) -> float:
    """The depth at which a clearly separate, farther layer starts, or infinity. Objects come in order of passing.

    The `previous` answer stands while its gap stays thin, so that the row behind is known across a long alley.
    """
    passed = np.log(depths)
    logs, gap = np.sort(passed), math.log(settings.gap_ratio)
    near = np.arange(1, len(logs) + 1)  # the objects up to a gap that starts at each object
    beyond = np.searchsorted(logs, logs + gap)
    inside, far = beyond - near, len(logs) - beyond
    near_peak = np.maximum.accumulate(near - np.searchsorted(logs, logs - gap))
    far_peak = np.append(np.maximum.accumulate(inside[::-1] + 1)[::-1], 0)[beyond]
    layered = (
        (near >= max(settings.min_objects, settings.min_near_share * len(logs)))
        & (far >= settings.min_objects)
        & (logs[np.minimum(beyond + far // 2, len(logs) - 1)] - logs[near // 2] >= math.log(settings.layer_ratio))
    )
    peak = np.minimum(near_peak, far_peak)
    clarity = 2 * (np.sqrt(peak) - np.sqrt(inside + 0.4))  # twice the root of a Poisson count has unit variance
    followed = np.abs(logs + gap / 2 - math.log(previous)) < gap
    clear = clarity >= np.where(followed, settings.known_gap_clarity, settings.gap_clarity)
    starts = np.flatnonzero(layered & clear & (inside <= settings.gap_fill * peak))
    if len(starts):
        starts = starts[logs[starts] < logs[starts[0]] + 2 * gap]  # the first gap, should there be a third row
        split = logs[starts[inside[starts] == inside[starts].min()][-1]] + gap / 2
        behind, sizes = passed > split, np.asarray(sizes_px)
        mixed = previous < math.inf or np.count_nonzero(np.diff(behind)) >= settings.min_alternations
        if mixed and np.median(sizes[~behind]) >= settings.size_ratio * np.median(sizes[behind]):
            return math.exp(split)
    still_thin = np.mean(np.abs(logs - math.log(previous)) < gap / 2) < settings.empty_gap_share
    # Until the window is full, no evidence has left it, so there is nothing to remember.
    return previous if still_thin and len(logs) >= 0.9 * settings.window else math.inf
