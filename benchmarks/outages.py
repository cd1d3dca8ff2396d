"""What a blind spell, or backing across bare ground, does to the count on simulated rows.

python benchmarks/outages.py [SEED ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
from counting import REPORT_SEEDS, SIZE, MapRun, row

from edgecount import Detections
from edgecount.detection.processing import resize
from edgecount.evaluation.detector import SimulatedDetector
from edgecount.evaluation.render import Renderer, true_bolls
from edgecount.evaluation.scene import SCENES
from edgecount.tracking.flow import FlowMeter
from edgecount.types import Frame

NAMES = ("wind", "fast", "angled", "tilted", "deep-canopy")
SPELLS = ("No frames, then four with no boxes", "A still leaf on the lens", "A picture of moving clutter")
MOVED_M = (0, 0.3, 0.6, 1.0, 2.0)
BARE_M = (1.5, 2, 3, 4)
BLIND_FROM_M, STOP_S = 1.3, 3
SMALL = SIZE.fit(256)


def render(scene):
    cv2.setNumThreads(1)
    renderer = Renderer(replace(scene, size=SIZE))
    detector = SimulatedDetector(len(renderer.crop.sprite), scene.seed)
    return [(detector.detect(view), replace(view, image=resize(view.image, SMALL))) for view in renderer]


def error(frames):
    """In bolls, against those that the camera saw."""
    run, meter = MapRun(), FlowMeter()
    for detections, view in frames:
        run.update(view, detections, meter.measure(Frame(view.number, view.time_s, 0, SIZE, view.image)))
    run.finish()
    return run.counter.total - len(true_bolls(view.bolls for _, view in frames if view.bolls))


def blinded(frames, start_s, end_s, spell, rng):
    """It drives on until `end_s`, and then stands for `STOP_S`."""
    before = [frame for frame in frames if frame[1].time_s <= start_s]
    after = [(boxes, replace(view, time_s=view.time_s + STOP_S)) for boxes, view in frames if view.time_s > end_s]
    if spell == SPELLS[0]:
        return before + [(Detections(), view) for _, view in after[:4]] + after[4:]
    times_s = np.arange(before[-1][1].time_s, after[0][1].time_s - 1 / 60, 1 / 30)[1:]
    leaves = [cv2.resize(rng.integers(0, 120, (36, 64, 3), np.uint8), SMALL) for _ in times_s]
    views = [
        replace(before[-1][1], time_s=time_s, image=leaves[0] if spell == SPELLS[1] else leaf, bolls=None)
        for time_s, leaf in zip(times_s, leaves, strict=True)
    ]
    return before + [(Detections(), view) for view in views] + after


def measure_spells(scene):
    frames, rng = render(scene), np.random.default_rng(scene.seed)
    start_s, whole = BLIND_FROM_M / scene.speed_m_s, error(frames)
    return [
        [
            error(blinded(frames, start_s, start_s + moved_m / scene.speed_m_s, spell, rng)) - whole
            for moved_m in MOVED_M
        ]
        for spell in SPELLS
    ]


def measure_backing(job):
    seed, bare_m = job
    changes = {"length_m": (bare_m + 3) / 0.65, "alleys_m": ((2.5, 2.5 + bare_m),), "speed_m_s": 0.7}
    return error(render(replace(SCENES["backing-up"], seed=seed, back_up_m=bare_m + 1.7, **changes)))


def summary(errors):
    return f"{np.abs(errors).mean():.1f} ({max(errors, key=abs):+d})"


def main(seeds):
    scenes = [replace(SCENES[name], seed=seed, length_m=4.5) for name in NAMES for seed in seeds]
    jobs = [(10 * seed + turn, bare_m) for bare_m in BARE_M for seed in seeds for turn in range(2)]
    with ProcessPoolExecutor() as workers:
        spells = np.array(list(workers.map(measure_spells, scenes)))
        backing = np.reshape(list(workers.map(measure_backing, jobs)), (len(BARE_M), -1))
    row("Driven while blind", *(f"{moved_m:g} m" for moved_m in MOVED_M))
    for spell, errors in zip(SPELLS, spells.transpose(1, 2, 0), strict=True):
        row(spell, *map(summary, errors))
    print()
    row("Bare ground", *(f"{bare_m:g} m" for bare_m in BARE_M))
    row("Backing across it", *map(summary, backing))


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or REPORT_SEEDS)
