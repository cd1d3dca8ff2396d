"""What users stored with an earlier release opens whole. `test_training.py` covers weights and checkpoints."""

import json
import lzma
import tarfile
from pathlib import Path

import numpy as np
from conftest import RELEASED
from rows import plant_row, route, write_boxes

from edgecount import Detector, Record


def test_a_run_record_gives_the_files_that_it_did(cli, released):
    Path("run").mkdir()
    (released / "run.db").rename("run/run.db")
    assert cli.json("report", "run")["count"] > 5
    now, then = (json.loads((folder / "summary.json").read_text()) for folder in (Path("run"), released))
    assert {key: now[key] for key in then} == then
    assert sum(segment["count"] for segment in now["segments"]) == then["count"]
    now, then = ((folder / "objects.csv").read_text().splitlines() for folder in (Path("run"), released))
    assert [row.split(",")[: then[0].count(",") + 1] for row in now] == [row.split(",") for row in then]
    assert Path("run/tracks.txt").read_bytes() == (released / "tracks.txt").read_bytes()


def test_a_record_of_format_2_resumes_with_its_landmarks(cli):
    """It has the first 95 frames of this drive, whose rest backs up over all that it had counted."""
    write_boxes("det.txt", plant_row(50), route(0, 3.2, 0.2, 4.5, speed_m_s=1)[95:])
    Path("row").mkdir()
    Path("row/run.db").write_bytes(lzma.decompress((RELEASED / "run-format-2.db.xz").read_bytes()))
    assert cli.json("report", "row")["frames"] == 95
    summary = cli.json("run", "--detections", "det.txt", "--size", "1280x720", "--fps", 30, "--resume", "--out", "row")
    assert (summary["count"], summary["stretches"], summary["dropped"]) == (50, 1, 0)


def test_a_batch_of_format_1_is_not_counted_again(cli):
    with tarfile.open(RELEASED / "batch-format-1.tar.xz") as files:
        files.extractall(filter="data")
    with Record("counted/row") as record:
        count = len(record.objects())
    (video,) = cli.json("batch", "videos", "--out", "counted")["videos"]
    assert count and (video["run"], video["status"], video["count"]) == ("row", "skipped", count)


def test_a_model_file_runs(released):
    detector = Detector(released / "model.onnx")
    assert (detector.info.names, detector.info.size) == (("pear",), 64)
    assert len(detector.detect(np.zeros((48, 64, 3), np.uint8), 0.005)) > 5
