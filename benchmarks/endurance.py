"""What an unattended robot needs: a day's frames, kills, latency with every output on, and a model that is too slow.

    EDGECOUNT_DATA=FOLDER python benchmarks/endurance.py [day] [kills] [outputs] [slow]

`day` needs about 6 GB of disk, and `outputs` needs Mosquitto.
"""

import itertools
import os
import sqlite3
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import av
import numpy as np
import psutil
from moving_window import FPS, write_window

import edgecount
from edgecount.datasets.loading import load_dataset
from edgecount.types import Size

sys.path.append(str(Path(__file__).absolute().parents[1] / "tests"))
from servers import Running, free_port, server

PHOTOS = load_dataset(Path(os.environ["EDGECOUNT_DATA"]).absolute() / "cotton").splits["val"]
HOUR = 3600 * FPS
KILLS = 100


def day():
    """A smaller picture and input than usual, and one thread, so that it takes half an hour."""
    write_window(Path("lap.mp4"), PHOTOS, Size(640, 360), step_px=8)
    with av.open("lap.mp4") as lap, av.open("day.mkv", "w") as out:
        stream, packets = out.add_stream_from_template(lap.streams.video[0]), [p for p in lap.demux() if p.size]
        lap_ticks = round(len(packets) / FPS / packets[0].time_base)
        for turn, packet in itertools.product(range(-(-8 * HOUR // len(packets))), packets):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
            copy.pts, copy.dts = packet.pts + turn * lap_ticks, packet.dts + turn * lap_ticks
            out.mux(copy)
    options = "edgecount.RunOptions(input_size=256, threads=1, serve='0', jsonl='log.jsonl')"
    script = f"import edgecount, endurance; endurance.follow_a_day({options})"
    psutil.Popen([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}).wait()


def follow_a_day(options):
    process, marks = psutil.Process(), [(time.monotonic(), time.process_time())]

    def note(step):
        if step.frame.number % HOUR == 0:
            marks.append((time.monotonic(), time.process_time()))
            wall_ms, cpu_ms = np.subtract(marks[-1], marks[-2]) * 1000 / HOUR
            print(
                f"Hour {len(marks) - 1}: {wall_ms:.2f} ms a frame ({cpu_ms:.2f} of CPU), "
                f"{process.memory_info().rss / 2**20:.0f} MB, count {step.counts.total}",
                flush=True,
            )
        note.last_s = time.monotonic()

    result = edgecount.run("day.mkv", options, on_step=note)
    sizes = ", ".join(f"{file.name} {file.stat().st_size / 1e6:.0f} MB" for file in result.folder.iterdir())
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(f"The files took {time.monotonic() - note.last_s:.0f} s: {sizes}. Peak {int(peak) / 1024:.0f} MB")


def kills():
    """Some fall before the record exists. Each run is resumed nine times."""
    write_window(Path("kills.mp4"), PHOTOS[:16])
    lacking_s, opened = [], 0
    for index, delay_s in enumerate(np.random.default_rng(0).uniform(0.3, 3, KILLS)):
        folder = Path(f"killed{index // 10}")
        with Running("kills.mp4", "--realtime", "--record", "--resume", "--out", folder) as run:
            deadline_s, told, told_s = time.monotonic() + delay_s, run.total, 0
            while time.monotonic() < deadline_s:
                told, told_s = (told, told_s) if run.total == told else (run.total, time.monotonic())
                time.sleep(0.002)
            assert run.process.poll() is None, run.said
        if (folder / "run.db").exists():
            with edgecount.Record(folder) as record:
                record.write_files(replace=True)
                saved_s = record.segments()[-1].end_s
            with closing(sqlite3.connect(f"file:{folder}/run.db?mode=ro", uri=True)) as database:
                assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            opened += 1
            if told.get("fps"):
                lacking_s.append(told["time_s"] + deadline_s - told_s - saved_s)
    print(f"{KILLS} kills: {opened} left a record, and all of those opened. At most {max(lacking_s):.2f} s was lost.")


def outputs():
    """The viewer asks as often as the page does. A real browser would take the cores that are being timed."""
    write_window(Path("paced.mp4"), PHOTOS[:28])
    broker, port, done = free_port(), free_port(), threading.Event()

    def watch():
        while not done.wait(0.125):
            for path in ("state", "picture.jpg"):
                with suppress(OSError):
                    watch.bytes += len(urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}").read())

    watch.bytes = 0
    everything = "--realtime", "--record", "--serve", port, "--mqtt", f"127.0.0.1:{broker}"
    with server(broker, "/usr/sbin/mosquitto", "-p", broker), Running("paced.mp4", *everything) as run:
        threading.Thread(target=watch, daemon=True).start()
        run.process.wait()
        done.set()
        summary = run.finish(None)
    assert watch.bytes > 1e6 and not summary["events"], summary["events"]
    print(f"Every output on: {summary['latency_ms']}, {summary['dropped']} of {summary['frames']} frames dropped")


def slow():
    """The float model on one thread of ONNX Runtime, at the size that takes three frames' time."""
    write_window(Path("slow.mp4"), PHOTOS[:12])

    def timed(side, seconds):
        options = edgecount.RunOptions(backend="onnxruntime", threads=1, input_size=side)
        return edgecount.benchmark("slow.mp4", options, seconds=seconds).paced

    paced = timed(round(1024 * (100 / timed(1024, 1).stages_ms["inference"]["p50"]) ** 0.5), 25)
    halves = [round(half[half[:, 2] == 0, 1].max()) for half in np.array_split(paced.series, 2)]
    print(
        f"Inference {paced.stages_ms['inference']['p50']:.0f} ms: {paced.frames} counted, {paced.dropped} dropped. "
        f"The worst latency was {halves[0]} ms in the first half and {halves[1]} ms in the second."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for check in (kills, outputs, slow, day):
            if check.__name__ in sys.argv or len(sys.argv) == 1:
                check()
