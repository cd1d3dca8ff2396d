"""`edgecount batch`, on this machine and on a real Dask cluster."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from servers import free_port
from test_survey_report import read_csv

import edgecount
from edgecount import EdgecountError, Record, RunOptions, run_batch
from edgecount.batch import workers
from edgecount.outputs.video import VideoWriter
from edgecount.types import Size


@pytest.fixture(scope="module")
def long_video(clip, tmp_path_factory):
    """Up and down the row, so that there is time to kill its worker. With its frames and its count."""
    path, views = tmp_path_factory.mktemp("long") / "long.mp4", (clip.views + clip.views[::-1]) * 2
    with closing(VideoWriter(path, Size(640, 360), 30, quality=18)) as video:
        for index, view in enumerate(views):
            video.add(view.image, index / 30)
    return path, len(views), edgecount.run(path, out=path.with_name("alone")).summary.count


@contextmanager
def started(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def writer_of(folder, parents):
    """Which of these processes, or of their children, is in the middle of this run."""
    record, deadline_s = Path(folder, "run.db").resolve(), time.monotonic() + 120
    while time.monotonic() < deadline_s:
        with suppress(EdgecountError, psutil.Error), Record(folder) as opened:
            if opened.rows("SELECT 1 FROM frames").fetchone():
                for parent in (psutil.Process(parent.pid) for parent in parents):
                    for process in (parent, *parent.children()):
                        if str(record) in {file.path for file in process.open_files()}:
                            return process
        time.sleep(0.02)
    pytest.fail(f"nothing wrote to {folder}")


def test_a_batch_names_a_bad_video_goes_on_and_skips_what_is_finished(cli, clip):
    for name in ("monday/row.mp4", "tuesday/row.mp4"):
        Path("in", name).parent.mkdir(parents=True)
        shutil.copy(clip.path, Path("in", name))
    Path("in/=bad.mp4").write_text("no video")
    done = cli("batch", "in", "missing.mp4", "--out", "out")
    assert done.returncode == 1 and "=bad.mp4: failed" in done.stderr and "missing.mp4: failed" in done.stderr
    assert len(done.stdout.splitlines()) == 6
    count = edgecount.run(clip.path).summary.count
    assert [(line["run"], line["count"]) for line in read_csv("out/batch.csv")] == [
        ("", ""),
        ("", ""),
        ("row", str(count)),
        ("row-2", str(count)),
    ]
    written = Path("out/row-2/run.db").stat().st_mtime_ns
    assert [(one.run, one.status) for one in run_batch(["in/tuesday"], "out")] == [("row-2", "skipped")]
    assert len(read_csv("out/batch.csv")) == 2
    Path("in").rename("moved")
    shutil.copy(clip.path, "moved/=bad.mp4")
    again = cli.json("batch", "moved", "--out", "out")
    assert [one["status"] for one in again["videos"]] == ["counted", "skipped", "skipped"]
    assert again["count"] == 3 * count and Path("out/row-2/run.db").stat().st_mtime_ns == written
    assert [plot.count for plot in edgecount.survey_plots("out").plots] == [count] * 3
    with pytest.raises(EdgecountError, match="another --conf"):
        run_batch(["moved"], "out", RunOptions(conf=0.9))
    ticket = Path("out/row/job.json")
    ticket.write_text(json.dumps(json.loads(ticket.read_text()) | {"version": 2}))
    with pytest.raises(EdgecountError, match="newer edgecount"):
        run_batch(["moved"], "out")


def test_a_process_that_dies_fails_only_its_video_and_a_stopped_batch_carries_on(cli, clip, long_video):
    video, frames, count = long_video
    shutil.copy(video, "next.mp4")
    command = [*cli.command, "batch", video, "next.mp4", "--out", "out", "--workers", 1]
    with started(*command) as batch:
        writer_of("out/long", [batch]).kill()
        worker = writer_of("out/next", [batch])
        batch.send_signal(signal.SIGINT)
        assert batch.wait(60) == 130
        assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    outcomes = run_batch([video, "next.mp4"], "out")
    assert [(one.status, one.frames, one.count) for one in outcomes] == [
        ("counted", frames, pytest.approx(count, abs=2))
    ] * 2


def test_a_cluster_finishes_the_job_of_a_worker_that_was_killed(cli, clip, long_video):
    video, frames, count = long_video
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    Path("bad.mp4").write_text("no video")
    with ExitStack() as stack:
        stack.enter_context(started(*dask, "scheduler", "--port", port, *local))
        worker = [*dask, "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", Path.cwd(), *local]
        both = [stack.enter_context(started(*worker)) for _ in range(2)]
        command = ["batch", video, clip.path, "bad.mp4", "--out", "out", "--cluster", address, "--json"]
        batch = stack.enter_context(started(*cli.command, *command))
        writer_of("out/long", both).kill()
        found = json.loads(batch.communicate(timeout=300)[0])
    assert [one["status"] for one in found["videos"]] == ["counted", "counted", "failed"]
    assert (found["videos"][0]["frames"], found["videos"][0]["count"]) == (frames, pytest.approx(count, abs=2))
    with Record("out/long") as record:
        assert len(record.description["sittings"]) == 2


def test_mistakes_that_all_videos_share_are_told_once(clip, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_S", 0.2)
    Path("mine").mkdir()
    Path("mine/batch.csv").write_text("my own table")
    for cause, videos, out, more in (
        ("No Dask scheduler", [clip.path], "out", {"cluster": f"127.0.0.1:{free_port()}"}),
        ("no class pear", [clip.path], "out", {"options": RunOptions(classes=["pear"])}),
        ("no GPS log", [clip.path], "out", {"options": RunOptions(gps="lost.gpx")}),
        ("takes recordings", ["rtsp://camera.invalid/1"], "out", {}),
        ("never overwritten", [clip.path], "mine", {}),
    ):
        with pytest.raises(EdgecountError, match=cause):
            run_batch(videos, out, **more)
