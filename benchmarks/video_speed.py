"""Video to count: edgecount and its peers in turn, on the same videos, with each one's accuracy beside its speed.

    pip install --no-deps trackers
    EDGECOUNT_DATA=FOLDER python benchmarks/video_speed.py PEERS

PEERS is the folder that `peer_models.py` made, with or without YOLO26n. Each contender runs in a process of its
own, in three rounds.
"""

import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
PHOTOS = slice(40, 64)
"""Of the validation photos."""
TIMED_FRAMES = 500
"""After its first round, which gives its count, a peer is timed on this many."""


def ours(video, limit, model="cotton", backend="auto", workers=None):
    import edgecount
    from edgecount.detection import cores

    cores.MAX_WORKERS = workers or cores.MAX_WORKERS
    times, spent = [], []
    options = edgecount.RunOptions(model, backend)
    result = edgecount.run(
        video, options, on_step=lambda s: times.append(time.monotonic()) or spent.append(s.frame.spent_s["inference"])
    )
    times[-1] = time.monotonic()  # with its files written
    outside = (times[-1] - times[0] - sum(spent[1:])) / (len(times) - 1)
    return {"times": times, "counts": [result.summary.count], "outside_s": outside if workers else 0}


def ultralytics(video, limit, model, side, **settings):
    import peers  # noqa: F401
    from ultralytics import YOLO

    times, inference_s, crossed, seen = [], 0, 0, {}
    for result in YOLO(model, "detect").track(video, imgsz=side, stream=True, verbose=False, **settings):
        if result.boxes.is_track:
            for index, x in zip(result.boxes.id.tolist(), result.boxes.xywhn[:, 0].tolist(), strict=True):
                crossed += (seen.get(index, x) > 0.5) - (x > 0.5)
                seen[index] = x
        inference_s += result.speed["inference"] / 1000 * bool(times)
        times.append(time.monotonic())
        if len(times) == limit:
            break
    outside_s = (times[-1] - times[0] - inference_s) / (len(times) - 1)
    return {"times": times, "counts": [abs(crossed), len(seen)], "outside_s": outside_s}


def supervision(video, limit, model, side):
    """It runs no network of its own, so it gets Ultralytics' fastest."""
    import peers  # noqa: F401
    import supervision as sv
    from trackers import ByteTrackTracker
    from ultralytics import YOLO

    width, height = sv.VideoInfo.from_video_path(video).resolution_wh
    line = sv.LineZone(sv.Point(width / 2, 0), sv.Point(width / 2, height), [sv.Position.CENTER])
    tracker, times, seen = ByteTrackTracker(track_activation_threshold=0.25, high_conf_det_threshold=0.25), [], set()
    for result in YOLO(model, "detect").predict(video, imgsz=side, conf=0.1, stream=True, verbose=False):
        tracks = tracker.update(sv.Detections.from_ultralytics(result))
        line.trigger(tracks := tracks[tracks.tracker_id >= 0])
        seen.update(tracks.tracker_id.tolist())
        times.append(time.monotonic())
        if len(times) == limit:
            break
    return {"times": times, "counts": [abs(line.in_count - line.out_count), len(seen)]}


def contenders(folder):
    """Each one's function, its settings, and the network whose AP50 it has."""
    rectangle, bytetrack, onnx = (
        {"side": [256, 416]},
        {"tracker": "bytetrack.yaml"},
        f"{folder}/yolov8n/weights/last.onnx",
    )
    int8 = {name: f"{folder}/{name}/weights/last_int8_openvino_model" for name in ("yolov8n", "yolo26n")}
    field = {
        "edgecount": (ours, {}, "cotton-int8"),
        "Ultralytics, YOLOv8n INT8": (ultralytics, {"model": int8["yolov8n"]} | rectangle | bytetrack, "yolov8n"),
        "Ultralytics, YOLO26n INT8": (ultralytics, {"model": int8["yolo26n"]} | rectangle | bytetrack, "yolo26n"),
        "Ultralytics as installed": (
            ultralytics,
            {"model": f"{folder}/yolov8n/weights/last.pt", "side": 416},
            "yolov8n",
        ),
        "supervision and trackers": (supervision, {"model": int8["yolov8n"]} | rectangle, "yolov8n"),
        "edgecount, their ONNX file": (
            ours,
            {"model": onnx, "backend": "onnxruntime", "workers": 1},
            "yolov8n",
        ),
        "Ultralytics, their ONNX file": (ultralytics, {"model": onnx} | rectangle | bytetrack, "yolov8n"),
    }
    return {name: entry for name, entry in field.items() if entry[2] != "yolo26n" or Path(int8["yolo26n"]).exists()}


def measure(function, settings, video, limit):
    launched = time.monotonic()
    order = json.dumps([function.__name__, str(video), limit, settings])
    result = json.loads(subprocess.check_output([sys.executable, __file__, "--one", order]).splitlines()[-1])
    times = result.pop("times")
    return result | {"fps": (len(times) - 1) / (times[-1] - times[0]), "first_s": times[0] - launched}


def installed_mb(name):
    """With all that it requires, as it is installed here."""
    from packaging.requirements import Requirement

    waiting, seen, files = [(name, "")], set(), set()
    while waiting:
        if (entry := waiting.pop()) in seen:
            continue
        seen.add(entry)
        try:
            package = importlib.metadata.distribution(
                {"opencv-python": "opencv-python-headless"}.get(entry[0], entry[0])
            )
        except importlib.metadata.PackageNotFoundError:
            continue
        files |= {Path(file.locate()) for file in package.files or ()}
        for need in map(Requirement, package.requires or ()):
            if not need.marker or need.marker.evaluate({"extra": entry[1]}):
                waiting += [(need.name, extra) for extra in need.extras or [""]]
    checkout = Path(__file__).parents[1]
    files |= {*checkout.glob("edgecount/**/*"), *checkout.glob("export/**/*")} if name == "edgecount" else set()
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def main(folder):
    from moving_window import write_window

    import edgecount
    from edgecount.datasets.loading import load_dataset
    from edgecount.types import Size

    cotton = Path(os.environ["EDGECOUNT_DATA"]).absolute() / "cotton"
    ap50 = {file.parent.name: file.read_text() for file in folder.glob("*/ap50.txt")}
    ap50["cotton-int8"] = f"{100 * edgecount.evaluate(cotton, ['cotton-int8'])[0].scores.ap50:.1f}"
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for size in (Size(1280, 720), Size(1920, 1080)):
            video = Path(f"{size.height}.mp4")
            true = write_window(video, load_dataset(cotton).splits["val"][PHOTOS], size, step_px=size.width // 80)
            field = {
                name: entry for name, entry in contenders(folder).items() if size.height == 720 or "ONNX" not in name
            }
            rounds = [
                {
                    name: measure(function, settings, video, TIMED_FRAMES if turn else None)
                    for name, (function, settings, _) in field.items()
                }
                for turn in range(ROUNDS)
            ]
            print(f"\n| {size.height}p, {true} | Frames/s | Rounds | AP50 | Count error | First | Memory | Outside |")
            for name, (*_, network) in field.items():
                runs = [results[name] for results in rounds]
                fps, first_s, memory_mb, outside_s = (
                    statistics.median(run.get(key, 0) for run in runs)
                    for key in ("fps", "first_s", "memory_mb", "outside_s")
                )
                error = min((count / true - 1 for count in runs[0]["counts"]), key=abs)
                by_round = ", ".join(f"{run['fps']:.0f}" for run in runs)
                print(
                    f"| {name} | {fps:.0f} | {by_round} | {ap50[network]} | {error:+.1%} | {first_s:.2f} s "
                    f"| {memory_mb:.0f} MB | {1000 * outside_s:.2f} ms |",
                    flush=True,
                )
            print(f"Paced, ms: {edgecount.benchmark(video, seconds=30).paced.latency_ms}")
    print("Installed: " + ", ".join(f"{name} {installed_mb(name):.0f} MB" for name in ("edgecount", "ultralytics")))


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        *call, keywords = json.loads(sys.argv[2])
        outcome = globals()[call[0]](*call[1:], **keywords)
        peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
        print(json.dumps(outcome | {"memory_mb": peak_kb / 1024}))
    else:
        main(Path(sys.argv[1]).absolute())
