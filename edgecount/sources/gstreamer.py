"""GStreamer pipelines: a Jetson's CSI cameras and video decoder, or any that a user writes.

The pipeline runs in `gst-launch-1.0` and sends raw frames down a socket. So it needs no OpenCV built with GStreamer,
and a crash in a camera's driver ends the stream, not the process that holds the count.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import av

from edgecount.errors import EdgecountError
from edgecount.options import RunOptions
from edgecount.sources import live
from edgecount.sources.camera import WANTED_FPS, WANTED_SIZE
from edgecount.sources.stream import StreamSource
from edgecount.sources.video import VideoSource, open_container
from edgecount.types import Frame

LAUNCHER = "gst-launch-1.0"
INSTALL = "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good"
FROM_JETSON_MEMORY = "nvvidconv ! video/x-raw,format=I420"
# GStreamer pads rows to four bytes and FFmpeg does not, so the width is one that needs no padding.
TO_SOCKET = (
    "! videoconvert ! videoscale add-borders=false ! video/x-raw,format=I420,width=[8,32768,8],height=[2,32768,2],"
    "colorimetry={{bt709,bt601}} ! matroskamux streamable=true ! fdsink sync=false fd={}"
)
START_S = 10.0
STOP_S = 3.0


def open_csi(sensor: int, options: RunOptions) -> StreamSource:
    """Through Argus, whose image processor does the demosaicing and the exposure."""
    (width, height), fps = options.size or WANTED_SIZE, round(options.fps or WANTED_FPS)
    camera = ["nvarguscamerasrc", f"sensor-id={sensor}"]
    if options.exposure is not None:
        camera.append("exposuretimerange={0} {0}".format(round(options.exposure * 1e6)))
    if options.gain is not None:
        camera.append(f"gainrange={options.gain:g} {options.gain:g}")
    rest = f"! video/x-raw(memory:NVMM),width={width},height={height},framerate={fps}/1 ! {FROM_JETSON_MEMORY}"
    fix = "It needs a Jetson. There, check the cable, and run: sudo systemctl restart nvargus-daemon"
    return GStreamerSource(f"CSI camera {sensor}", [*camera, *rest.split()], fix)


def open_pipeline(pipeline: str) -> StreamSource:
    """Its text is kept out of messages and the record, since it may hold a password."""
    fix = "Give a pipeline that ends in raw video, with no sink, as in gst:v4l2src"
    try:
        elements = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", pipeline))  # as pipelines for OpenCV end
    except ValueError:
        raise EdgecountError(f"The GStreamer pipeline has an unclosed quote. {fix}") from None
    return GStreamerSource("GStreamer pipeline", elements, fix)


def decode_on_jetson(path: str | Path, *, realtime: bool) -> StreamSource:
    with closing(VideoSource(path)) as described, Path(path).open("rb") as file:
        # By its descriptor, so that nothing in the file's name is read as pipeline syntax.
        pipeline = f"filesrc location=/dev/fd/{file.fileno()} ! parsebin ! nvv4l2decoder ! {FROM_JETSON_MEMORY}"
        fix = "--hardware-decode needs a Jetson, and a codec that it decodes, such as H.264 or HEVC."
        source = GStreamerSource(str(path), pipeline.split(), fix, realtime=realtime, files=[file.fileno()])
    source.size, source.fps, source.frame_count = described.size, described.fps, described.frame_count
    source.quarter_turns = described.quarter_turns
    return source


class GStreamerSource(StreamSource):
    def __init__(
        self, name: str, elements: Sequence[str], fix: str, *, realtime: bool = False, files: Sequence[int] = ()
    ) -> None:
        """`fix` is what to advise if no picture comes. `files` are descriptors that the pipeline reads."""
        self._process = _Pipeline(elements, files)
        try:
            container = open_container(
                self._process, format="matroska", options={"probesize": "32"}, buffer_size=1 << 20
            )
            super().__init__(name, container, EdgecountError(), realtime=realtime)
        except (av.FFmpegError, EdgecountError):
            self._process.stop()
            raise EdgecountError(f"{name} gives no picture: {self._process.failure or 'it ended'}. {fix}") from None
        self._is_camera = self._process.is_live()
        self._is_endless = self._is_camera and not any("num-buffers" in element for element in elements)
        self.live |= self._is_camera
        if self._is_camera:
            self._process.give_up_after(live.STALL_S)

    def is_camera(self) -> bool:
        return self._is_camera

    def frames(self, longest_side: int, *, full: bool) -> Iterator[Frame]:
        number = 0
        for frame in super().frames(longest_side, full=full):
            number = frame.number
            yield frame
        self._process.stop()
        if self._is_camera and (self._process.failure or self._is_endless):
            self.problems.append(f"{self.name} stopped: {self._process.failure or 'it ended'}.")
        elif self._process.failure or number < 0.98 * (self.frame_count or 0):
            cause = self._process.failure or "it is cut off"
            self.problems.append(f"{self.name} stopped after {number} frames: {cause}. The count covers those.")

    def close(self) -> None:
        self._process.stop()
        super().close()


class _Pipeline:
    """The process, as a file of Matroska for PyAV to read."""

    def __init__(self, elements: Sequence[str], files: Sequence[int]) -> None:
        if not shutil.which(LAUNCHER):
            raise EdgecountError(f"{LAUNCHER} was not found. Run: {INSTALL}")
        self.failure, self._ended = "", False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, theirs = socket.socketpair()  # not standard output, where Argus prints
        self.give_up_after(START_S)
        with theirs:
            self._process = subprocess.Popen(
                [LAUNCHER, "--no-position", *elements, *TO_SOCKET.format(theirs.fileno()).split()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env={**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "C"},
                pass_fds=[theirs.fileno(), *files],
                start_new_session=True,  # Ctrl-C is for the run, which then stops this in good order
            )

    def read(self, size: int) -> bytes:
        try:
            received = b"" if self._ended else self._socket.recv(size)
        except TimeoutError:
            self.failure, received = f"nothing came for {self._socket.gettimeout():g} s", b""
        self._ended = not received
        return received

    def give_up_after(self, stall_s: float) -> None:
        self._socket.settimeout(stall_s)

    def is_live(self) -> bool:
        return "Pipeline is live" in self._messages()

    def stop(self) -> None:
        """Also finds out `failure`, if the pipeline ended by itself."""
        if self._log.closed:
            return
        ended_itself = self._ended and not self.failure
        if not ended_itself:
            self._process.send_signal(signal.SIGINT)  # Argus must be closed properly, or the next start finds it busy
        self._socket.close()
        try:
            self._process.wait(STOP_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if ended_itself:
            error = re.search(
                r"(?:erroneous pipeline|ERROR: from element \S+|Error generated[^\n]*execute:\d+):? (.*)",
                self._messages(),
            )
            crash = f"it ended with status {self._process.returncode}" if self._process.returncode else ""
            self.failure = re.sub(r"//\S*@", "//", error[1]).rstrip(".") if error else crash
        self._log.close()

    def _messages(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")
