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
    gap_ratio: float = 1.25
    """The far side of the gap between two layers is at least this much deeper than its near side."""
    gap_fill: float = 0.15
    """The gap holds at most this share of what an equally wide slice holds at the thinner layer's peak."""
    layer_ratio: float = 1.7
    """Between the two layers' median depths. Rows 0.75 m apart give 2 from the middle of the next lane."""


def far_layer_from(depths: ArrayLike, settings: LayerSettings = LayerSettings()) -> float:  # noqa: B008
    """The depth at which a clearly separate, farther layer starts. Infinity if there is none."""
    logs = np.sort(np.log(depths))
    gap = math.log(settings.gap_ratio)
    near = np.arange(1, len(logs) + 1)  # the objects up to a gap that starts at each object
    beyond = np.searchsorted(logs, logs + gap)
    inside, far = beyond - near, len(logs) - beyond
    near_peak = np.maximum.accumulate(near - np.searchsorted(logs, logs - gap))
    far_peak = np.append(np.maximum.accumulate(inside[::-1] + 1)[::-1], 0)[beyond]
    separate = (
        (near >= max(settings.min_objects, settings.min_near_share * len(logs)))
        & (far >= settings.min_objects)
        & (inside <= settings.gap_fill * np.minimum(near_peak, far_peak) - 1)
        & (logs[np.minimum(beyond + far // 2, len(logs) - 1)] - logs[near // 2] >= math.log(settings.layer_ratio))
    )
    if not separate.any():
        return math.inf
    starts = np.flatnonzero(separate)
    starts = starts[logs[starts] < logs[starts[0]] + 2 * gap]  # the first gap, should there be a third row
    emptiest = starts[inside[starts] == inside[starts].min()][-1]
    return math.exp(logs[emptiest] + gap / 2)
