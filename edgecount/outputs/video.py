"""H.264 video files."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from edgecount.outputs.drawing import draw_line, draw_step
from edgecount.outputs.output import Step
from edgecount.types import Image, Size

TIME_BASE = Fraction(1, 90_000)
# In fragments, so that what was written before a power cut still plays.
MP4_OPTIONS = {"movflags": "frag_keyframe+empty_moov+delay_moov"}
MATROSKA_OPTIONS = {"cluster_time_limit": "500", "flush_packets": "1"}


class VideoWriter:
    def __init__(
        self, path: Path, size: Size, fps: float, *, preset: str = "ultrafast", quality: int = 23, live: bool = False
    ) -> None:
        """`preset` and `quality` are x264's preset and CRF. A `live` one is Matroska, and holds no frame back."""
        self._container = av.open(str(path.absolute()), "w", options=MATROSKA_OPTIONS if live else MP4_OPTIONS)
        settings = {"preset": preset, "crf": str(quality), "g": "60"}
        settings |= {"tune": "zerolatency", "threads": "1"} if live else {}
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), settings)
        self.bytes = self.frames = 0
        self._encoder = self._stream.codec_context
        self._encoder.width, self._encoder.height = (side + side % 2 for side in size)  # 4:2:0 needs even sides
        self._encoder.pix_fmt, self._encoder.time_base = "yuv420p", TIME_BASE
        self._reformatter, self._last_tick = VideoReformatter(), -1

    def add(self, image: Image, time_s: float) -> None:
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame = self._reformatter.reformat(frame, self._encoder.width, self._encoder.height, "yuv420p")
        self._last_tick = max(self._last_tick + 1, round(time_s / TIME_BASE))
        frame.pts, frame.time_base = self._last_tick, TIME_BASE
        packets = self._stream.encode(frame)
        self.bytes, self.frames = self.bytes + sum(packet.size for packet in packets), self.frames + 1
        self._container.mux(packets)

    def close(self) -> None:
        try:
            self._container.mux(self._stream.encode())
        finally:
            self._container.close()


class AnnotatedVideo:
    def __init__(self, writer: VideoWriter, line: Callable[[], Sequence[float]] | None = None) -> None:
        """`line` gives the counting line, if the rule has one."""
        self._writer, self._line = writer, line

    def write(self, step: Step) -> None:
        image = step.frame.full_image
        if image is not None:
            image = image.copy()  # the recorder may hold it too
            if self._line:
                draw_line(image, self._line())
            draw_step(image, step)
            self._writer.add(image, step.frame.time_s)

    def close(self) -> None:
        self._writer.close()
