"""What `edgecount bench` reports. No test here depends on how fast the machine is."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from servers import until

import edgecount
from edgecount import Record, RunOptions
from edgecount.bench import hardware
from edgecount.bench.timing import sum_up
from edgecount.bench.trial import STAGES
from edgecount.engine import machine

NO_READINGS = np.zeros((0, 3))


def trial_of(frames):
    rows = [[number, 100 + number / 30, latency_s, *[0.001] * len(STAGES)] for number, latency_s in frames]
    return {"frames": rows, "count": 0, "launched_s": 99, "peak_memory_mb": 1}


def test_a_stall_counts_against_every_frame_that_it_delays():
    frames = [(number, 1.0 if number == 300 else 0.005) for number in (*range(1, 301), *range(330, 601))]
    timing = sum_up(trial_of(frames), NO_READINGS, paced=True)
    assert (timing.frames, timing.dropped, timing.latency_ms["p50"], timing.latency_ms["max"]) == (571, 29, 5, 1000)
    assert timing.latency_ms["p99"] == pytest.approx(805, abs=1)  # the 6th of those dropped waited for frame 330
    assert timing.series[:, 2].sum() == 29 and timing.cold_start_s == pytest.approx(1.038)


def test_it_times_every_stage_and_passes_or_fails_by_the_budget(cli, clip):
    result = cli.json("bench", clip.path, "--budget-ms", 1e5, "--seconds", 1, "--out", "fast")
    assert result["passed"] and result == json.loads(Path("fast/bench.json").read_text())
    assert result["hardware"]["cores"] >= 1 and (result["model"], result["input_size"]) == ("cotton", 512)
    for timing in (result["paced"], result["flat_out"]):
        assert (
            list(timing["stages_ms"]) == list(STAGES) and timing["peak_memory_mb"] > 50 and timing["cold_start_s"] > 0
        )
        for times in (timing["latency_ms"], *timing["stages_ms"].values()):
            assert 0 < times["p50"] <= times["p95"] <= times["p99"] <= times["max"]
        assert timing["latency_ms"]["p50"] > timing["stages_ms"]["inference"]["p50"]
    assert cv2.imread("fast/latency.png").std() > 10 and not Path("runs").exists()
    done = cli("bench", clip.path, "--budget-ms", 0.01, "--seconds", 0.3)
    assert (done.returncode, "MISSES" in done.stdout, Path("bench/001/bench.json").exists()) == (1, True, True)
    assert "never overwritten" in cli.error("bench", clip.path, "--out", "fast")
    assert "does not exist" in cli.error("bench", "missing.mp4")
    assert "--compare" in cli.error("bench", clip.path, "--input-size", "256,512")


def test_compare_names_the_most_accurate_setting_that_fits(cli, clip):
    for kind in ("images", "labels"):
        Path("data/val", kind).mkdir(parents=True)
    for index, view in enumerate(clip.views[::15]):
        cv2.imwrite(f"data/val/images/{index}.png", view.image)
        corners = view.bolls.boxes[view.bolls.share > 0.4] / [640, 360, 640, 360]
        rows = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        np.savetxt(f"data/val/labels/{index}.txt", rows, "0 %f %f %f %f")
    shutil.copy(edgecount.open_model("cotton").path, "mine.onnx")
    settings = "--model mine.onnx --backend onnxruntime --input-size 96,512 --seconds 0.2 --budget-ms 1e5"
    result = cli.json("bench", clip.path, "--compare", "--labels", "data", *settings.split())
    small, large = result["settings"]
    assert small["ap50"] < large["ap50"] and result["best"]["flags"].endswith("fp32 --input-size 512")
    assert "edgecount export mine.onnx --int8" in result["left_out"][0]


def test_a_jetsons_power_and_temperature_are_read(tmp_path, monkeypatch):
    rails = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
    files = {f"{rails}/in{n}_label": name for n, name in enumerate(["VDD_IN", "VDD_CPU_GPU_CV", "VDD_SOC"], 1)}
    files |= {f"{rails}/{kind}{n}_input": value for n in (1, 2, 3) for kind, value in (("in", 5000), ("curr", 1200))}
    files |= {f"sys/class/thermal/thermal_zone{n}/temp": value for n, value in enumerate([48500, "", 51250])}
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    with hardware.Sensors() as sensors:
        until(lambda: len(sensors.readings))
    readings = np.column_stack([[105], sensors.readings[:1, 1:]])
    timing = sum_up(trial_of((number, 1 / 30) for number in range(1, 301)), readings, paced=True)
    assert (timing.joules_per_frame, timing.temperature_c) == (pytest.approx(6 / 30), 51.2)


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
def test_frames_side_by_side_give_the_tracks_of_one_at_a_time(clip, backend, monkeypatch):
    monkeypatch.setattr("edgecount.detection.cores.usable_cores", lambda: 4)
    for threads in (1, None):
        edgecount.run(clip.path, RunOptions(backend=backend, threads=threads), out=str(threads))
    assert Path("1/tracks.txt").read_text() == Path("None/tracks.txt").read_text()


def test_the_bundled_int8_form_counts_as_the_float_model_does(clip):
    counts = []
    for precision in ("fp32", "int8"):
        result = edgecount.run(clip.path, RunOptions(precision=precision))
        with Record(result.folder) as record:
            assert record.description["precision"] == precision
        counts.append(result.summary.count)
    assert counts[0] == pytest.approx(counts[1], abs=2)


def test_a_compiled_model_is_cached_and_a_spoilt_one_is_made_again(clip):
    first = edgecount.run(clip.path).folder
    (cached,) = Path("cache/openvino").iterdir()
    whole, written_ns = cached.read_bytes(), cached.stat().st_mtime_ns
    second = edgecount.run(clip.path).folder
    assert cached.stat().st_mtime_ns == written_ns
    cached.write_bytes(whole[:99999] + bytes(len(whole) - 99999))
    third = edgecount.run(clip.path).folder
    assert len({(folder / "tracks.txt").read_text() for folder in (first, second, third)}) == 1
