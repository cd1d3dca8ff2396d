import threading
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import edgecount
from edgecount import EdgecountError
from edgecount.sources.feed import Feed
from edgecount.sources.mot import MotFile
from edgecount.sources.photos import read_photo
from edgecount.sources.video import VideoSource
from edgecount.types import Frame, Size

CLEAN = "1,-1,10.5,20,30,40,0.9,-1,-1,-1\n2,-1,11.5,21,30,40,0.8,-1,-1,-1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "Row 7, east side\n2026-10-01\n\nFrame,ID,x,y,w,h,Conf,x,y,z\n" + CLEAN + "\n,,,,,,,,,\n",
        "".join(reversed(CLEAN.splitlines(keepends=True))),
        CLEAN.replace(",-1,-1,-1", ""),
        '"1","-1","10,5","20","30","40","0,9"\n"2","-1","11,5","21","30","40","0,8"',
    ],
)
def test_mot_files_as_people_save_them(tmp_path, text):
    (tmp_path / "det.txt").write_bytes(text.encode())
    file = MotFile("det.txt")
    assert file.frames.tolist() == [1, 2]
    assert file.rows.boxes.tolist() == [[10.5, 20, 40.5, 60], [11.5, 21, 41.5, 61]]
    assert file.rows.scores.tolist() == [0.9, 0.8]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "3,-1,10,20\n", "line 3: expected 10 numbers"),
        ("frame,id\n" + CLEAN.replace("21", "x"), "line 3"),
        (CLEAN.replace("1,-1,10", "0,-1,10"), "line 1: frames are numbered from 1"),
        (CLEAN.replace("2,-1,11", "1e12,-1,11"), "line 2: frames"),
        (CLEAN.replace("0.8", "80"), "line 2: scores"),
        (CLEAN.replace(",-1,1", ",,1"), "line 1: a cell is empty"),
        ("Dear diary", "not a MOT-format file"),
        (CLEAN * 5001, "over 5,000 boxes"),
    ],
    ids=range(8),
)
def test_a_bad_mot_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "det.txt").write_text(text)
    with pytest.raises(EdgecountError, match=cause):
        MotFile("det.txt")


def encode(path, times_ms, rotation=0, codec="libx264", **options):
    """Each frame is dark, with a bright top left corner."""
    with av.open(str(path), "w", **options) as container:
        stream = container.add_stream(codec, 30)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.time_base = 128, 64, Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for time_ms in times_ms:
            image = np.random.default_rng(time_ms).integers(0, 60, (64, 128, 3), np.uint8)
            image[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_rotated_video_comes_upright_as_opencv_turns_it(tmp_path, rotation):
    path = encode(tmp_path / "turned.mp4", range(0, 99, 33), rotation)
    frame = next(VideoSource(path).frames(64, full=True))
    upright = cv2.VideoCapture(str(path)).read()[1]
    assert frame.size == Size.of(upright) == ((64, 128) if rotation % 180 else (128, 64))
    assert Size.of(frame.image) == frame.size.fit(64)
    assert np.abs(frame.full_image.astype(int) - upright).mean() < 3


def test_a_variable_frame_rate_keeps_its_times(tmp_path):
    frames = VideoSource(encode(tmp_path / "a.mkv", [500, 533, 700, 710, 1500])).frames(64, full=False)
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.033, 0.2, 0.21, 1])


def test_a_video_whose_tags_are_not_utf_8_is_read(tmp_path):
    path = encode(tmp_path / "a.mkv", range(0, 99, 33))
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Lävf".encode("latin-1")))
    assert len(list(VideoSource(path).frames(64, full=False))) == 3


def test_a_cut_off_video_is_counted_up_to_the_cut_and_says_so(tmp_path):
    path = encode(tmp_path / "a.mp4", range(0, 3300, 33), options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    summary = edgecount.run(path).summary
    assert 20 < summary.frames < 70
    assert "cut off" in summary.events[-1]["message"]


def test_a_photo_is_turned_by_its_exif_tag(tmp_path):
    from PIL import Image

    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (80, 40)).save(tmp_path / "a.jpg", exif=exif)
    assert read_photo("a.jpg").shape == (80, 40, 3)


def numbered(count, done):
    yield from (Frame(number, number / 30, 0, Size(8, 8)) for number in range(1, count + 1))
    done.set()


def test_a_live_feed_gives_only_the_newest_frame():
    done = threading.Event()
    with Feed(numbered(50, done), live=True, stop=threading.Event()) as feed:
        assert done.wait(30)
        assert [frame.number for frame in feed] == [50]


def test_a_file_feed_loses_no_frame_to_a_slow_reader():
    with Feed(numbered(20, threading.Event()), live=False, stop=threading.Event()) as feed:
        assert [time.sleep(0.002) or frame.number for frame in feed] == list(range(1, 21))


def test_a_sources_error_reaches_the_loop():
    with Feed((1 / 0 for _ in "a"), live=False, stop=threading.Event()) as feed, pytest.raises(ZeroDivisionError):
        list(feed)


def test_a_slow_loop_drops_frames_in_real_time_and_says_how_many(clip):
    summary = edgecount.run(
        clip.path, edgecount.RunOptions(realtime=True), on_step=lambda step: time.sleep(0.1)
    ).summary
    assert summary.dropped > summary.frames
    assert summary.dropped + summary.frames == pytest.approx(len(clip.views), abs=4)
