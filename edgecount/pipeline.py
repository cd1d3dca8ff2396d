"""The loop: source -> detector -> tracker -> counter -> outputs."""

import time
from collections.abc import Callable, Iterable, Sequence

from edgecount.counting.results import Counter
from edgecount.outputs.output import Step
from edgecount.tracking.bytetrack import ByteTracker
from edgecount.tracking.flow import FlowMeter
from edgecount.types import Detections, Frame, Laps


def count_frames(
    frames: Iterable[Frame],
    detect: Callable[[Frame], Detections],
    flow: FlowMeter | None,
    tracker: ByteTracker,
    counter: Counter,
    outputs: Sequence[Callable[[Step], None]],
) -> None:
    for frame in frames:
        detections = detect(frame)
        laps = Laps(frame.spent_s)
        corners = flow.measure(frame) if flow else None
        laps.end("tracking")
        expected = counter.predict(frame.time_s, corners, detections)
        laps.end("counting")
        tracks = tracker.update(detections, frame.time_s, expected)
        laps.end("tracking")
        counts = counter.update(tracks)
        laps.end("counting")
        step = Step(frame, tracks, counts, time.monotonic() - frame.arrival_s, corners)
        for output in outputs:
            output(step)
        laps.end("output")
