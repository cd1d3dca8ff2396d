"""Cameras and streams that come and go."""

import signal
import threading
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from servers import Running, free_port, needs, server

import edgecount
from edgecount import EdgecountError, Record, RunOptions
from edgecount.sources import camera, stream, v4l2
from edgecount.sources.live import LiveClock
from edgecount.sources.v4l2 import Mode, choose_mode
from edgecount.text import without_secrets
from edgecount.types import Size

HD = Size(1280, 720)
HELD = 120
"""Frames of the first picture, while a busy machine loads the model."""


def rtsp(port, images, folder):
    """Serves the pictures as a camera would: 30 a second and with no end. The first and last are held."""
    Path(folder).mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(f"{folder}/{index}.jpg", image)
    for index, held in enumerate([0] * HELD + list(range(len(images))) + [len(images) - 1] * 3000):
        Path(folder, f"at{index}.jpg").symlink_to(f"{held}.jpg")
    pipeline = (
        f"multifilesrc location={folder}/at%d.jpg caps=image/jpeg,framerate=30/1 ! jpegdec ! videoconvert ! "
        "x264enc tune=zerolatency speed-preset=ultrafast bitrate=6000 key-int-max=15 ! rtph264pay name=pay0"
    )
    return server(port, "/usr/bin/python3", Path(__file__).with_name("rtsp_server.py"), port, pipeline)


@needs("gst-launch-1.0")
def test_an_rtsp_server_that_is_killed_and_restarted_costs_no_count(cli, clip):
    port, images = free_port(), [view.image for view in clip.views]
    url, middle = f"rtsp://robot:s3cret@127.0.0.1:{port}/row", len(images) // 2
    with rtsp(port, images[:middle], "first") as first, Running(url, "--out", "row", "--record") as run:
        run.until(lambda: run.total["frame"] > HELD + 5 + middle)
        wrong = cli.error("run", url.replace("s3cret", "s3cretive"))
        assert "401" in wrong and "s3cret" not in wrong
        first.kill()
        run.until(lambda: "gap" in run.total["problems"] and run.events("source"))
        before = run.total
        with rtsp(port, images[middle - 1 :], "second") as second:
            run.until(lambda: run.total["frame"] > before["frame"] + HELD + 15 + middle)
            second.send_signal(signal.SIGSTOP)  # a stall, with the connection open
            run.until(lambda: len(run.events("source")) == 2)
            summary = run.finish()
    whole = edgecount.run(clip.path).summary.count
    # Encoded twice more, up to five faint boxes pass. Counting the crop in view again would add about twelve.
    assert 0.5 * whole < before["count"] < summary["count"] == pytest.approx(whole, abs=7)
    assert len(run.events("reconnected")) == 1 and summary["ending"] == "stopped"
    gap = next(mark for mark in summary["marks"] if mark["kind"] == "gap" and mark["first_frame"] == before["frame"])
    assert gap["end_s"] - gap["start_s"] > 0.5
    assert "s3cret" not in "".join(run.said) + str(run.messages)
    assert not any(b"s3cret" in file.read_bytes() for file in Path("row").rglob("*") if file.is_file())
    again = cli.json("run", "row")
    assert again["count"] == pytest.approx(whole, abs=7)
    assert again["segments"][-1]["end_s"] == pytest.approx(summary["segments"][-1]["end_s"], abs=0.4), "the gap is kept"


@needs("gst-launch-1.0")
def test_a_live_pipeline_that_fails_is_started_again_and_recorded():
    pipeline = "gst:videotestsrc is-live=true pattern=snow ! identity error-after=45"
    with Running(pipeline, "--out", "row", "--record") as run:
        # The first pipeline may fail before the model has loaded, which leaves no gap between frames.
        run.until(lambda: len(run.events("reconnected")) >= 3)
        last = run.events("reconnected")[-1]
        run.until(lambda: run.total["frame"] > last["frame"])
        summary = run.finish()
    with Record("row") as record:
        times_s = np.array([row[0] for row in record.rows("SELECT time_s FROM frames")])
    assert (np.diff(times_s) > 0).all() and [mark["kind"] for mark in summary["marks"]].count("gap") >= 2
    with av.open("row/recording/000001.mkv") as video:
        kept_s = np.array([frame.time for frame in video.decode(video=0)])
    assert np.median(np.abs(kept_s[:, None] - times_s).min(0)) < 0.002


@needs("gst-launch-1.0")
def test_a_camera_that_gives_no_usable_frame_from_the_start_is_reported_and_opened_again(monkeypatch):
    problems, kinds, stop = [], [], threading.Event()
    monkeypatch.setattr(stream, "USELESS_S", 1)
    monkeypatch.setattr(LiveClock, "is_stale", lambda *_: not (["gap"] in problems and "source" in kinds))
    monkeypatch.setattr(LiveClock, "time", lambda _, stamp_s: stamp_s)

    def hear(message):
        if message["type"] == "event":
            kinds.append(message["kind"])
            return
        problems.append(message["problems"])
        if message["frame"] and "gap" not in message["problems"]:
            stop.set()

    summary = edgecount.run("gst:videotestsrc is-live=true pattern=snow", on_message=hear, stop=stop).summary
    assert {"gap", "source", "reconnected", "recovered"} <= {event["kind"] for event in summary.events}
    assert summary.frames and all(mark["first_frame"] for mark in summary.marks)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://cam:554/main", "rtsp://cam:554/main"),
        ("rtsp://a:p@ss@cam/h264/ch1?token=x", "rtsp://cam/h264/ch1"),
        ("rtsp://cam/user=a_password=x_channel=1.sdp", "rtsp://cam"),
        ("rtsp://a:p/s#s@cam/main", "rtsp://..."),
        ("rtsp://cam/main?password=x@y", "rtsp://..."),
    ],
)
def test_no_form_of_password_is_shown(url, shown):
    assert without_secrets(url) == shown


def test_frames_that_waited_in_a_queue_are_stale_and_a_drifting_clock_is_followed():
    clock, rng = LiveClock(30), np.random.default_rng(0)
    assert all(clock.is_stale(number / 30, 100, 0.008 * (number % 2)) for number in range(30))  # at times with no core
    for number in range(30, 108_000):  # an hour of a camera whose clock is 0.1% slow
        taken_s = 99 + 1.001 * number / 30
        assert not clock.is_stale(number / 30, taken_s + rng.uniform(0, 0.02), 0.02)
        assert clock.time(number / 30) == pytest.approx(taken_s, abs=0.03)
    after_a_stall = [clock.is_stale((number + late) / 30, taken_s + 1, 0) for late in range(1, 31)]
    assert after_a_stall[:20] == [True] * 20 and not after_a_stall[-1]


@pytest.mark.parametrize(
    ("modes", "chosen"),
    [
        ("YUYV 1280 720 10, YUYV 640 480 30, MJPG 1920 1080 30, MJPG 1280 720 60, MJPG 1280 720 30", 4),
        ("YUYV 1280 720 10, YUYV 640 480 30, YUYV 320 240 30", 1),
        ("MJPG 640 480 30, MJPG 1920 1080 29.97, MJPG 3840 2160 30", 1),
        ("YUYV 1280 720 30, MJPG 1280 720 30", 1),
        ("YUYV 1280 720 5, YUYV 800 600 15", 1),
    ],
)
def test_the_mode_that_reaches_the_rate_is_chosen(modes, chosen):
    listed = [Mode(f, Size(int(w), int(h)), float(r)) for f, w, h, r in map(str.split, modes.split(","))]
    assert choose_mode(listed, HD, 30) == listed[chosen]


class Webcam:
    """Stands in for an MJPEG camera, both as OpenCV's capture and as the V4L2 device."""

    def __init__(self, images, monkeypatch):
        self.jpegs = iter([None if image is None else cv2.imencode(".jpg", image)[1][None] for image in images])
        self.first, self.controls, self.asked = cv2.imencode(".jpg", images[0])[1][None], {}, {}
        self.wanted, self.unplugged = threading.Semaphore(1), False
        monkeypatch.setattr(cv2, "VideoCapture", lambda *_: self)
        monkeypatch.setattr(v4l2, "Device", self.open)
        monkeypatch.setattr(camera, "lasting_name", lambda number: number)

    def open(self, path):
        if self.unplugged:
            raise FileNotFoundError
        return self

    def modes(self, *_):
        return [Mode("YUYV", HD, 10), Mode("MJPG", Size(640, 360), 30)]

    def limits(self, control):
        return 3, 2047

    def set(self, name, value):
        (self.controls if name > 0xFFFF else self.asked)[name] = value
        return True

    def get(self, name):
        return self.asked.get(name, 0)

    def read(self):
        return True, self.first

    def grab(self):
        """Waits for the last frame to be counted, so that a busy machine drops none."""
        time.sleep(0.02)
        self.wanted.acquire(timeout=0.3)
        self.jpeg = next(self.jpegs, False)
        self.unplugged = self.jpeg is False
        return self.jpeg is not None and not self.unplugged

    def retrieve(self):
        return True, self.jpeg

    def close(self):
        pass

    release = close


def test_a_stand_in_webcam_is_exposed_unplugged_and_recorded(clip, monkeypatch):
    images = [view.image for view in clip.views]
    webcam = Webcam([*images[:40], None, *images[40:]], monkeypatch)
    options = RunOptions(exposure=1.5, record=True, give_up=1)
    summary = edgecount.run(0, options, out="row", on_step=lambda step: webcam.wanted.release()).summary
    assert summary.count == pytest.approx(clip.true_count, rel=0.2)
    kinds = [event["kind"] for event in summary.events if event["kind"] in ("source", "reconnected")]
    assert kinds == ["source", "reconnected", "source"]
    assert webcam.asked[cv2.CAP_PROP_FRAME_WIDTH] == 640
    wanted = {v4l2.EXPOSURE_MODE: 1, v4l2.EXPOSURE_TIME: 15, v4l2.EXPOSURE_MAY_SLOW: 0, v4l2.BACKLIGHT_COMPENSATION: 0}
    assert webcam.controls == wanted
    with av.open("row/recording/000001.mkv") as video:
        assert bytes(next(video.demux())) == webcam.first.tobytes()
    again = edgecount.run("row/recording").summary
    assert again.frames == len(images) and again.count == pytest.approx(summary.count, abs=1)
    webcam.unplugged = False
    with pytest.raises(EdgecountError, match=r"runs from 0\.3 to 204\.7"):
        edgecount.run(0, RunOptions(exposure=500))
