"""The conditions of a simulated pass along a row, and the named scenes that the benchmarks use."""

from dataclasses import dataclass
from typing import Literal

from edgecount.types import Size


@dataclass(frozen=True)
class Scene:
    """The same scene always gives the same row, pictures and detections."""

    seed: int = 0
    size: Size = Size(1280, 720)  # noqa: RUF009
    fps: float = 30.0

    length_m: float = 6.0
    bolls_per_m: float = 24.0
    leaves_per_m: float = 42.0
    row_distance_m: float = 0.8
    canopy_depth_m: float = 0.4
    alleys_m: tuple[tuple[float, float], ...] = ()
    """Where the row has no plants: from, to."""
    row_behind_m: float | None = None
    """How far behind the first row a second one stands. Its bolls are not part of the true count."""
    wind_m: float = 0.002
    """How far the top of a plant sways."""

    speed_m_s: float = 0.4
    drive: Literal["steady", "stop_and_go", "back_up", "headland"] = "steady"
    shake_deg: float = 0.35
    yaw_deg: float = 0.0
    """How far the camera is turned along the row."""
    roll_deg: float = 0.0
    """Turns the direction of travel in the picture."""
    overhead: bool = False
    field_of_view_deg: float = 70.0
    distortion: float = -0.05
    """Negative for barrel distortion. At -0.3 a picture's corners move in by a fifth."""
    dropouts_per_s: float = 0.0
    """How often a run of 2 to 14 frames is lost."""
    covered_s: tuple[float, float] | None = None
    """When the lens is covered: from, to."""
    back_up_m: float = 2.4
    """How far the `back_up` drive reverses: over two frame widths at the default distance."""


SCENES = {
    "walk": Scene(speed_m_s=0.15, length_m=4.0),
    "fast": Scene(speed_m_s=1.2, length_m=9.0),
    "stop-and-go": Scene(drive="stop_and_go"),
    "backing-up": Scene(drive="back_up", speed_m_s=0.5),
    "dropped-frames": Scene(dropouts_per_s=1.5, speed_m_s=0.5),
    "wind": Scene(wind_m=0.025),
    "angled": Scene(yaw_deg=30.0),
    "tilted": Scene(roll_deg=125.0, yaw_deg=-15.0),
    "overhead": Scene(overhead=True, roll_deg=90.0),
    "wide-lens": Scene(field_of_view_deg=95.0, distortion=-0.25, row_distance_m=0.6),
    "empty-stretches": Scene(length_m=12.0, speed_m_s=0.6, alleys_m=((2.0, 4.5), (6.5, 9.5))),
    "deep-canopy": Scene(row_distance_m=1.0, canopy_depth_m=1.0),
    "row-behind": Scene(row_behind_m=1.0, length_m=8.0, alleys_m=((3.0, 4.5),)),
}
DEMO = Scene(length_m=4.0, bolls_per_m=16.0, leaves_per_m=26.0)
