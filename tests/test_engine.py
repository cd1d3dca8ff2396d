"""The builder and the runner, on the stand-in GPU."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from stand_in_gpu import StandIn
from typer.testing import CliRunner

import edgecount
from edgecount import BuildOptions, Detector, EdgecountError, RunOptions, build_engine
from edgecount.cli.app import app
from edgecount.detection.model_file import find_model
from edgecount.engine import builder, kernels, machine, samples
from edgecount.engine import gpu as gpu_module
from edgecount.engine.runner import SLOTS, Runner
from edgecount.types import Size

SMALL = Size(256, 144)


@pytest.fixture
def nvidia_machine(monkeypatch, tmp_path):
    (tmp_path / "root/dev").mkdir(parents=True)
    (tmp_path / "root/dev/nvidiactl").touch()
    monkeypatch.setattr(machine, "ROOT", tmp_path / "root")
    gpu_module.find_gpu.cache_clear()
    yield tmp_path / "root"
    gpu_module.find_gpu.cache_clear()


@pytest.fixture
def gpu(nvidia_machine, host_library, monkeypatch):
    gpu = StandIn()

    class Queued(kernels.Kernels):
        def __init__(self, path):
            super().__init__(path)
            self.plugin_tensorrt = (10, 3)

        def letterbox(self, *arguments):
            gpu.queue(arguments[-1], "letterbox", partial(super().letterbox, *arguments))

        def nms(self, *arguments):
            gpu.queue(arguments[-1], "nms", partial(super().nms, *arguments))

    for name, module in gpu.modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(gpu_module, "compiled_library", lambda *_: host_library)
    monkeypatch.setattr(gpu_module, "Kernels", Queued)
    monkeypatch.setattr(builder, "WARM_UP_RUNS", 0)
    monkeypatch.setattr(builder, "TIMED_RUNS", 1)
    monkeypatch.setattr(samples, "RENDERED_FRAMES", 2)
    yield gpu
    gc.collect()
    assert not any(gpu.pushed.values()), "a thread kept the context"


def shrunk(name):
    """A bundled model that runs at a small size, which the stand-in is quicker at."""
    model = onnx.load(find_model(name))
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | {"size": "256"})
    onnx.save(model, f"{name}.onnx")
    return Path(f"{name}.onnx")


def engines():
    return list(Path("cache").rglob("*.engine"))


def test_a_run_builds_on_first_use_and_counts_as_the_cpu_does(gpu, clip, caplog):
    model, steps = "cotton", []
    on_cpu = edgecount.run(clip.path, RunOptions(model, "onnxruntime")).summary
    summary = edgecount.run(clip.path, RunOptions(model), on_progress=lambda *step: steps.append(step)).summary
    assert (summary.backend, summary.frames) == ("tensorrt", on_cpu.frames)
    assert summary.count == pytest.approx(on_cpu.count, abs=1) and summary.count > 5
    assert (100, 100, "Building the engine") in steps and "takes minutes, once" in caplog.text

    gpu.log.clear()
    edgecount.run(clip.path, RunOptions(model))
    assert gpu.count("build") == 0
    # Each frame is uploaded once, by the source's thread, and the network is only ever replayed.
    assert gpu.log.count(("upload", "edgecount-source")) == summary.frames
    assert gpu.count("upload") == summary.frames + SLOTS + 2
    assert (gpu.count("replay"), gpu.count("enqueue")) == (summary.frames + 2, 2 * SLOTS)


def test_the_runner_allocates_once_and_frees_everything(gpu, clip):
    engine = build_engine("cotton").path.read_bytes()
    with closing(Runner(gpu_module.open_gpu(), engine)) as runner:
        allocations, image = gpu.allocations, clip.views[40].image
        huge = np.repeat(np.repeat(image, 4, 0), 4, 1)
        found = [runner.run(picture, Size(512, 288), 0.2, 0.5) for picture in (image, huge, image[:, ::-1], image)]
        assert gpu.allocations == allocations
    assert 3 <= len(found[0]) < 30 and np.array_equal(found[0], found[3])
    assert found[1][:3] == pytest.approx(found[0][:3], abs=1)
    gc.collect()
    assert (gpu.alive, gpu.graphs) == (0, set())


def test_each_frame_gets_its_own_boxes_while_another_thread_uploads_and_drops(gpu, clip):
    detector, size = Detector(size=Size(640, 360)), Size(640, 360)
    images, stop = [view.image for view in clip.views[20:60:5]], threading.Event()
    wanted = [detector.detect(image).boxes for image in images]

    assert all(map(len, wanted))

    def camera(rng):
        while not stop.wait(0.005):
            detector.upload(images[rng.integers(len(images))], size)

    thread = threading.Thread(target=camera, args=[np.random.default_rng(0)])
    thread.start()
    try:
        for image, boxes in [*zip(images, wanted, strict=True)] * 2:
            assert np.array_equal(detector.detect(image).boxes, boxes)
    finally:
        stop.set()
        thread.join()


def test_the_fastest_form_that_agrees_is_kept(gpu):
    gpu.delay_s = {"gridsample": 1.0}
    gpu.spoil = lambda form, rows: rows + np.float32([30, 0, 30, 0, 0, 0]) * (form == "nvidia")
    done = CliRunner().invoke(app, ["build", str(shrunk("cotton-dcn")), "--json"], catch_exceptions=False)
    report = json.loads(done.stdout)
    assert (report["deform"], report["precision"], report["input"]) == ("plugin", "fp16", [256, 160])
    assert set(report["timed_ms"]) == {"plugin", "gridsample"} and "differ" in report["refused"]["nvidia"]
    assert engines() == [Path(report["engine"]).relative_to(Path.cwd())]
    assert "plugin (plugin " in CliRunner().invoke(app, ["build", "cotton-dcn.onnx"]).stdout and gpu.count("build") == 3


def test_without_tensorrts_headers_the_other_forms_serve(gpu):
    gpu.modules["tensorrt"].__version__ = "11.1.0"
    assert "headers of TensorRT 11.1.0" in build_engine(shrunk("cotton-dcn")).report["refused"]["plugin"]
    with pytest.raises(EdgecountError, match="TENSORRT_INCLUDE_DIR"):
        build_engine("cotton-dcn.onnx", BuildOptions(deform="plugin"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: rows * np.float32([1, 1, 1, 1, 0.7, 1]),
        lambda rows: rows + np.float32([16, 0, 16, 0, 0, 0]),
        lambda rows: rows + np.float32([0, 0, 0, 0, 0, 1]),
        lambda rows: rows * np.nan,
        lambda rows: rows * 0,
    ],
    ids=["scores", "boxes", "classes", "nan", "nothing"],
)
@pytest.mark.parametrize("crop_in_view", [True, False])
def test_an_engine_whose_detections_differ_is_refused(gpu, spoil, crop_in_view, monkeypatch):
    if not crop_in_view:
        noise = np.random.default_rng(0).integers(0, 255, (288, 512, 3), np.uint8)
        monkeypatch.setattr(builder, "rendered_frames", lambda size: [noise])
    gpu.spoil = lambda form, rows: spoil(rows)
    with pytest.raises(EdgecountError, match=r"differ from ONNX Runtime.*--precision fp32"):
        build_engine("cotton")
    assert not engines()


def test_the_cache_tells_apart_all_that_an_engine_depends_on(gpu, clip, monkeypatch):
    for index, view in enumerate(clip.views[20:54]):
        Path(f"photos/{index % 2}").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"photos/{index % 2}/{index}.png", view.image)
    model = shrunk("cotton")
    for options in (
        BuildOptions(),
        BuildOptions(size=(1920, 1080)),  # the same input size
        BuildOptions(size=(640, 480)),
        BuildOptions(precision="fp32"),
        BuildOptions(precision="int8", calibration=["photos/0"]),
        BuildOptions(precision="int8", calibration=["photos/1"]),
        BuildOptions(samples=["photos/0/0.png"]),
    ):
        last = build_engine(model, options)
    assert (len(engines()), gpu.count("build"), last.report["frames"]) == (5, 5, 1)
    monkeypatch.setattr(builder, "source_version", lambda: "newer")
    build_engine(model)
    assert len(engines()) == 6
    assert next(Path("cache/timings").glob("[!.]*")).read_bytes() == b"+" * 6


def test_a_run_takes_the_engine_that_was_built_last(gpu):
    model = shrunk("cotton")
    build_engine(model)
    chosen = build_engine(model, BuildOptions(precision="fp32"))
    assert builder.engine_for(edgecount.open_model(model), Size(256, 160), print) == chosen
    assert builder.engine_for(edgecount.open_model(model), Size(256, 160), print, "fp16").key.precision == "fp16"
    assert builder.engine_for(edgecount.open_model(model), Size(256, 160), print) == chosen


def test_an_engine_of_another_tensorrt_or_a_damaged_one_is_built_again(gpu, caplog):
    model = shrunk("cotton")
    engine = build_engine(model, BuildOptions(precision="fp32"))
    engine.path.write_bytes(engine.path.read_bytes()[:1000])
    assert Detector(model, size=SMALL).backend == "tensorrt" and "damaged" in caplog.text
    gpu.modules["tensorrt"].__version__ = "10.16.1"
    gpu_module.find_gpu.cache_clear()
    assert Detector(model, size=SMALL).backend == "tensorrt"
    assert "for TensorRT 10.3.0 on Stand-in (sm_87), and this is TensorRT 10.16.1" in caplog.text
    assert [path.name[:4] for path in engines()] == ["fp32"] * 2


def test_ctrl_c_cancels_a_build_and_leaves_only_its_timings(gpu, monkeypatch):
    """Ctrl-C lands in the main thread's wait for the result."""
    steps, building = [], threading.Event()

    def interrupted(_future):
        building.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(Future, "result", interrupted)
    gpu.on_build_step = lambda: steps.append(building.set() or time.sleep(0.5))
    with pytest.raises(KeyboardInterrupt):
        build_engine(shrunk("cotton"))
    assert len(steps) < 4 and not engines() and list(Path("cache/timings").iterdir())


def test_a_failed_build_drops_to_the_cpu_and_says_why(gpu, clip, caplog):
    gpu.spoil = lambda form, rows: rows * 0
    result = edgecount.run(clip.path, RunOptions(shrunk("cotton")))
    assert result.summary.backend != "tensorrt" and "Running on the CPU, not the GPU. No engine was kept" in caplog.text
    with edgecount.Record(result.folder) as record:
        assert "differ from ONNX Runtime" in record.description["why_not_gpu"]
    with pytest.raises(EdgecountError, match="No engine was kept"):
        edgecount.run(clip.path, RunOptions("cotton.onnx", "tensorrt"))


def test_a_gpu_without_its_libraries_is_named_with_the_fix(nvidia_machine, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert Detector(size=SMALL).backend != "tensorrt"
    assert "tensorrt cannot be loaded" in caplog.text and "pip install '.[tensorrt]'" in caplog.text
    assert "--backend tensorrt" in Detector().why_not_gpu


def test_doctor_on_a_jetson_that_lacks_things(nvidia_machine, monkeypatch):
    for name, text in {
        "proc/device-tree/model": "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super\0",
        "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic",
        "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >",
        "sys/class/video4linux/video0/name": "vi-output, imx219 9-0010\n",
        "bin/nvpmodel": "#!/bin/sh\necho 'NV Power Mode: 15W'; echo 0\n",
    }.items():
        (nvidia_machine / name).parent.mkdir(parents=True, exist_ok=True)
        (nvidia_machine / name).write_text(text)
    (nvidia_machine / "bin/nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", f"{nvidia_machine}/bin:{os.environ['PATH']}")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    done = CliRunner().invoke(app, ["doctor", "--json"], catch_exceptions=False)
    found = {finding["name"]: finding for finding in json.loads(done.stdout)["findings"]}
    assert done.exit_code == 1 and "Jetson Linux 36.4.3" in found["Jetson"]["detail"]
    assert found["Power mode"]["detail"] == "15W" and "nvpmodel -m 2" in found["Power mode"]["fix"]
    assert found["TensorRT"]["fix"] == "Run jetson/setup.sh" and "imx219" in found["--camera csi:0"]["detail"]
    assert all(finding["fix"] for finding in found.values() if finding["status"] == "problem")


def test_doctor_on_a_working_gpu(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda", type("pycuda", (), {"VERSION_TEXT": "2026.1"}))
    monkeypatch.setattr("edgecount.doctor.find_nvcc", lambda: "cmake")
    lines = [" ".join(line.split()) for line in CliRunner().invoke(app, ["doctor"]).stdout.splitlines()]
    assert {"ok NVIDIA GPU Stand-in (sm_87)", "ok Plugin loaded", "absent Engines none yet"} <= set(lines)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "needs an NVIDIA GPU"),
        ("--precision int8", "--calibration"),
        ("--precision fp8", "--precision takes"),
        ("--deform fast", "--deform takes"),
        ("--size 0x0", "--size"),
        ("wheat", "There is no model"),
        (__file__, "not an ONNX model"),
    ],
)
def test_build_says_what_is_wrong(arguments, cause, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    gpu_module.find_gpu.cache_clear()
    with pytest.raises(EdgecountError, match=cause):
        CliRunner().invoke(app, ["build", *arguments.split()], catch_exceptions=False)


def test_a_run_on_tensorrt_imports_no_other_runtime():
    imports = "import sys, edgecount.running, edgecount.detection.tensorrt_backend; print(*sys.modules)"
    assert not {"onnxruntime", "openvino", "torch"} & set(
        subprocess.getoutput(f'{sys.executable} -c "{imports}"').split()
    )
