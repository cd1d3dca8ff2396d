"""`run --gps`: logs, start times, a serial port and gpsd."""

import os
import socket
import subprocess
import threading
import time
import tty
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import av
import numpy as np
import pytest
from servers import free_port, needs, until
from test_footage import write_bag
from test_sources import encode

from edgecount import EdgecountError, Record, RunOptions, run
from edgecount.evaluation.field import START, degrees, nmea
from edgecount.survey import receivers
from edgecount.survey.gps import open_gps
from edgecount.survey.start import recorded_start

TIMES_S = np.arange(0, 20, 0.5)
PLACES = degrees(TIMES_S, 0).round(8).tolist()
WHEN = [START + timedelta(seconds=time_s) for time_s in TIMES_S.tolist()]
NMEA = b"".join(nmea(when, *place) for when, place in zip(WHEN, PLACES, strict=True))


def lines(template):
    return "".join(
        template.format(t=t, x=x, y=y, s=t.timestamp(), ns=round(t.timestamp() * 10) * 10**8, w=-x)
        for t, (x, y) in zip(WHEN, PLACES, strict=True)
    )


def only(kind, log=NMEA):
    return b"".join(line for line in log.splitlines(True) if kind in line)


LOGS = {
    "nmea": NMEA,
    "gga alone": only(b"GGA"),
    "rmc alone": only(b"RMC"),
    "noisy nmea": b"1,N*44\r\n" + NMEA.replace(b"\r\n", b",1791\n\xb5b\x01$\xff$GNGGA,150003.00,12,N*11\nNMEA,"),
    "gpx": '<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>'
    + lines('<trkpt lat="{y}" lon="{x}"><time>{t:%FT%T.%fZ}</time></trkpt>')
    + "</trkseg></trk></gpx>",
    "csv": "time,lat,lon\n" + lines("{t:%FT%T.%f%z},{y},{x}\n") + "2026-10-03T15:00:20Z,33.6",
    "unix time": "Longitude\tLatitude\tTimestamp\n" + lines("{x}\t{y}\t{s}\n"),
    "ros": "%time,field.latitude,field.longitude\n" + lines("{ns},{y},{x}\n"),
    "european": "Logger 3\n\nDate;Time (UTC);Lat;Lon\n"
    + lines("{t:%d}_{t:%m}_{t:%Y};{t:%T.%f};{y};{x}\n").replace(".", ",").replace("_", "."),
    "whole seconds": "utc,lat,lon\n" + lines("{t:%Y/%m/%d %T},{y}N,{w} W\n"),
    "time of day": "UTC,lat,lon\n" + lines("{t:%T.%f},{y},{x}\n"),
}


def opened(log, start="2026-10-03T15:00:02Z", duration_s=10, alarms=None, recordings=()):
    Path("log").write_bytes(log if isinstance(log, bytes) else log.encode())
    alarms = [] if alarms is None else alarms
    return open_gps(
        RunOptions(gps="log", start=start), recordings, duration_s, False, lambda *said: alarms.append(said)
    )


@pytest.fixture
def texas(monkeypatch):
    monkeypatch.setenv("TZ", "CST6CDT")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize("kind", LOGS)
def test_each_kind_of_log_gives_the_same_fixes(kind, texas):
    gps = opened(LOGS[kind], "2026-10-03T10:00:02-05:00")
    fixes = gps.take(0)
    assert np.array([fix[:3] for fix in fixes]) == pytest.approx(
        np.column_stack([TIMES_S - 2, np.fliplr(PLACES)]), abs=1e-8
    )
    assert fixes[0].error_m == (0.02 if "nmea" in kind or "alone" in kind else None)
    assert gps.take(0) == [] and gps.description["began"] == "2026-10-03T15:00:02+00:00"


def test_a_fix_is_as_good_as_the_receiver_says_and_no_fix_is_none():
    log = b"".join(nmea(WHEN[at], *PLACES[at], quality) for at, quality in enumerate((4, 5, 1, 0, 6, 4)))
    log += b"$GNGST,150002.50,1.0,0.1,0.1,0.0,0.03,0.04,0.1*" + b"%02X\r\n" % np.bitwise_xor.reduce(
        list(b"GNGST,150002.50,1.0,0.1,0.1,0.0,0.03,0.04,0.1")
    )
    assert [(fix.time_s, fix.error_m) for fix in opened(log).take(0)] == [
        (-2, 0.02),
        (-1.5, 0.5),
        (-1, 2.5),
        (0.5, 0.05),
    ]
    table = (
        "seconds,lat,lon,fix quality,accuracy (cm)\n0,33.1,-101.1,4,\n1,33.2,-101.1,0,\n2,0,0,1,\n3,33.3,-101.1,1,30\n"
    )
    assert [(fix.time_s, fix.error_m) for fix in opened(table, None).take(0)] == [(0, 0.02), (3, 0.3)]


def test_a_log_with_no_dates_runs_past_midnight():
    midnight = START.replace(hour=23, minute=59, second=58)
    log = only(b"GGA", b"".join(nmea(midnight + timedelta(seconds=at), *PLACES[at]) for at in range(5)))
    assert [fix.time_s for fix in opened(log, "2026-10-04T00:00:01Z").take(0)] == [-3, -2, -1, 0, 1]


def test_a_start_with_no_zone_is_local_or_utc_whichever_fits(texas):
    for start in ("2026-10-03 10:00:02", "2026-10-03T15:00:02"):
        assert opened(NMEA, start).description["began"] == "2026-10-03T15:00:02+00:00"
    with pytest.raises(EdgecountError, match="local or UTC"):
        opened(NMEA + nmea(START + timedelta(hours=5, seconds=3), *PLACES[0]), "2026-10-03T15:00:02")


@pytest.mark.parametrize(
    ("log", "start", "cause"),
    [
        (NMEA, "2026-10-03T16:00Z", "15:00:00 to 2026-10-03 15:00:19 UTC.*16:00:00 to 2026-10-03 16:00:10 UTC"),
        (NMEA, None, "does not say when it began.*--start"),
        (NMEA, "noon", "ISO 8601"),
        (NMEA, "03/10/2026 15:00", "ISO 8601"),
        (NMEA.replace(b"*", b"0*"), None, "no position"),
        ("<gpx><trk>", None, "not readable GPX"),
        (b"\x00\xff" * 99, None, "latitude and longitude"),
        ("time,lat,lon\n03/10/2026 15:00:03,33,-101\n", None, "line 2: .* day first or month first"),
        ("time,lat,lon\n1,3341.55,10149.41\n", None, "line 2: .* in degrees"),
        ("time,lat,lon\n" + lines("{t:%F %H:%M},{y},{x}\n"), None, "lost the seconds"),
    ],
    ids=range(10),
)
def test_a_log_that_cannot_be_used_says_why(log, start, cause):
    with pytest.raises(EdgecountError, match=cause):
        opened(log, start)


def test_a_log_that_covers_part_of_the_recording_raises_an_alarm():
    opened(NMEA, duration_s=60, alarms=(alarms := []))
    assert alarms == [("gps", "log covers only 0 s to 18 s of the recording.")]


@pytest.mark.parametrize(
    ("tags", "start_s"),
    [
        ({"creation_time": "2026-10-03T15:00:05Z"}, 5),
        ({"creation_time": "2026-10-03T15:00:05Z", "com.android.version": "14"}, 3),
        ({"creation_time": "2026-10-09T08:00:00Z", "com.apple.quicktime.creationdate": "2026-10-03T10:00:04-0500"}, 4),
    ],
    ids=["camera", "android", "iphone"],
)
def test_a_video_says_when_it_began(tags, start_s):
    plain = encode("plain.mp4", range(0, 2000, 40))
    with av.open(plain) as source, av.open("row.mp4", "w", options={"movflags": "use_metadata_tags"}) as copy:
        copy.metadata.update(tags)
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            copy.mux(packet)
    Path("log").write_bytes(NMEA)
    with Record(run("row.mp4", RunOptions(gps="log", backend="onnxruntime")).folder) as record:
        assert record.fixes()[0].time_s == pytest.approx(-start_s, abs=0.05)
    assert recorded_start([Path(plain)]) is None


def test_a_bag_says_when_it_began(clip):
    assert recorded_start([write_bag("mcap", clip.views[:2], {"/camera": "jpeg"})]).timestamp() == 1_700_000_000


@pytest.mark.parametrize(
    ("name", "camera", "cause"),
    [
        ("/dev/no-such-gps", True, "Cannot read a GPS from /dev/no-such-gps: No such file"),
        ("/dev/no-such-gps", False, "give --gps its log"),
        (__file__, True, "needs a live receiver"),
        ("gpsd:99999", True, "no port"),
        ("missing.gpx", False, "no GPS log"),
        ("ntrip://me:secret@caster.invalid", True, "^(?!.*secret).*no other URL"),
    ],
    ids=range(6),
)
def test_the_wrong_kind_of_source(name, camera, cause):
    with pytest.raises(EdgecountError, match=cause):
        open_gps(RunOptions(gps=name), [], None, camera, print)


@contextmanager
def sending(write):
    """A receiver that reports 20 times a second, moving on 10 cm each time."""

    def send():
        for step in range(10**6):
            with suppress(OSError):
                write(nmea(START + timedelta(seconds=round(zero_s + step / 20, 2)), *degrees(step / 10, 0)[0].tolist()))
            if stop.wait(zero_s + (step + 1) / 20 - time.monotonic()):
                return

    stop, zero_s, thread = threading.Event(), time.monotonic() // 0.01 / 100, threading.Thread(target=send)
    thread.start()
    try:
        yield zero_s
    finally:
        stop.set()
        thread.join()
        time.sleep(0.02)  # NMEA counts hundredths, and the next receiver's first fix must not share this one's last


def check_fixes(gps, zero_s):
    fixes = []
    until(lambda: fixes.extend(fix for fix in gps.take(zero_s) if fix.time_s >= 0) or len(fixes) >= 10)
    steps = np.linalg.norm(degrees(np.arange(2000) / 10, 0)[:, None] - np.array(fixes)[:, [2, 1]].astype(float), axis=2)
    assert steps.min(0).max() < 2e-8 and fixes[-1].error_m == 0.02
    # A fix is never stamped before it was made, or after it was taken.
    assert all(
        step / 20 - 1e-3 <= fix.time_s <= time.monotonic() - zero_s
        for step, fix in zip(steps.argmin(0), fixes, strict=True)
    )


@contextmanager
def serial_port(name):
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    Path(name).symlink_to(os.ttyname(theirs))
    try:
        with sending(lambda data: os.write(ours, data[:30]) + os.write(ours, data[30:])) as zero_s:
            yield zero_s
    finally:
        Path(name).unlink()
        os.close(ours)
        os.close(theirs)


def test_a_serial_port_is_read_and_found_again_after_it_was_unplugged(monkeypatch):
    monkeypatch.setattr(receivers, "RETRY_S", 0.05)
    alarms = []
    with serial_port("port") as zero_s:
        gps = open_gps(RunOptions(gps="port:9600"), [], None, True, lambda _, message: alarms.append(message))
        check_fixes(gps, zero_s)
    with closing(gps):
        until(lambda: alarms)
        gps.take(0)
        with serial_port("port") as zero_s:
            check_fixes(gps, zero_s)
    assert [message.split()[0] for message in alarms[:2]] == ["Lost", "The"]


def test_a_run_records_a_live_receivers_fixes_on_its_own_clock():
    Path("boxes.txt").write_text("45,-1,5,5,20,20,0.9\n")
    with serial_port("port"):
        result = run(None, RunOptions(detections="boxes.txt", size=(99, 99), fps=30, realtime=True, gps="port"))
    with Record(result.folder) as record:
        assert sum(0 <= fix.time_s <= 1.5 for fix in record.fixes()) >= 5


@contextmanager
def gpsd(port):
    with socket.create_server(("127.0.0.1", 0)) as feed:
        command = ["gpsd", "-N", "-n", "-b", "-S", str(port), f"tcp://127.0.0.1:{feed.getsockname()[1]}"]
        with subprocess.Popen(
            command, stderr=subprocess.DEVNULL, env=os.environ | {"GPSD_SHM_KEY": str(port)}
        ) as daemon:
            try:
                feed.settimeout(30)
                with feed.accept()[0] as line, sending(line.sendall) as zero_s:
                    yield zero_s
            finally:
                daemon.terminate()


@needs("gpsd")
def test_gpsd_is_read_and_found_again_after_a_restart(monkeypatch):
    monkeypatch.setattr(receivers, "RETRY_S", 0.05)
    port, alarms = free_port(), []
    options = RunOptions(gps=f"gpsd://127.0.0.1:{port}")
    with pytest.raises(EdgecountError, match=r"Cannot read a GPS from gpsd.*refused"):
        open_gps(options, [], None, True, print)
    with gpsd(port) as zero_s:
        gps = open_gps(options, [], None, True, lambda _, message: alarms.append(message))
        check_fixes(gps, zero_s)
    with closing(gps):
        until(lambda: alarms)
        gps.take(0)
        with gpsd(port) as zero_s:
            check_fixes(gps, zero_s)
