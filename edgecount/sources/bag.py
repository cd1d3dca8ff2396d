"""ROS 1 bags, ROS 2 bags and MCAP files, through `rosbags`, which needs no ROS."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import apsw
import cv2
import numpy as np
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag1 import ReaderError as Ros1Error
from rosbags.rosbag2 import ReaderError as Ros2Error
from rosbags.typesys import Stores, get_typestore

from edgecount.errors import EdgecountError
from edgecount.sources.photos import to_8_bits
from edgecount.sources.recorded import USUAL_FPS, Picture, PictureSource
from edgecount.types import Image

RAW, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
ENCODINGS = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "8uc3": (3, None),
    "8uc1": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2BGR),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2BGR_YUY2)),
}
"""Channels and the conversion to BGR, by ROS's name less its 8 or 16 bits."""
READ_ERRORS = (AnyReaderError, Ros1Error, Ros2Error, apsw.Error, struct.error, OSError, ValueError, RuntimeError)


class BagSource(PictureSource):
    first_ns: tuple[int, int] | None = None
    """When its first picture was taken and when it was recorded, in Unix time."""

    def __init__(self, path: Path, topic: str | None, *, realtime: bool) -> None:
        try:
            self._reader = AnyReader([path], default_typestore=get_typestore(Stores.LATEST))
            self._reader.open()
        except READ_ERRORS as error:
            raise EdgecountError(
                f"{path} is not a readable bag: {error} If its recording was cut off, "
                "mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
            ) from None
        try:
            connections = self._connections(path, topic)
            count, duration_s = sum(connection.msgcount for connection in connections), self._reader.duration / 1e9
            fps = (count - 1) / duration_s if count > 1 and duration_s > 1e-3 else USUAL_FPS
            super().__init__(str(path), self._read_pictures(connections), count, fps, realtime=realtime)
        except EdgecountError:
            self.close()
            raise

    def close(self) -> None:
        self._reader.close()

    def _connections(self, path: Path, topic: str | None) -> list[Any]:
        cameras = [c for c in self._reader.connections if c.msgtype in (RAW, COMPRESSED) and c.msgcount]
        topics = sorted({connection.topic for connection in cameras})
        if topic:
            chosen = [name for name in topics if name.strip("/") == topic.strip("/")]
        else:  # a depth picture is no camera, and a compressed copy is not a second one
            chosen = [name for name in topics if "depth" not in name.lower()]
            chosen = [name for name in chosen if name.removesuffix("/compressed") not in set(chosen) - {name}]
        if not topics:
            raise EdgecountError(f"{path} has no topic of sensor_msgs Image or CompressedImage messages.")
        if len(chosen) != 1:
            raise EdgecountError(f"Give --topic one of the pictures in {path}: {', '.join(topics)}.")
        return [connection for connection in cameras if connection.topic == chosen[0]]

    def _read_pictures(self, connections: list[Any]) -> Iterator[Picture]:
        """By when each was taken, or if the camera's driver gave no stamp, by when it was recorded."""
        number = 0
        try:
            for number, (connection, recorded_ns, data) in enumerate(self._reader.messages(connections), 1):
                message: Any = self._reader.deserialize(data, connection.msgtype)
                stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
                first = self.first_ns = self.first_ns or (stamp_ns, recorded_ns)
                time_s = (stamp_ns - first[0] or recorded_ns - first[1]) / 1e9
                yield time_s, partial(_decode, message, f"Frame {number} of {self.name}")
        except READ_ERRORS:
            self.problems.append(f"{self.name} is damaged after {number} frames. The count covers those.")


def _decode(message: Any, name: str) -> Image:
    if message.__msgtype__ == COMPRESSED:
        image = cv2.imdecode(message.data, cv2.IMREAD_COLOR) if len(message.data) else None
        if image is None:
            raise EdgecountError(f"{name} is not a readable JPEG or PNG (its format is {message.format}).")
        return image
    encoding = message.encoding.lower()
    kind = encoding if encoding in ENCODINGS else encoding.removesuffix("8").removesuffix("16")
    if kind not in ENCODINGS:
        raise EdgecountError(f"{name} has the encoding {message.encoding}. Choose a colour or grey --topic.")
    channels, conversion = ENCODINGS[kind]
    dtype = np.dtype((">u2" if message.is_bigendian else "<u2") if encoding.endswith("16") else np.uint8)
    try:
        rows = message.data.reshape(message.height, -1)[:, : message.width * channels * dtype.itemsize]
        image = np.ascontiguousarray(rows).view(dtype).reshape(message.height, message.width, channels)
        image = to_8_bits(image.astype(np.uint16)) if dtype.itemsize > 1 else image
        return image if conversion is None else cv2.cvtColor(image, conversion)
    except (ValueError, cv2.error):
        raise EdgecountError(f"{name} holds too few pixels for its size.") from None
