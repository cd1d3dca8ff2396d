from typing import Any

from edgecount.types import Flags, Floats, Ints

class Core:
    def __init__(self, settings: dict[str, Any]) -> None: ...
    def update(
        self, boxes: Floats, scores: Floats, time_s: float, expected_ids: Ints, expected_boxes: Floats
    ) -> tuple[Ints, Ints, Flags, Floats]: ...
