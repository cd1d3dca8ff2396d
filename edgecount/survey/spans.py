"""Sets of intervals along a row, as arrays of starts and ends."""

import numpy as np

from edgecount.types import Flags, Floats

NONE = np.zeros((0, 2))
JOIN_M = 0.02
"""Intervals this close are one."""


def merged(*parts: Floats) -> Floats:
    """Their union, in order and with no overlaps."""
    spans = np.concatenate([NONE, *parts])
    if not len(spans):
        return spans
    spans = spans[np.argsort(spans[:, 0])]
    reach = np.maximum.accumulate(spans[:, 1])
    new = np.flatnonzero(spans[1:, 0] > reach[:-1] + JOIN_M)
    return np.column_stack([spans[np.append(0, new + 1), 0], reach[np.append(new, -1)]])


def length(spans: Floats) -> float:
    return float((spans[:, 1] - spans[:, 0]).sum())


def holds(spans: Floats, places: Floats) -> Flags:
    return np.searchsorted(spans[:, 0], places, "right") > np.searchsorted(spans[:, 1], places, "left")


def length_before(spans: Floats, places: Floats) -> Floats:
    if not len(spans):
        return np.zeros(len(places))
    ends = np.cumsum(spans[:, 1] - spans[:, 0])
    return np.asarray(np.interp(places, spans.ravel(), np.column_stack([np.append(0, ends[:-1]), ends]).ravel()))
