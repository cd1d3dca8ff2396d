"""Count error on simulated rows: the landmark map beside Ultralytics' trackers, on the same detections.

python benchmarks/counting.py [SEED ...]
"""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
from peers import NAMES, Peer, trajectories

from edgecount import ByteTracker, MapCounter, TrackerSettings
from edgecount.detection.processing import resize
from edgecount.evaluation.detector import Faults, SimulatedDetector
from edgecount.evaluation.render import Renderer, true_bolls
from edgecount.evaluation.scene import SCENES
from edgecount.evaluation.tracks import Trajectories, score_tracks
from edgecount.tracking.flow import FlowMeter
from edgecount.types import Frame, Size

SIZE = Size(640, 360)
REPORT_SEEDS = (1001, 1002, 1003)
"""The settings were tuned on seeds below 1000."""


class MapRun:
    def __init__(self):
        self.counter, self.tracker = MapCounter(SIZE), ByteTracker(TrackerSettings.for_threshold(0.5))
        self.rows, self.status, self.merged = [], {}, {}

    def update(self, view, detections, flow):
        tracks = self.tracker.update(detections, view.time_s, self.counter.predict(view.time_s, flow, detections))
        counts = self.counter.update(tracks)
        self.rows.append((view.number, counts.ids, tracks.detections.boxes))
        self._apply(counts.news)

    def _apply(self, news):
        self.status.update({found.id: found.status for found in news.objects})
        self.merged.update(news.merges)

    def finish(self):
        self._apply(self.counter.finish())
        frames, ids, boxes = trajectories(self.rows)
        for ended, survivor in self.merged.items():  # in the order in which they happened
            ids[ids == ended] = survivor
        counted = np.isin(ids, [index for index, status in self.status.items() if status == "counted"])
        return Trajectories(frames[counted], ids[counted], boxes[counted])


def net_crossings(tracks):
    """In minus out, over the better of the two centre lines."""
    first = np.unique(tracks.ids, return_index=True)[1]
    last = len(tracks.ids) - 1 - np.unique(tracks.ids[::-1], return_index=True)[1]
    side = ((tracks.boxes[:, :2] + tracks.boxes[:, 2:]) > SIZE).astype(int)
    return np.abs((side[last] - side[first]).sum(0)).max()


def measure(job):
    name, seed = job
    cv2.setNumThreads(1)
    renderer = Renderer(replace(SCENES[name], seed=seed * 100 + list(SCENES).index(name), size=SIZE))
    detector, meter = SimulatedDetector(len(renderer.crop.sprite), renderer.scene.seed), FlowMeter()
    with_flow, boxes_alone = MapRun(), MapRun()
    peers = {label: (Peer(kind, SIZE), []) for kind, label in NAMES.items()}
    shown = []
    for view in renderer:
        detections = detector.detect(view)
        with_flow.update(
            view, detections, meter.measure(Frame(view.number, view.time_s, 0, SIZE, resize(view.image, SIZE.fit(512))))
        )
        boxes_alone.update(view, detections, None)
        for peer, rows in peers.values():
            boxes, ids = peer.update(peer.prepare(detections), view.image)
            rows.append((view.number, ids, boxes))
        shown.append((view.number, view.bolls))

    true = list(true_bolls(bolls for _, bolls in shown))
    kept = [np.isin(bolls.ids, true) & (bolls.share >= Faults().least_share) for _, bolls in shown]
    truth = trajectories(
        [(number, bolls.ids[which], bolls.boxes[which]) for (number, bolls), which in zip(shown, kept, strict=True)]
    )
    scores = {
        "Map": score_tracks(truth, with_flow.finish()),
        "Map, boxes alone": score_tracks(truth, boxes_alone.finish()),
    }
    scores |= {f"{label}, identities": score_tracks(truth, trajectories(rows)) for label, (_, rows) in peers.items()}
    errors = {method: score.count_error for method, score in scores.items()}
    errors |= {
        f"{label}, line": net_crossings(trajectories(rows)) / len(true) - 1 for label, (_, rows) in peers.items()
    }
    return errors, scores


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(seeds):
    jobs = [(name, seed) for name in SCENES for seed in seeds]
    with ProcessPoolExecutor() as workers:
        results = list(workers.map(measure, jobs))
    methods, errors = list(results[0][0]), defaultdict(list)
    for (name, _), (by_method, _) in zip(jobs, results, strict=True):
        errors[name].append([abs(by_method[method]) for method in methods])
    means = {name: np.mean(rows, 0) for name, rows in errors.items()}
    means["**Mean**"] = np.mean(list(means.values()), 0)
    row("Scene", *methods)
    row(*["---"] * (len(methods) + 1))
    for name, values in means.items():
        row(name, *(f"{value:.1%}" if value < 0.1 else f"{value:.0%}" for value in values))

    print()
    row("Method", "Missed", "Doubled", "False", "HOTA", "IDF1", "MOTA")
    row(*["---"] * 7)
    for method in results[0][1]:
        scores = [by_method[method] for _, by_method in results]
        total = sum(score.true_count for score in scores)
        faults = (
            f"{sum(getattr(score, kind) for score in scores) / total:.1%}" for kind in ("missed", "doubled", "false")
        )
        row(
            method,
            *faults,
            *(f"{np.mean([getattr(score, kind) for score in scores]):.2f}" for kind in ("hota", "idf1", "mota")),
        )
    print(f"\n{len(jobs)} rows, {total} true bolls")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or REPORT_SEEDS)
