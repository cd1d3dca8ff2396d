"""The record through kills, restarts and a full disk."""

import json
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from rows import SIZE, plant_row, route, see, write_boxes
from servers import Running, until

import edgecount
from edgecount import ByteTracker, EdgecountError, MapCounter, Record, RunOptions, TrackerSettings
from edgecount.outputs import record as record_module

BOXES = ("--detections", "det.txt", "--size", "1280x720", "--fps", 30)


def count(path="det.txt", stop_at=None, out="row", **options):
    stop = threading.Event()
    return edgecount.run(
        None,
        RunOptions(detections=path, size=SIZE, fps=30, resume=True, **options),
        out=out,
        stop=stop,
        on_step=lambda step: stop.set() if step.frame.number == stop_at else None,
    )


@pytest.mark.parametrize("rule", ["map", "line"])
@pytest.mark.parametrize("seed", range(4))
def test_a_run_that_stops_anywhere_resumes_to_the_same_count(rule, seed):
    places = route(0, 7, 2, 10)  # it backs up far beyond the landmarks in view
    write_boxes("det.txt", plant_row(160, seed), places, seed)
    for stop_at in sorted(np.random.default_rng(seed).choice(len(places), 5, replace=False) + 1):
        assert count(stop_at=stop_at, rule=rule).summary.ending == "stopped"
    summary = count(rule=rule).summary
    assert (summary.frames, summary.dropped, summary.ending, summary.stretches) == (len(places), 0, "end", 1)
    assert summary.count == pytest.approx(count(out="whole", rule=rule).summary.count, abs=0 if rule == "map" else 3)
    with Record("row") as record:
        assert record.rows("SELECT count FROM frames ORDER BY frame DESC").fetchone()[0] == summary.count
    assert json.loads(Path("row/summary.json").read_text())["frames"] == len(places)


@pytest.mark.parametrize("moved_m", [0, 0.15, -0.3, 0.5])
@pytest.mark.parametrize("pause_s", [0.04, 1.5, 90])
@pytest.mark.parametrize("seed", range(3))
def test_the_crop_in_view_is_not_counted_again_after_a_restart(seed, pause_s, moved_m):
    """The power goes at speed. The robot starts again from a standstill, not quite where it was."""
    points, rng, objects, memory, time_s = plant_row(100, seed), np.random.default_rng(seed), {}, None, 0
    for places in (route(0, 5)[:180], route(3 + moved_m, 3 + moved_m, 7)):
        counter, tracker = MapCounter(SIZE), ByteTracker(TrackerSettings.for_threshold(0.5))
        if memory:
            counter.restore(memory, objects.values())
        counter.save()
        for place in places:
            seen, time_s = see(points, place, rng), time_s + 1 / 30
            news = counter.update(tracker.update(seen, time_s, counter.predict(time_s, None, seen))).news
            objects |= {found.id: found for found in news.objects}
            objects = {index: found for index, found in objects.items() if index not in dict(news.merges)}
        memory, time_s = counter.save(), time_s + pause_s
    assert counter.total == pytest.approx(100, abs=1)


def test_another_recording_follows_on_and_none_is_counted_twice():
    points, places = plant_row(80), route(0, 6)
    write_boxes("a.txt", points, places[:170])
    write_boxes("b.txt", points, places[170:])
    count("a.txt")
    count("b.txt", stop_at=250)
    Path("b.txt").rename("moved.txt")
    for _ in range(2):
        summary = count("moved.txt").summary
        assert (summary.count, summary.frames, summary.marks) == (80, len(places), [])
    with pytest.raises(EdgecountError, match="counted this recording already"):
        count("a.txt")
    with pytest.raises(EdgecountError, match="another --conf"):
        count("moved.txt", conf=0.3)


def test_kills_at_random_moments_leave_a_record_that_opens_and_resumes(cli):
    """benchmarks/endurance.py makes a hundred."""
    write_boxes("det.txt", plant_row(80), route(0, 6))
    for delay_s in np.random.default_rng(0).uniform(0, 1.2, 5):
        with Running(*BOXES, "--realtime", "--resume", "--out", "row") as run:
            run.until(lambda: Path("row/run.db").exists())
            time.sleep(delay_s)
        assert cli.json("report", "row")["ending"] == "unfinished"
    summary = cli.json("run", *BOXES, "--resume", "--out", "row")
    assert summary["count"] == 80 and summary == json.loads(Path("row/summary.json").read_text())


def test_two_runs_never_share_a_folder(cli):
    write_boxes("det.txt", plant_row(80), route(0, 60))
    with Running(*BOXES, "--realtime", "--resume") as run:
        run.until(lambda: run.total["frame"])
        assert "Another run" in cli.error("run", *BOXES, "--resume", "--out", "runs/001")
        assert "runs/002" in cli("run", *BOXES, "--resume").stderr


@pytest.mark.parametrize("harm", ["junk", "empty", "other settings", "format 1"])
def test_a_service_starts_a_new_run_where_the_last_cannot_be_carried_on(harm, released):
    write_boxes("det.txt", plant_row(20), route(0, 3))
    count(out=None, stop_at=50, conf=0.4 if harm == "other settings" else None)
    if harm != "other settings":
        contents = {"junk": b"junk" * 999, "empty": b"", "format 1": (released / "run.db").read_bytes()}
        Path("runs/001/run.db").write_bytes(contents[harm])
    before = Path("runs/001/run.db").read_bytes()
    result = count(out=None)
    assert (result.folder, result.summary.count, result.summary.events[0]["kind"]) == (
        Path("runs/002"),
        20,
        "not_resumed",
    )
    assert Path("runs/001/run.db").read_bytes() == before


@pytest.mark.parametrize(
    ("started", "folder"), [("2099-01-01T00:00:00+00:00", "001"), ("2001-01-01T00:00:00+00:00", "002")]
)
def test_a_cameras_run_is_carried_on_whatever_the_clock_says_but_not_on_another_day(clip, monkeypatch, started, folder):
    monkeypatch.setattr("edgecount.running.fingerprint", lambda paths: None)  # as for a camera
    Path("frames").mkdir()
    for index in range(12):
        cv2.imwrite(f"frames/{index}.png", clip.views[index].image)
    first = edgecount.run("frames", RunOptions(resume=True)).summary
    with closing(sqlite3.connect("runs/001/run.db")) as database, database:
        sittings = [{"started": started, "fingerprint": None}]
        database.execute("UPDATE run SET value = ? WHERE key = 'sittings'", [json.dumps(sittings)])
    result = edgecount.run("frames", RunOptions(resume=True))
    assert result.folder.name == folder and result.summary.count == pytest.approx(first.count, abs=2)
    assert [mark["kind"] for mark in result.summary.marks] == ["gap"] * (folder == "001")


def fill_disk(run, size=1):
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("freed", [True, False])
def test_a_full_disk_is_loud_and_counting_goes_on(cli, freed):
    write_boxes("det.txt", plant_row(30), route(0, 3.5, 3.5, 600, speed_m_s=1))
    with Running(*BOXES, "--realtime", "--out", "row") as run:
        run.until(lambda: Path("row/run.db").exists() and run.total["frame"])
        fill_disk(run)
        run.until(lambda: run.total["count"] == 30 and run.total["frame"] > 110 and "disk" in run.total["problems"])
        if freed:
            fill_disk(run, resource.RLIM_INFINITY)
            run.until(lambda: run.events("disk_recovered"))
        assert run.finish(status=0 if freed else 1)["count"] == 30
    assert "NOT SAVED" in "".join(run.said)
    saved = cli.json("report", "row")
    assert (saved["count"] == 30, saved["ending"]) == ((True, "stopped") if freed else (False, "unfinished"))


def test_a_disk_that_hangs_stalls_nothing_and_loses_only_detail(monkeypatch):
    places, inserted, hang = route(0, 3, speed_m_s=1), record_module._insert, threading.Event()
    write_boxes("det.txt", plant_row(20), places)
    monkeypatch.setattr(record_module, "SLOW_S", 0.5)
    monkeypatch.setitem(record_module.BACKLOG, "sightings", 10)

    def insert(*arguments):
        assert threading.current_thread() is threading.main_thread() or hang.wait(60)
        inserted(*arguments)

    monkeypatch.setattr(record_module, "_insert", insert)
    options = RunOptions(detections="det.txt", size=SIZE, fps=30, realtime=True)
    summary = edgecount.run(None, options, on_step=lambda step: step.frame.number > 80 and hang.set()).summary
    assert (summary.count, summary.events[0]["kind"]) == (20, "disk")
    assert np.loadtxt("runs/001/tracks.txt", delimiter=",")[:, 0].min() > 50


def test_what_came_before_an_outage_is_committed_during_it(clip):
    def stall(frames):
        yield from frames
        until(lambda: Path("row/run.db").exists() and saved() == len(clip.views))

    def saved():
        with Record("row") as record:
            return record.summary().frames

    def on_start(source):
        frames = source.frames
        source.frames = lambda *arguments, **options: stall(frames(*arguments, **options))

    assert edgecount.run(clip.path, out="row", on_start=on_start).summary.ending == "end"


def test_sigterm_while_starting_is_a_clean_stop(cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = [*cli.command, "run", f"rtsp://127.0.0.1:{silent.getsockname()[1]}"]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        with silent.accept()[0]:
            process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)


def test_the_recording_keeps_its_limit_and_a_recount_its_segments(cli, clip):
    first = cli.json("run", clip.path, "--record", "--segment-at", "1.5", "--out", "row")
    again = cli.json("run", "row")
    assert [segment["count"] for segment in again["segments"]] == [segment["count"] for segment in first["segments"]]
    assert len(first["segments"]) == 2 and again["frames"] == first["frames"]
    limit = Path("row/recording/000001.mkv").stat().st_size / 2
    cut = cli.json("run", clip.path, "--record", "--record-limit", limit / 1e9, "--out", "cut")
    assert 0.8 * limit < sum(file.stat().st_size for file in Path("cut/recording").iterdir()) <= limit
    assert (cut["count"], [event["kind"] for event in cut["events"]]) == (first["count"], ["recording"])


def test_a_recording_that_a_kill_cut_off_is_recounted(cli, clip):
    with Running(clip.path, "--realtime", "--record", "--out", "row") as run:
        run.until(lambda: run.total["frame"] > 50)
    Path("row/recording/000002.mkv").touch()
    assert cli.json("run", "row")["frames"] > 15
    assert cli.json("run", clip.path, "--record", "--resume", "--out", "row")["ending"] == "end"
    again, whole = cli.json("run", "row"), cli.json("run", clip.path)
    assert (again["frames"], again["dropped"], again["count"]) == (
        whole["frames"],
        0,
        pytest.approx(whole["count"], abs=1),
    )


def test_each_counted_object_has_a_thumbnail(cli, clip):
    cli.json("run", clip.path, "--out", "row")
    with Record("row") as record:
        crops = [cv2.imdecode(np.frombuffer(record.thumbnail(found.id), np.uint8), 1) for found in record.objects()]
    middles = [np.median(crop[len(crop) // 2, crop.shape[1] // 3 : -crop.shape[1] // 3]) for crop in crops]
    assert len(crops) > 10 and np.median(middles) > 170, "lint is white"
    cli.json("report", "row", "--thumbnails")
    assert cv2.imread("row/thumbnails/0001.jpg").shape[1] == 1536
