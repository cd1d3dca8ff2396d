import csv
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from rows import plant_row, route, write_boxes
from servers import until

from edgecount import Detections, Record
from edgecount.counting.results import Counts, CropObject, Memory, News
from edgecount.outputs.output import Step
from edgecount.outputs.record import RecordWriter, create_record
from edgecount.types import Frame, Size, Tracks

FILES = ("summary.json", "objects.csv", "tracks.txt")
BOXES = ("--detections", "det.txt", "--size", "1280x720", "--fps", 30)


@pytest.fixture
def boxes():
    write_boxes("det.txt", plant_row(40), route(0, 3.8))


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"] if os.uname().machine == "x86_64" else ["onnxruntime"])
def test_a_video_gives_its_count_and_files(cli, clip, backend):
    summary = cli.json("run", clip.path, "--backend", backend, "--out", "row", "--save-video")
    assert summary["count"] == pytest.approx(clip.true_count, rel=0.2)
    assert summary["by_class"] == {"boll": summary["count"]}
    assert (summary["frames"], summary["dropped"], summary["model"], summary["backend"]) == (
        len(clip.views),
        0,
        "cotton",
        backend,
    )
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p99"] <= summary["latency_ms"]["max"]
    objects = list(csv.DictReader(Path("row/objects.csv").read_text().splitlines()))
    assert {int(row["id"]) for row in objects} == set(np.loadtxt("row/tracks.txt", delimiter=",")[:, 1])
    assert len(objects) == summary["count"]
    with av.open("row/annotated.mp4") as video:
        assert video.streams.video[0].codec_context.name == "h264"
        assert sum(1 for _ in video.decode(video=0)) == len(clip.views)


@pytest.mark.parametrize("rule", ["map", "line", "ids"])
def test_boxes_alone(cli, boxes, rule):
    summary = cli.json("run", *BOXES, "--rule", rule)
    assert summary["count"] == sum(summary["by_class"].values()) == 40
    assert min(summary["by_class"].values()) > 10
    assert json.loads(Path("runs/001/summary.json").read_text()) == summary


def test_report_rebuilds_everything_from_the_record_alone(cli, boxes):
    summary = cli.json("run", *BOXES, "--out", "row")
    Path("copy").mkdir()
    Path("row/run.db").rename("copy/run.db")
    assert cli.json("report", "copy") == summary
    for name in FILES:
        assert Path("copy", name).read_bytes() == Path("row", name).read_bytes()


def test_an_earlier_run_is_never_overwritten(cli, boxes):
    cli.json("run", *BOXES)
    before = {path: path.read_bytes() for path in Path("runs/001").iterdir()}
    assert "earlier run" in cli.error("run", *BOXES, "--out", "runs/001")
    assert "earlier run" in cli.error("demo", "--out", "runs/001")
    cli.json("run", *BOXES)
    assert {path: path.read_bytes() for path in Path("runs/001").iterdir()} == before
    assert Path("runs/002/run.db").exists()


def saved_frames():
    try:
        with closing(sqlite3.connect("file:row/run.db?mode=ro", uri=True)) as database:
            return database.execute("SELECT coalesce(max(frame), 0) FROM frames WHERE count > 0").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, "stopped"), (signal.SIGTERM, "stopped"), (signal.SIGKILL, "unfinished")]
)
def test_a_run_that_is_cut_short_keeps_its_results(cli, boxes, number, ending):
    command = [*cli.command, "run", *map(str, BOXES), "--realtime", "--json", "--out", "row"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        frames = until(saved_frames)
        process.send_signal(number)
        printed, errors = process.communicate(timeout=60)
    summary = cli.json("report", "row")
    assert summary["ending"] == ending
    assert summary["frames"] + summary["dropped"] >= frames and 0 < summary["count"] < 40
    assert all(Path("row", name).exists() for name in FILES)
    if ending == "stopped":
        assert (process.returncode, json.loads(printed), "Traceback" in errors) == (0, summary, False)


def test_merges_chain_and_names_stay_text(tmp_path):
    create_record(tmp_path / "run.db", {"names": ["=1+1"], "model": None, "backend": None, "rule": "map"})
    writer = RecordWriter(tmp_path / "run.db", print, live=False)
    for number in (1, 2, 3):
        seen, ids = Detections([[number, 0, 10, 10]]), np.array([4 - number])
        news = News([CropObject(4 - number, 0, 0.9, 9, 10, 0)], [(5 - number, 4 - number)] if number > 1 else [])
        writer.write(
            Step(
                Frame(number, 0, 0, Size(64, 64)),
                Tracks(seen, ids, None, None, 0),
                Counts(1, ids, None, None, None, news),
                0,
            )
        )
        writer.add_news(news, number)
    writer.flush(Memory({}))
    assert writer.close() is None
    with Record(tmp_path) as record:
        record.write_files(replace=True)
        assert record.summary().count == 1
    assert np.loadtxt("tracks.txt", delimiter=",")[:, :3].tolist() == [[1, 1, 1], [2, 1, 2], [3, 1, 3]]
    assert Path("objects.csv").read_text().splitlines()[1].startswith("1,'=1+1,")


def test_a_newer_or_damaged_record_is_refused(cli, boxes):
    cli.json("run", *BOXES, "--out", "row")
    with closing(sqlite3.connect("row/run.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer edgecount" in cli.error("report", "row")
    Path("row/run.db").write_bytes(b"not a database" * 99)
    assert "damaged" in cli.error("report", "row")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --camera 97", "no camera 97"),
        ("run", "Nothing to count"),
        ("run missing.mp4", "does not exist"),
        ("run junk.mp4", "not a readable video"),
        ("run junk.txt", "not a readable video"),
        ("run empty.mp4", "not a readable video"),
        ("run udp://me:secret@127.0.0.1/a", "gst:"),
        ("run row.mp4 --exposure 2", "for a camera"),
        ("run row.mp4 --mqtt http://me:secret@127.0.0.1", "--mqtt takes"),
        ("run row.mp4 --serve=1.2.3.4.5:x", "--serve takes"),
        ("run row.mp4 --serve --token secret", "could be guessed"),
        ("run row.mp4 --segment-at soon", "--segment-at"),
        ("run row.mp4 --record --record-limit 0", "above 0"),
        ("run --config junk.txt", "not valid TOML"),
        ("run --config missing.toml", "No such file"),
        ("run row.mp4 --camera 0", "not both"),
        ("run row.mp4 --model junk.onnx", "not an ONNX model"),
        ("run row.mp4 --model junk.onnx --backend onnxruntime", "not an ONNX model"),
        ("run row.mp4 --model empty.mp4", "not an"),
        ("run row.mp4 --model wheat", "bundled model: cotton"),
        ("run row.mp4 --backend tensorrt", "needs an NVIDIA GPU"),
        ("run row.mp4 --conf 50", "--conf"),
        ("run row.mp4 --rule line --line 5000,0,5000,100", "outside the picture"),
        ("run row.mp4 --out junk.txt", "is a file"),
        ("run --detections det.txt", "--size"),
        ("run --detections det.txt --size 320x240 --fps 30", "outside the 320x240"),
        ("count junk.mp4", "not a readable photo"),
        ("report .", "no run.db"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing(cli, clip, boxes, arguments, cause):
    for name in ("junk.mp4", "junk.txt", "junk.onnx"):
        Path(name).write_text("neither a video nor a model\n" * 200)
    Path("empty.mp4").touch()
    Path("row.mp4").symlink_to(clip.path)
    message = cli.error(*arguments.split())
    assert cause in message and "secret" not in message
    assert not Path("runs").exists()


def test_photos_are_counted_and_a_bad_one_is_named(cli, clip):
    for folder, view in (("a", clip.views[0]), ("b", clip.views[-1])):
        Path("photos", folder).mkdir(parents=True)
        cv2.imwrite(f"photos/{folder}/1.JPG", view.image)
    Path("photos/a/._1.JPG").write_text("hidden")
    result = cli.json("count", "photos", "--out", "drawn")
    assert [image["file"] for image in result["images"]] == ["photos/a/1.JPG", "photos/b/1.JPG"]
    assert result["count"] == sum(len(image["boxes"]) for image in result["images"]) > 10
    assert cv2.imread("drawn/b/1.JPG").shape == (360, 640, 3)
    assert "never overwritten" in cli.error("count", "photos", "--out", "photos")
    Path("photos/a/0.jpg").write_text("broken")
    done = cli("count", "photos", "--json")
    assert (done.returncode, json.loads(done.stdout)["count"]) == (1, result["count"])
    assert "photos/a/0.jpg" in done.stderr


def modules_after(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_help_imports_nothing_heavy():
    assert not {"numpy", "cv2", "av", "rich"} & modules_after("import edgecount.cli.app")


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
def test_a_run_loads_one_runtime_and_no_torch_or_telemetry(clip, tmp_path, backend):
    (tmp_path / "home").mkdir()
    code = f"import edgecount; edgecount.run({str(clip.path)!r}, edgecount.RunOptions(backend={backend!r}))"
    modules = modules_after(
        code,
        env={
            "HOME": str(tmp_path / "home"),
            "EDGECOUNT_CACHE": "cache",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        },
    )
    assert len({"openvino", "onnxruntime"} & modules) == 1
    assert not {"torch", "openvino_telemetry"} & modules
    assert not list((tmp_path / "home").iterdir()), "telemetry keeps an identifier under the home folder"


def test_the_python_examples_in_the_docs_run(clip, capsys):
    Path("row.mp4").symlink_to(clip.path)
    Path("photos").mkdir()
    cv2.imwrite("photos/plot.jpg", clip.views[0].image)
    examples = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL)
    assert len(examples) >= 4
    for example in [example for example in examples if "ultralytics" not in example]:  # see test_foreign_models.py
        exec(example, {})
        assert re.search(r"[1-9]", capsys.readouterr().out), example
