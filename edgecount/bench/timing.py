"""A trial's frames, summed up."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgecount.bench.trial import STAGES
from edgecount.types import Floats

PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "max": 100}


@dataclass(frozen=True)
class Timing:
    frames: int
    dropped: int
    fps: float
    count: int
    cold_start_s: float
    """From starting Python to the first frame's count."""
    peak_memory_mb: float
    latency_ms: dict[str, float]
    """From arrival to count, with the dropped frames."""
    stages_ms: dict[str, dict[str, float]]
    joules_per_frame: float | None
    temperature_c: float | None
    series: Floats = field(repr=False, compare=False)
    """For each frame, dropped ones too: its arrival from the first, its latency in ms, and 1 if it was dropped."""

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "series"}


def sum_up(trial: dict[str, Any], readings: Floats, *, paced: bool) -> Timing:
    """`readings` are rows of time, watts and degrees, with NaN where the machine has no such sensor."""
    table = np.array(trial["frames"])
    numbers, arrivals_s, done_s = table[:, 0], table[:, 1], table[:, 1] + table[:, 2]
    # A frame that was dropped in a stall is not seen until the next count. Left out, a stall would look like one
    # slow frame. Flat out none is late, and a gap is a frame that could not be read.
    every = np.arange(numbers[0], numbers[-1] + 1) if paced else numbers
    arrived_s, counted_by = np.interp(every, numbers, arrivals_s), np.searchsorted(numbers, every)
    latency_ms, seconds = 1000 * (done_s[counted_by] - arrived_s), done_s[-1] - arrivals_s[0]
    during = readings[(readings[:, 0] >= arrivals_s[0]) & (readings[:, 0] <= done_s[-1])]
    watts, degrees = (column[np.isfinite(column)] for column in during[:, 1:].T)
    return Timing(
        frames=len(table),
        dropped=int(numbers[-1] - numbers[0]) + 1 - len(table),
        fps=round(len(table) / seconds, 1),
        count=trial["count"],
        cold_start_s=round(done_s[0] - trial["launched_s"], 3),
        peak_memory_mb=round(trial["peak_memory_mb"], 1),
        latency_ms=_percentiles(latency_ms),
        stages_ms={stage: _percentiles(1000 * table[:, 3 + index]) for index, stage in enumerate(STAGES)},
        joules_per_frame=round(watts.mean() * seconds / len(table), 4) if len(watts) else None,
        temperature_c=round(degrees.max(), 1) if len(degrees) else None,
        series=np.column_stack([arrived_s - arrivals_s[0], latency_ms, numbers[counted_by] != every]),
    )


def _percentiles(values: Floats) -> dict[str, float]:
    return dict(zip(PERCENTILES, np.percentile(values, list(PERCENTILES.values())).round(2).tolist(), strict=True))
