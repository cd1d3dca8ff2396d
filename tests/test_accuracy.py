"""The accuracy that the docs promise. benchmarks/ measures the same things at full length."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from moving_window import write_window
from rows import Result

import edgecount
from edgecount import MapCounter, RunOptions
from edgecount.datasets.loading import load_dataset
from edgecount.evaluation.detector import SimulatedDetector
from edgecount.evaluation.files import score_files
from edgecount.evaluation.photos import MIN_SCORE, average_precision, mark_photos
from edgecount.evaluation.render import Renderer, true_bolls
from edgecount.evaluation.scene import SCENES, Scene
from edgecount.tracking.flow import FlowMeter
from edgecount.types import Frame, Size

SMALL = Size(384, 216)


def simulate(scene):
    renderer, meter = Renderer(scene), FlowMeter()
    detector = SimulatedDetector(len(renderer.crop.sprite), scene.seed)
    rows = [
        (detector.detect(view), view.time_s, meter.measure(Frame(0, 0, 0, scene.size, view.image)), view.bolls)
        for view in renderer
    ]
    frames, times, flows, bolls = zip(*rows, strict=True)
    return frames, times, flows, len(true_bolls(bolls))


@pytest.mark.parametrize("name", SCENES)
def test_simulated_scenes_with_and_without_flow(name):
    frames, times, flows, true_count = simulate(replace(SCENES[name], seed=50, size=SMALL))
    for flow in (flows, None):
        assert Result(frames, MapCounter(SMALL), times, flow).count == pytest.approx(true_count, rel=0.05)


def test_flow_carries_the_map_through_an_empty_stretch_and_back():
    frames, times, flows, true_count = simulate(
        replace(SCENES["backing-up"], seed=53, size=SMALL, alleys_m=((2.4, 3.9),))
    )
    assert any(len(seen[seen.scores > 0.6]) == 0 for seen in frames)
    result = Result(frames, MapCounter(SMALL), times, flows)
    assert result.events == []
    assert result.count == pytest.approx(true_count, rel=0.05)


@pytest.mark.parametrize("seed", [1, 4])
def test_backing_up_across_bare_ground_wider_than_the_picture(seed):
    scene = Scene(
        seed=seed, size=SMALL, drive="back_up", back_up_m=3.7, length_m=7.7, speed_m_s=0.7, alleys_m=((2.5, 4.5),)
    )
    frames, times, flows, true_count = simulate(scene)
    assert Result(frames, MapCounter(SMALL), times, flows).count == pytest.approx(true_count, rel=0.05)


def test_a_long_covered_lens_is_recorded():
    frames, times, flows, true_count = simulate(replace(SCENES["fast"], seed=52, size=SMALL, covered_s=(2, 4.5)))
    result = Result(frames, MapCounter(SMALL), times, flows)
    assert result.events == ["new_stretch"]
    assert result.count == pytest.approx(true_count, rel=0.06)


def test_a_headland_turn_is_recorded_and_hides_no_new_crop():
    scene = Scene(seed=54, size=SMALL, drive="headland", length_m=10, speed_m_s=0.8, alleys_m=((3.5, 6.5),))
    frames, times, flows, true_count = simulate(scene)
    result = Result(frames, MapCounter(SMALL), times, flows)
    assert "new_stretch" in result.events
    assert result.count >= 0.9 * true_count


def test_a_scene_is_the_same_each_time():
    first, second = (simulate(replace(SCENES["wind"], size=SMALL, length_m=0.2))[0] for _ in range(2))
    assert all(np.array_equal(a.boxes, b.boxes) for a, b in zip(first, second, strict=True))


def test_the_demo(cli):
    demo = cli.json("demo")
    assert demo["count"] == pytest.approx(demo["true_count"], rel=0.1)


def test_ap50_on_the_validation_photos(data):
    detector = edgecount.Detector()
    marked = mark_photos(lambda image: detector.detect(image, MIN_SCORE), load_dataset(data / "cotton").splits["val"])
    assert average_precision(marked).ap50 >= 0.70


def test_a_window_over_the_validation_photos(data):
    true_count = write_window(Path("all.mp4"), load_dataset(data / "cotton").splits["val"], step_px=48)
    assert edgecount.run("all.mp4").summary.count == pytest.approx(true_count, rel=0.15)


def test_backing_up_over_real_photos(data):
    photos = load_dataset(data / "cotton").splits["val"][:20]
    write_window(Path("straight.mp4"), photos, step_px=32)
    write_window(Path("back.mp4"), photos, step_px=32, back_up_widths=2)
    straight, back = (edgecount.run(video).summary.count for video in ("straight.mp4", "back.mp4"))
    assert straight > 200
    assert back == pytest.approx(straight, rel=0.02)


def test_real_tracks_along_a_strawberry_row(data):
    row = data / "tracks/strawberry-row"
    result = edgecount.run(None, RunOptions(detections=row / "det.txt", size=(1280, 720), fps=30))
    assert score_files(result.folder, row / "gt.txt").idf1 >= 0.86
