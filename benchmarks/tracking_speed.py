"""Time per frame of tracking and counting, beside Ultralytics' trackers on the same boxes and pictures.

python benchmarks/tracking_speed.py
"""

import time
from dataclasses import replace

import numpy as np
from peers import Peer

from edgecount import ByteTracker, Detections, MapCounter, TrackerSettings
from edgecount.detection.processing import resize
from edgecount.evaluation.render import Renderer
from edgecount.evaluation.scene import SCENES
from edgecount.tracking.flow import FlowMeter
from edgecount.types import Frame, Size

SIZE = Size(960, 540)
FRAMES = 300


def boxes_of_a_row(per_frame, frames, step_px=8.0):
    """Objects at mixed depths that stream through the picture, a tenth of them missed in each frame."""
    rng = np.random.default_rng(per_frame)
    length = frames * step_px + 2 * SIZE.width
    count = round(per_frame / 0.9 * length / SIZE.width)
    x, y, near = (
        np.sort(rng.uniform(0, length, count)),
        rng.uniform(0, SIZE.height, count),
        rng.uniform(0.8, 1.25, count),
    )
    half = np.sqrt(0.08 * SIZE.width * SIZE.height / per_frame) / 2
    for frame in range(frames):
        at = SIZE.width + frame * step_px
        shown = slice(*np.searchsorted(x, (at - SIZE.width, at + SIZE.width)))
        centres = np.column_stack([(x[shown] - at) * near[shown] + SIZE.width / 2, y[shown]])
        boxes = np.hstack([centres - half * near[shown, None], centres + half * near[shown, None]])
        boxes = boxes[(np.abs(centres[:, 0] - SIZE.width / 2) < SIZE.width / 2) & (rng.random(len(boxes)) < 0.9)]
        yield Detections(
            (boxes + rng.normal(0, 0.05 * half, boxes.shape)).clip(0, SIZE * 2), rng.uniform(0.5, 0.95, len(boxes))
        )


def milliseconds(step, inputs):
    """Of each frame, leaving out the making of the inputs."""
    times = []
    for number, arguments in enumerate(inputs):
        start = time.perf_counter()
        step(number / 30, *arguments)
        times.append(time.perf_counter() - start)
    return 1000 * np.array(times)


def map_step():
    meter, tracker, counter = FlowMeter(), ByteTracker(TrackerSettings.for_threshold(0.5)), MapCounter(SIZE)

    def step(time_s, detections, image=None):
        flow = meter.measure(Frame(0, time_s, 0, SIZE, image))
        counter.update(tracker.update(detections, time_s, counter.predict(time_s, flow, detections)))

    return step, counter


def compare(per_frame, images):
    frames = list(boxes_of_a_row(per_frame, FRAMES))
    tracker, byte, bot = ByteTracker(), Peer("bytetrack", SIZE), Peer("botsort", SIZE)
    prepared = [byte.prepare(detections) for detections in frames]
    small = [resize(image, SIZE.fit(512)) for image in images]  # the decoder makes these for the detector
    return [
        milliseconds(lambda time_s, detections: tracker.update(detections, time_s), zip(frames)).mean(),
        milliseconds(lambda _, boxes: byte.update(boxes), zip(prepared)).mean(),
        milliseconds(map_step()[0], zip(frames, small, strict=True)).mean(),
        milliseconds(lambda _, boxes, image: bot.update(boxes, image), zip(prepared, images, strict=True)).mean(),
    ]


def main():
    renderer = Renderer(replace(SCENES["walk"], seed=1001, size=SIZE, speed_m_s=0.28, shake_deg=0))
    images = [renderer.view(pose).image for pose in renderer.poses[:FRAMES]]
    print("| Objects a frame | Our ByteTrack | Ultralytics' | Ratio | Flow, ByteTrack and map | BoT-SORT | Ratio |")
    print("| --- " * 7 + "|")
    for per_frame in (20, 300):
        ours, byte, whole, bot = np.median([compare(per_frame, images) for _ in range(3)], 0)
        print(
            f"| {per_frame} | {ours:.3f} ms | {byte:.2f} ms | {byte / ours:.0f} "
            f"| {whole:.2f} ms | {bot:.1f} ms | {bot / whole:.1f} |"
        )

    step, counter = map_step()
    times = milliseconds(step, zip(boxes_of_a_row(40, 92_000, step_px=24.0)))
    print(f"\nBoxes alone, 40 a frame: {times[100:1100].mean():.3f} ms a frame after 100 objects, ", end="")
    print(f"{times[-1000:].mean():.3f} ms after {counter.total:,}.")


if __name__ == "__main__":
    main()
