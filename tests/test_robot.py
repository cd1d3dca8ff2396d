"""What a run tells the rest of the robot, and how it is set up."""

import itertools
import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from rows import SIZE, plant_row, route, write_boxes
from servers import Running, free_port, needs, server, until

import edgecount
from edgecount import Record, RunOptions
from edgecount.counting.ids import IdSet
from edgecount.outputs import listeners
from edgecount.outputs.video import VideoWriter
from edgecount.types import Size

BOXES = ("--detections", "det.txt", "--size", "1280x720", "--fps", 30)
OPTIONS = {"detections": "det.txt", "size": SIZE, "fps": 30}
MOSQUITTO = "/usr/sbin/mosquitto"


def test_the_callback_and_the_file_get_the_same_totals_and_events():
    write_boxes("det.txt", plant_row(40), route(0, 3.8))
    Path("log.jsonl").write_text('{"half a li')
    messages = []
    options = RunOptions(**OPTIONS, jsonl="log.jsonl", segment_at=[3.75])
    summary = edgecount.run(None, options, on_message=messages.append).summary
    lines = list(map(json.loads, Path("log.jsonl").read_text().splitlines()[1:]))
    for sent in (messages, lines):
        assert [message["kind"] for message in sent if message["type"] == "event"] == ["segment"]
        last = sent[-1]
        assert (last["count"], last["segment"], last["segment_count"], last["ending"]) == (40, 2, 20, "end")
    assert [segment["count"] for segment in summary.segments] == [20, 20]
    assert Path("runs/001/objects.csv").read_text().count(",2\n") == 20


def test_a_callback_that_hangs_or_fails_and_a_pipe_that_nobody_reads_stop_nothing(monkeypatch):
    write_boxes("det.txt", plant_row(10), route(0, 2.4, speed_m_s=1.2))
    monkeypatch.setattr(listeners, "PATIENCE_S", 0.1)
    os.mkfifo("pipe")
    release, options = threading.Event(), RunOptions(**OPTIONS, jsonl="pipe", realtime=True)
    assert edgecount.run(None, options, on_message=lambda _: release.wait()).summary.count == 10
    release.set()
    summary = edgecount.run(None, options, on_message=lambda _: 1 / 0).summary
    assert summary.count == 10 and "ZeroDivisionError" in summary.events[0]["message"]


def test_the_next_row_is_not_taken_for_the_last_one_backwards():
    """After the turn the camera's picture runs the other way, over another row."""
    there, back = route(0, 6), route(6, 0)
    write_boxes("a.txt", plant_row(80, 1), there)
    write_boxes("b.txt", plant_row(80, 2), back)
    edgecount.run(None, RunOptions(**OPTIONS | {"detections": "a.txt"}), out="field")
    options = RunOptions(**OPTIONS | {"detections": "b.txt"}, resume=True, segment_at=[0.1])
    assert [segment["count"] for segment in edgecount.run(None, options, out="field").summary.segments] == [80, 80]


def test_sigusr1_starts_a_segment():
    write_boxes("det.txt", plant_row(200), route(0, 300))
    with Running(*BOXES, "--realtime") as run:
        run.until(lambda: run.total["count"] > 15)
        run.process.send_signal(signal.SIGUSR1)
        run.until(lambda: run.total["segment"] == 2 and run.total["segment_count"] > 5)
        summary = run.finish()
    first, second = (segment["count"] for segment in summary["segments"])
    assert first + second == summary["count"] and run.messages[-2]["segment_count"] == second


@needs(MOSQUITTO, "mosquitto_sub")
def test_mqtt_through_a_broker_that_starts_late_and_is_killed():
    write_boxes("det.txt", plant_row(400), route(0, 300))
    port = free_port()
    Path("passwords").write_text("robot:s3cret/\n")
    subprocess.run(["mosquitto_passwd", "-U", "passwords"], check=True, capture_output=True)
    user = "user root\n" * (os.geteuid() == 0)
    Path("broker.conf").write_text(f"{user}listener {port} 127.0.0.1\npassword_file {Path('passwords').absolute()}\n")

    def retained(topic):
        command = f"mosquitto_sub -h 127.0.0.1 -p {port} -u robot -P s3cret/ -C 1 -W 60 -t farm/r1/{topic}"
        return subprocess.check_output(command.split(), text=True).strip()

    url = f"mqtt://robot:s3cret%2F@127.0.0.1:{port}/farm/r1"
    with Running(*BOXES, "--realtime", "--mqtt", url, "--out", "row") as run:
        for outages in (1, 2):
            run.until(lambda outages=outages: len(run.events("mqtt")) == outages)
            before = run.total["count"]
            run.until(lambda before=before: run.total["count"] > before)
            with server(port, MOSQUITTO, "-c", "broker.conf"):
                assert json.loads(retained("total"))["count"] > before and retained("status") == "online"
                run.until(lambda outages=outages: len(run.events("mqtt_recovered")) == outages)
                if outages == 2:
                    command = f"mosquitto_sub -h 127.0.0.1 -p {port} -u robot -P s3cret/ -W 60 -t farm/r1/#"
                    with subprocess.Popen(command.split(), stdout=subprocess.PIPE, text=True) as subscriber:
                        subscriber.stdout.readline()
                        run.process.send_signal(signal.SIGUSR1)
                        assert any('"kind": "segment"' in line for line in subscriber.stdout)
                        subscriber.kill()
                    summary = run.finish()
                    assert (json.loads(retained("total"))["count"], retained("status")) == (summary["count"], "offline")
    assert "s3cret" not in "".join(run.said) and b"s3cret" not in Path("row/run.db").read_bytes()


@needs("gst-launch-1.0")
def test_the_watchdog_beats_through_a_camera_outage_but_not_while_the_loop_hangs(clip, monkeypatch):
    cv2.imwrite("0.jpg", clip.views[0].image)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", "notify")
        with Running("gst:videotestsrc is-live=true ! gdkpixbufoverlay location=0.jpg") as run:
            assert systemd.recv(999) == b"READY=1"
            run.until(lambda: run.total["frame"])
            Path("0.jpg").unlink()  # so the pipeline cannot start again
            for camera in psutil.Process(run.process.pid).children():
                camera.kill()
            until(lambda: b"gap" in systemd.recv(999) and run.events("source"))
            assert [systemd.recv(999) for _ in range(16)].count(b"WATCHDOG=1") >= 4
            assert run.finish()["ending"] == "stopped" and not run.events("reconnected")

        def hang(step):
            if step.frame.number == 1:
                systemd.settimeout(0.8)
                with pytest.raises(TimeoutError):
                    [systemd.recv(999) for _ in range(99)]

        edgecount.run(clip.path, on_step=hang)


def test_settings_come_from_a_file_and_flags_win(cli, clip):
    Path("robot").mkdir()
    write_boxes("robot/det.txt", plant_row(20), route(0, 3))
    Path("robot/run.toml").write_text(
        '\ufeffDetections = "det.txt"\nsize = "1280x720"\nfps = 30\nrule = "Line"\nline = [600, 0, 600, 720]\n'
        "realtime = true\njson = true\nserve = false\nclasses = [0, 1]\n\n"
        '[output]\nout = "row"\nsegment-at = [2, 3.5]\ntoken = "s3cret-s3cret"\n'
    )
    done = cli("run", "--config", "robot/run.toml", "--no-realtime", "--conf", 0.4)
    assert done.returncode == 0, done.stderr
    assert (json.loads(done.stdout)["count"], len(json.loads(done.stdout)["segments"])) == (20, 3)
    with Record("robot/row") as record:
        settings = record.description["settings"]
    assert [settings[key] for key in ("rule", "line", "realtime", "conf")] == ["line", [600, 0, 600, 720], False, 0.4]
    assert b"s3cret" not in Path("robot/row/run.db").read_bytes()
    Path("camera.toml").write_text("camera = 97")
    assert "no camera 97" in cli.error("run", "--config", "camera.toml")
    assert cli.json("run", clip.path, "--config", "camera.toml")["count"] > 5
    for text, cause in (
        ("recrod = true", "Did you mean record"),
        ('size = "big"', "--size"),
        ("model = cotton", "line 1"),
    ):
        Path("bad.toml").write_text(text)
        assert cause in cli.error("run", "--config", "bad.toml")


FAULTS = {
    "dark": lambda image, rng: image // 6,
    "overexposed": lambda image, rng: cv2.convertScaleAbs(image, alpha=6),
    "covered": lambda image, rng: rng.normal((60, 110, 70), 3, image.shape).astype(np.uint8),
    "blurred": lambda image, rng: cv2.blur(image, (1, 15)),
}


def marks_of(images, quality=18):
    with closing(VideoWriter(Path("row.mp4"), Size.of(images[0]), 30, quality=quality)) as video:
        for index, image in enumerate(images):
            video.add(np.ascontiguousarray(image), index / 30)
    messages = []
    summary = edgecount.run("row.mp4", on_message=messages.append).summary
    assert {mark["kind"] for mark in summary.marks} <= {message.get("kind") for message in messages}
    return [(mark["kind"], mark["first_frame"], mark["last_frame"]) for mark in summary.marks]


@pytest.mark.parametrize("kind", [*FAULTS, "frozen", None])
def test_a_spell_of_bad_pictures_is_marked(clip, kind):
    images, rng = [view.image for view in clip.views], np.random.default_rng(0)
    if kind == "frozen":
        images[15:15] = [images[15]] * 44
    elif kind:
        images[15:59] = [FAULTS[kind](image, rng) for image in images[15:59]]
    assert marks_of(images, 0 if kind == "frozen" else 18) == [
        (kind, pytest.approx(18, abs=5), pytest.approx(58, abs=4))
    ] * bool(kind)


@pytest.mark.parametrize(
    ("parts", "colour", "marked"),
    [
        pytest.param([np.s_[240:]], (30, 50, 60), True, id="mud"),
        pytest.param([np.s_[:, :260]], (0, 0, 0), True, id="a finger"),
        pytest.param([np.s_[:130]], (235, 150, 90), False, id="blue sky"),
        pytest.param([np.s_[:64], np.s_[-64:]], (0, 0, 0), False, id="black bars"),
    ],
)
def test_a_partly_covered_lens_is_marked_from_its_start(clip, parts, colour, marked):
    images = [view.image.copy() for view in clip.views]
    for image, part in itertools.product(images[6:], parts):
        image[part] = colour
    last = pytest.approx(len(images), abs=4)
    assert marks_of(images) == [("obscured", pytest.approx(8, abs=2), last)] * marked


@pytest.mark.parametrize("step_px", [64, 250])
def test_travel_too_fast_for_the_frame_rate_is_marked(clip, step_px):
    strip = np.hstack([cv2.flip(view.image, index % 3 - 1) for index, view in enumerate(clip.views[::6])])
    assert {kind for kind, *_ in marks_of([strip[:, n * step_px :][:, :640] for n in range(25)])} == {"too_fast"}


def test_report_says_that_the_count_may_be_low(cli, clip):
    marks_of([view.image // 8 for view in clip.views[:30]])
    assert "may be low: dark 0.9 s" in cli("report", "runs/001").stderr


def test_an_id_set_is_a_set():
    ids, oracle, rng = IdSet(), set(), np.random.default_rng(0)
    for index, present in zip(rng.integers(0, 300, 3000).tolist(), (rng.random(3000) < 0.6).tolist(), strict=True):
        ids.put(index, present)
        (oracle.add if present else oracle.discard)(index)
    assert len(ids) == len(oracle) and {index for index in range(999) if index in ids} == oracle
