"""Photos, videos, folders and bags as devices save them, each beside its clean twin."""

import json
import struct
import zlib
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import edgecount
from edgecount import EdgecountError, RunOptions
from edgecount.sources.opening import open_source
from edgecount.sources.photos import photo_size, read_photo, read_reduced

NAME = "Зріз 棉 é: 100%"


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def sideways(rgb, path):
    rgb.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif(6), quality=97)


def heic(rgb, path):
    pillow_heif.from_pillow(rgb.transpose(Image.Transpose.ROTATE_90)).save(path, exif=exif(6).tobytes(), quality=95)


def deep(scale):
    return lambda rgb, path: path.write_bytes(
        cv2.imencode(path.suffix, np.uint16(np.array(rgb)[..., ::-1] * float(scale)))[1]
    )


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        *((suffix, sideways) for suffix in (".JPG", ".png", ".tif", ".webp")),
        (".HEIC", heic),
        (".jpg", heic),
        (".jpg", lambda rgb, path: rgb.convert("CMYK").save(path, quality=97)),
        (".tif", lambda rgb, path: rgb.convert("CMYK").save(path)),
        (".png", lambda rgb, path: rgb.convert("RGBA").save(path)),
        (".png", lambda rgb, path: rgb.quantize(dither=Image.Dither.NONE).save(path)),
        (".bmp", lambda rgb, path: rgb.save(path)),
        (".tif", deep(257)),
        (".png", deep(257)),
        (".tiff", deep(16.05)),
    ],
)
def test_each_kind_of_photo_reads_as_its_twin(clip, suffix, save):
    clean, path = clip.views[40].image, Path(NAME + suffix)
    save(Image.fromarray(clean[..., ::-1]), path)
    assert np.abs(read_photo(path).astype(int) - clean).mean() < 4 and photo_size(path) == (640, 360)
    assert read_reduced(path, 160)[1] == (640, 360)


@pytest.mark.parametrize(("mode", "suffix"), [("L", ".jpg"), ("LA", ".png"), ("I;16", ".tif"), ("I;16", ".png")])
def test_a_grey_photo_reads_as_three_equal_channels(clip, mode, suffix):
    grey = clip.views[40].image[..., 1]
    (Image.fromarray(grey * np.uint16(257)) if "16" in mode else Image.fromarray(grey).convert(mode)).save("a" + suffix)
    assert np.abs(read_photo("a" + suffix).astype(int) - grey[..., None]).mean() < 4


def test_what_is_transparent_is_not_counted(clip):
    cv2.imwrite("a.png", np.dstack([clip.views[40].image, np.zeros((360, 640), np.uint8)]))
    assert len(next(edgecount.count_photos("a.png")).detections) == 0


def test_a_large_jpeg_gives_the_boxes_of_its_twin_in_its_own_pixels(clip):
    large = cv2.resize(clip.views[40].image, (4160, 2340), interpolation=cv2.INTER_CUBIC)
    sideways(Image.fromarray(large[..., ::-1]), "a.jpg")
    wanted, found = edgecount.Detector().detect(large, 0.45), next(edgecount.count_photos("a.jpg")).detections
    assert len(wanted) > 3 and all(np.abs(found.boxes - box).max(1).min() < 20 for box in wanted.boxes)


def test_bad_photos_are_named_and_the_rest_are_counted(cli, clip):
    whole = cv2.imencode(".jpg", clip.views[40].image)[1].tobytes()
    Path("photos").mkdir()
    for name, content in {
        "2.jpg": whole,
        "3.jpg": whole[: len(whole) // 2],
        "4.jpg": b"",
        f"10 {NAME}.jpg": whole,
        "._2.jpg": b"x",
        "notes.txt": b"x",
    }.items():
        Path("photos", name).write_bytes(content)
    done = cli("count", "photos", "--json")
    result = json.loads(done.stdout)
    assert [Path(image["file"]).name for image in result["images"]] == ["2.jpg", f"10 {NAME}.jpg"]
    assert (
        result["unread"] == ["photos/3.jpg", "photos/4.jpg"] and result["count"] == 2 * result["images"][0]["count"] > 0
    )
    assert done.returncode == 1 and "3.jpg is not a readable photo" in done.stderr


@pytest.mark.parametrize("side", [20_000, 1_000_000])
def test_a_photo_of_absurd_size_is_refused_from_its_header(side):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    Path("a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000))) + chunk(b"IEND", b"")
    )
    with pytest.raises(EdgecountError, match="over 250,000,000 pixels"):
        read_photo("a.png")


def encode(path, views, codec="libx264", pixels="yuv420p", size=(640, 360), times_ms=None, colours=None, **options):
    with av.open(str(Path(path).absolute()), "w", **options) as container:
        settings = {"crf": "16", "preset": "ultrafast"} if "x26" in codec else {"qmax": "3"}
        settings |= {"x265-params": "log-level=none"} if "x265" in codec else {}
        stream = container.add_stream(codec, 30, settings)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *size, pixels
        if times_ms:
            encoder.time_base = Fraction(1, 1000)
        if colours:
            encoder.color_trc, encoder.color_primaries = colours
        for index, view in enumerate(views):
            frame = av.VideoFrame.from_ndarray(view.image, "bgr24").reformat(*size, pixels)
            frame.pts, frame.time_base = (times_ms[index], Fraction(1, 1000)) if times_ms else (index, Fraction(1, 30))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def is_twin(source, views, times_s=None):
    frames = list(source.frames(640, full=False))
    source.close()
    assert [frame.number for frame in frames] == list(range(1, len(views) + 1)) and not source.problems
    assert [frame.time_s for frame in frames] == pytest.approx(times_s or np.arange(len(views)) / 30, abs=0.002)
    for frame, view in zip(frames, views, strict=True):
        assert np.abs(frame.image.astype(int) - cv2.resize(view.image, frame.image.shape[1::-1])).mean() < 6
    return True


@pytest.mark.parametrize(
    ("suffix", "settings"),
    [
        (".MOV", {"codec": "libx265", "pixels": "yuv420p10le", "colours": (18, 9)}),  # HLG, as phones record
        (".mp4", {"codec": "libx265", "pixels": "yuv420p10le", "colours": (16, 9)}),
        (".mkv", {"times_ms": [0, 20, 90, 100, 300]}),
        (".mp4", {"times_ms": [0, 20, 90, 100, 300]}),
        (".avi", {"codec": "mjpeg", "pixels": "yuvj422p"}),
        (".avi", {"codec": "mpeg4"}),
        (".h264", {}),
        (".mp4", {"pixels": "yuv444p", "size": (641, 361)}),
        (".mp4", {"size": (3840, 2160)}),
    ],
)
def test_each_kind_of_video_reads_as_its_twin(clip, suffix, settings):
    views, times_ms = clip.views[30:35], settings.get("times_ms")
    source = open_source(encode(NAME + suffix, views, **settings))
    assert source.size == settings.get("size", (640, 360)) and is_twin(
        source, views, times_ms and [t / 1000 for t in times_ms]
    )


def test_fps_is_for_footage_with_no_timestamps(clip):
    views = clip.views[:3]
    assert is_twin(open_source(encode("a.h264", views), RunOptions(fps=10)), views, [0, 0.1, 0.2])
    with pytest.raises(EdgecountError, match="own timestamps"):
        open_source(clip.path, RunOptions(fps=10))


@pytest.mark.parametrize(("suffix", "codec"), [(".mkv", "libx264"), (".avi", "mpeg4"), (".mov", "libx264")])
def test_a_cut_off_video_says_so_or_is_refused(clip, suffix, codec):
    path = Path(encode("a" + suffix, clip.views, codec))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    if suffix == ".mov":  # its index comes last
        with pytest.raises(EdgecountError, match="copied whole"):
            open_source(path)
        return
    source = open_source(path)
    assert 10 < len(list(source.frames(64, full=False))) < len(clip.views) and "cut off" in source.problems[0]


@pytest.fixture(scope="module")
def clean_count(clip, tmp_path_factory):
    return edgecount.run(clip.path, out=tmp_path_factory.mktemp("clean")).summary.count


def test_a_folder_of_frames_is_read_in_natural_order_past_stray_and_bad_files(cli, clip, clean_count):
    Path(NAME, ".thumbnails").mkdir(parents=True)
    for number, view in enumerate(clip.views):
        Path(NAME, f"frame{number}.jpg").write_bytes(cv2.imencode(".jpg", view.image)[1] if number != 40 else b"junk")
    for stray in ("a preview.png", ".thumbnails/1.jpg", "._frame1.jpg", "Thumbs.db"):
        Path(NAME, stray).write_bytes(cv2.imencode(".png", np.zeros((9, 9, 3), np.uint8))[1])
    summary = cli.json("run", NAME)
    assert summary["count"] == pytest.approx(clean_count, abs=1) and (summary["frames"], summary["dropped"]) == (
        len(clip.views) - 1,
        1,
    )
    assert "frame40.jpg is not a readable photo" in summary["events"][-1]["message"]


def test_a_recording_in_parts_is_one_row(cli, clip, clean_count):
    parts = [
        encode(f"part{n}.mp4", clip.views[start:end]) for n, start, end in ((8, 0, 30), (9, 30, 45), (10, 45, None))
    ]
    assert is_twin(open_source(sorted(parts)), clip.views)
    assert cli.json("run", *parts)["count"] == pytest.approx(clean_count, abs=1)
    for source, cause in (
        ([parts[0], encode("b.mp4", clip.views[:2], size=(320, 180))], "not one recording"),
        ([parts[0], f"./{parts[0]}"], "named twice"),
        (".", "holds recordings"),
    ):
        with pytest.raises(EdgecountError, match=cause):
            open_source(source)


def as_message(types, view, encoding, stamp_ns, ros1):
    stamp = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    header = types["std_msgs/msg/Header"](*[0] * ros1, stamp, "camera")
    if encoding in ("jpeg", "png"):
        return types["sensor_msgs/msg/CompressedImage"](
            header, encoding, cv2.imencode(f".{encoding}", view.image)[1].ravel()
        )
    rgb = view.image[..., ::-1]
    rows, columns = np.indices(rgb.shape[:2])
    pixels = {
        "bgr8": lambda: view.image,
        "rgb8": lambda: rgb,
        "rgba8": lambda: cv2.cvtColor(view.image, cv2.COLOR_BGR2RGBA),
        "rgb16": lambda: np.ascontiguousarray(rgb * np.uint16(257)).view(np.uint8),
        "bayer_rggb8": lambda: rgb[rows, columns, rows % 2 + columns % 2],
        "yuv422_yuy2": lambda: cv2.cvtColor(view.image, cv2.COLOR_BGR2YUV_YUY2),
        "32FC1": lambda: rgb,
    }[encoding]().reshape(360, -1)
    pixels = np.pad(pixels, ((0, 0), (0, 6)))
    return types["sensor_msgs/msg/Image"](header, 360, 640, encoding, 0, pixels.shape[1], pixels.ravel())


def write_bag(kind, views, topics, stamped=True):
    """Each message is recorded a little late, and by a different amount."""
    ros1 = kind == "bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    storage = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    path = Path("row é.bag" if ros1 else "row é")
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage) as writer:
        connections = {}
        for index, view in enumerate(views):
            taken_ns = 1_700_000_000 * 10**9 + index * 10**9 // 30
            for topic, encoding in topics.items():
                message = as_message(store.types, view, encoding, taken_ns * stamped, ros1)
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
                data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__)
                writer.write(connections[topic], taken_ns + index % 2 * 10**7 * stamped, data)
    return path


@pytest.mark.parametrize(
    ("kind", "encoding"),
    [
        *((kind, encoding) for kind in ("bag", "db3", "mcap") for encoding in ("rgb8", "jpeg")),
        *(("mcap", encoding) for encoding in ("bgr8", "rgba8", "rgb16", "bayer_rggb8", "yuv422_yuy2", "png")),
    ],
)
def test_each_kind_of_bag_reads_as_its_twin(clip, kind, encoding):
    views = clip.views[30:34]
    path = write_bag(kind, views, {"/camera/color": encoding, "/camera/depth": "32FC1"}, stamped=encoding != "png")
    assert is_twin(open_source(path), views)
    if kind != "bag":  # the file alone, as it is often passed around
        assert is_twin(open_source(next(path.glob(f"*.{kind}")).rename(f"alone.{kind}")), views)


def test_a_bag_with_two_cameras_asks_which(cli, clip, clean_count):
    path = write_bag("bag", clip.views, {"/left/compressed": "jpeg", "/right/compressed": "jpeg"})
    assert "/left/compressed, /right/compressed" in cli.error("run", path)
    assert cli.json("run", path, "--topic", "left/compressed")["count"] == pytest.approx(clean_count, abs=1)


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_a_cut_off_bag_names_the_way_to_mend_it(clip, kind):
    path = write_bag(kind, clip.views[:9], {"/camera": "jpeg"})
    file = path if kind == "bag" else next(path.glob(f"*.{kind}"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(EdgecountError, match="cut off"):
        open_source(path)
