"""What a recount takes over from the run that recorded its stream."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgecount.options import RunOptions
from edgecount.outputs.report import Record
from edgecount.outputs.schema import RECORD_NAME
from edgecount.sources.kept import find_recording
from edgecount.types import Fix

MOUNTING = ("side", "antenna", "row_distance", "gps_error")
NOT_TAKEN_OVER = ("model_sha256", "detections", "why_not_gpu", "precision", "input_size")


class Original:
    """Its rows, positions and mounting. For any other source it is empty."""

    def __init__(self, recordings: Sequence[Path]) -> None:
        self.description: dict[str, Any] = {}
        self.fixes: list[Fix] = []
        self._starts_s: list[float] = []
        kept = find_recording(recordings[0]) if len(recordings) == 1 else None
        if kept and (path := kept.absolute().parent / RECORD_NAME).is_file():
            with Record(path) as record:
                self.description = {"began": record.description["started"]} | {
                    key: value for key, value in record.description.items() if key not in NOT_TAKEN_OVER
                }
                self.fixes, self._starts_s = record.fixes(), [segment.start_s for segment in record.segments()[1:]]

    def complete(self, options: RunOptions) -> RunOptions:
        if not self.description:
            return options
        earlier = {name: self.description["settings"][name] for name in MOUNTING if getattr(options, name) is None}
        if options.gps:
            self.fixes, earlier["start"] = [], options.start or self.description["began"]
        return replace(options, segment_at=options.segment_at or self._starts_s, **earlier)
