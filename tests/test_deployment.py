"""What runs on a robot. These need no PyTorch, and also run on JetPack 6's Python and packages."""

import itertools
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from servers import needs
from test_sources import encode

import edgecount
from edgecount import Detector, EdgecountError
from edgecount.detection import onnxruntime_backend
from edgecount.engine import machine
from edgecount.sources import gstreamer
from edgecount.sources.opening import open_source

needs_gstreamer = needs(gstreamer.LAUNCHER)


@pytest.mark.parametrize("model", ["cotton", "cotton-dcn"])
def test_each_bundled_model_counts_a_row_on_onnx_runtime(cli, clip, model):
    summary = cli.json("run", clip.path, "--model", model, "--backend", "onnxruntime")
    assert summary["count"] == pytest.approx(clip.true_count, rel=0.2)


def test_a_runtime_without_deform_conv_gets_the_grid_sample_form(clip, monkeypatch):
    def without_deform_conv(model, threads, open_session=onnxruntime_backend.open_session):
        if b"DeformConv" in model:
            raise onnxruntime_backend.errors.NotImplemented("Could not find an implementation for DeformConv(19)")
        return open_session(model, threads)

    images = clip.views[40].image, clip.views[40].image[:, 150:450]
    wanted = [Detector("cotton-dcn", "onnxruntime").detect(image, 0.1) for image in images]
    monkeypatch.setattr(onnxruntime_backend, "open_session", without_deform_conv)
    for image, boxes in zip(images, wanted, strict=True):
        assert len(boxes) > 2
        assert Detector("cotton-dcn", "onnxruntime").detect(image, 0.1).boxes == pytest.approx(boxes.boxes, abs=0.05)


def test_opening_our_own_model_does_not_import_onnx():
    script = "import sys, edgecount.running; edgecount.Detector('cotton'); sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_doctor_finds_no_problem_in_a_plain_install(cli):
    findings = {finding["name"]: finding for finding in cli.json("doctor")["findings"]}
    assert findings["NumPy"]["detail"] == np.__version__ and findings["ONNX Runtime"]["status"] == "ok"


@pytest.fixture
def jetson_elements(monkeypatch, tmp_path):
    """The real GStreamer, with its own elements in place of NVIDIA's."""
    launcher = tmp_path / "launch"
    launcher.write_text(f"""#!/bin/bash
echo "$@" > {tmp_path}/pipeline
echo "GST_ARGUS: Running with following settings"
words=("${{@/nvarguscamerasrc/videotestsrc}}")
words=("${{words[@]/sensor-id=?/is-live=true}}")
words=("${{words[@]/(memory:NVMM)/}}")
words=("${{words[@]/nvvidconv/videoconvert}}")
exec {gstreamer.LAUNCHER} "${{words[@]/nvv4l2decoder/vp9dec}}"
""")
    launcher.chmod(stat.S_IRWXU)
    monkeypatch.setattr(gstreamer, "LAUNCHER", str(launcher))
    return tmp_path / "pipeline"


@needs_gstreamer
def test_camera_0_on_a_csi_sensor_goes_through_argus(jetson_elements, monkeypatch, tmp_path):
    for index, name in enumerate(["HD Webcam", "vi-output, imx219 9-0010", "vi-output, imx219 10-0010"]):
        (tmp_path / f"sys/class/video4linux/video{index}").mkdir(parents=True)
        (tmp_path / f"sys/class/video4linux/video{index}/name").write_text(name)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    for camera, sensor in ((2, 1), ("csi:0", 0)):
        source = open_source(camera)
        frames = list(itertools.islice(source.frames(512, full=False), 3))
        source.close()
        assert f"nvarguscamerasrc sensor-id={sensor} " in jetson_elements.read_text()
        assert (source.live, source.size, source.fps, source.problems) == (True, (1280, 720), 30, [])
        assert frames[2].time_s == pytest.approx(2 / 30, abs=0.002)
        assert frames[0].image[10, 250].tolist() == pytest.approx([0, 255, 0], abs=8)  # the test card's green bar


@needs_gstreamer
def test_hardware_decoding_gives_the_frames_that_the_cpu_does(jetson_elements, tmp_path):
    times_ms = [0, 33, 100, 120, 400, 433]
    path = encode(tmp_path / 'a ! "b".mov', times_ms, codec="libvpx-vp9", rotation=90, format="mp4")
    on_cpu, decoded = (open_source(path, edgecount.RunOptions(hardware_decode=choice)) for choice in (False, True))
    for wanted, frame in zip(on_cpu.frames(64, full=False), decoded.frames(64, full=False), strict=True):
        assert (frame.size, frame.time_s) == (wanted.size, pytest.approx(wanted.time_s, abs=0.001))
        assert np.abs(frame.image.astype(int) - wanted.image).mean() < 2
    assert "nvv4l2decoder" in jetson_elements.read_text() and not decoded.live and not decoded.problems


@needs_gstreamer
def test_a_pipeline_that_is_not_live_loses_no_frame_and_its_text_is_not_recorded(cli):
    pipeline = "gst:videotestsrc name=s3cret num-buffers=40 ! video/x-raw,width=322,height=241 ! appsink drop=1"
    summary = cli.json("run", pipeline, "--out", "run")
    assert (summary["frames"], summary["dropped"], summary["events"]) == (40, 0, [])
    assert b"s3cret" not in Path("run/run.db").read_bytes()


@needs_gstreamer
@pytest.mark.parametrize(
    ("element", "cause"), [("error-after=30", "Failed"), ("drop-probability=0 name=slow", "nothing came")]
)
def test_a_pipeline_that_fails_or_stalls_ends_the_run_with_its_count(element, cause, monkeypatch):
    monkeypatch.setattr(gstreamer, "START_S", 3.0)
    monkeypatch.setattr(gstreamer, "STOP_S", 0.2)
    sources = []

    def stall(step):
        if "slow" in element and step.frame.number >= 10:
            sources[0]._process._process.send_signal(19)

    pipeline = f"gst:videotestsrc ! identity {element}"
    summary = edgecount.run(pipeline, on_start=sources.append, on_step=stall).summary
    assert summary.frames >= 10 and cause in summary.events[-1]["message"]


@needs_gstreamer
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gst:nosuchsrc", 'no element "nosuchsrc"'),
        ("gst:filesrc location='a", "unclosed quote"),
        ("gst:", "no picture"),
    ],
)
def test_a_bad_pipeline_names_its_cause(source, cause):
    with pytest.raises(EdgecountError, match=cause):
        open_source(source)


def test_without_gstreamer_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(EdgecountError, match="apt install gstreamer"):
        edgecount.run("csi:0")
