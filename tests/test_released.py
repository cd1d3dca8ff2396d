"""What users stored with an earlier release opens whole. `test_training.py` covers weights and checkpoints."""

import json
from pathlib import Path

import numpy as np

from edgecount import Detector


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


def test_a_model_file_runs(released):
    detector = Detector(released / "model.onnx")
    assert (detector.info.names, detector.info.size) == (("pear",), 64)
    assert len(detector.detect(np.zeros((48, 64, 3), np.uint8), 0.005)) > 5
