"""The bundled models on real photos, tracks and video, through the command line and the API.

EDGECOUNT_DATA=FOLDER python benchmarks/real_data.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from moving_window import write_window
from peers import NAMES, Peer, trajectories

import edgecount
from edgecount.datasets.loading import load_dataset
from edgecount.evaluation.comparison import comparison_table
from edgecount.evaluation.files import read_trajectories, score_files
from edgecount.evaluation.tracks import score_tracks
from edgecount.sources.mot import MotFile
from edgecount.types import Size

DATA = Path(os.environ["EDGECOUNT_DATA"]).absolute()
# A child starts with its parent's peak memory, so a small process in between runs and measures the command.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, file=sys.stderr)
"""


def command(*arguments):
    """Its JSON, with its wall time and peak memory added."""
    line = [sys.executable, "-c", MEASURE, sys.executable, "-m", "edgecount", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    wall_s, memory_mb = map(float, done.stderr.split())
    return {**(json.loads(done.stdout) if "--json" in arguments else {}), "wall_s": wall_s, "memory_mb": memory_mb}


def photos(validation):
    detector = edgecount.Detector()
    print(comparison_table(edgecount.evaluate(DATA / "cotton", ["cotton", "cotton-int8", "cotton-dcn"])))
    detector.warm_up(Size(640, 640))
    start = time.perf_counter()
    list(edgecount.count_photos([photo.path for photo in validation], detector))
    print(
        f"  count_photos {time.perf_counter() - start:.2f} s, "
        f"edgecount count {command('count', DATA / 'cotton/valid/images')['wall_s']:.2f} s"
    )


def windows(validation):
    true = write_window(Path("all.mp4"), validation, step_px=24)
    print(f"Window over all photos: {edgecount.run('all.mp4').summary.count} of {true}")
    for start in range(0, 140, 20):
        true = write_window(Path("a.mp4"), validation[start : start + 20])
        write_window(Path("b.mp4"), validation[start : start + 20], back_up_widths=2)
        straight, back = (edgecount.run(video).summary.count for video in ("a.mp4", "b.mp4"))
        print(
            f"  photos {start + 1}-{start + 20}: {straight} of {true} ({straight / true - 1:+.1%}), "
            f"backing up {back} ({back / straight - 1:+.1%})"
        )


def tracks():
    row = DATA / "tracks/strawberry-row"
    command("run", "--detections", row / "det.txt", "--size", "1280x720", "--fps", 30, "--out", "strawberries")
    print(f"Strawberry row, map: {score_files('strawberries', row / 'gt.txt')}")
    boxes, truth = MotFile(row / "det.txt"), read_trajectories(row / "gt.txt")
    for kind, label in NAMES.items():
        peer, rows = Peer(kind, (1280, 720)), []
        for number in range(1, boxes.frames.max() + 1):
            found, ids = peer.update(peer.prepare(boxes.rows[boxes.frames == number]))
            rows.append((number, ids, found))
        print(f"  {label}: {score_tracks(truth, trajectories(rows))}")


def main():
    validation = load_dataset(DATA / "cotton").splits["val"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        photos(validation)
        print(f"False counts on the cabbage row: {edgecount.run(DATA / 'clips/cabbage-row.mp4').summary.count}")
        tracks()
        windows(validation)
        for seed in range(5):
            demo = command("demo", "--seed", seed, "--json")
            print(f"Demo, seed {seed}: {demo['count']} of {demo['true_count']} in {demo['wall_s']:.0f} s")


if __name__ == "__main__":
    main()
