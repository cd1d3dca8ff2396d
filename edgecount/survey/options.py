"""The choices that a report takes. It imports nothing heavy, so the command line can read it at once."""

import math
from dataclasses import dataclass
from pathlib import Path

from edgecount.errors import EdgecountError

SIDES = {"left": 1, "right": -1}
"""Quarter turns anticlockwise from the vehicle's heading."""


@dataclass(frozen=True)
class SurveyOptions:
    """Each field is the `edgecount report` option of the same name. Lengths are in metres, and weights in grams."""

    plots: str | Path | None = None
    name_field: str | None = None
    layer: str | None = None
    crs: str | None = None
    side: str | None = None
    antenna: tuple[float, float] | None = None
    row_distance: float | None = None
    gps_error: float | None = None
    time_shift: float = 0.0
    row_length: float | None = None
    row_spacing: float | None = None
    hand_counts: str | Path | None = None
    count_field: str | None = None
    boll_weight: float | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        for option, value, least, most, unit in (
            ("--row-distance", self.row_distance, 0, 12, "m"),
            ("--gps-error", self.gps_error, 0.001, 100, "m"),
            ("--time-shift", self.time_shift, -30, 30, "s"),
            ("--row-length", self.row_length, 0.1, 100_000, "m"),
            ("--row-spacing", self.row_spacing, 0.1, 12, "m"),
            ("--boll-weight", self.boll_weight, 0.01, 100_000, "g"),
            ("--antenna", self.antenna and math.hypot(*self.antenna), 0, 50, "m"),
        ):
            if value is not None and not least <= value <= most:
                raise EdgecountError(f"{option} takes {least:g} to {most:,g} {unit}, not {value:g}. Check the unit.")
        for wrong, message in (
            (self.side not in (None, *SIDES), "--side takes left or right."),
            (self.boll_weight and not self.row_spacing, "A yield needs --row-spacing as well as --boll-weight."),
            (self.count_field and not self.hand_counts, "--count-field names a column of --hand-counts. Give both."),
            (
                (self.name_field or self.layer or self.crs) and not self.plots,
                "--name-field, --layer and --crs describe the plots' file. Give --plots too.",
            ),
        ):
            if wrong:
                raise EdgecountError(message)
