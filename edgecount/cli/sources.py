"""The options that say what to run on, which `run` and `bench` share."""

import re
from typing import Annotated

import typer

from edgecount.cli.common import choice
from edgecount.errors import EdgecountError
from edgecount.text import without_secrets

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SOURCE]...",
        help="A video or its parts, a folder of frames, a ROS bag, a recorded run, an RTSP URL or gst:PIPELINE.",
    ),
]
Camera = Annotated[
    str | None, typer.Option(metavar="N|csi:N", help="A USB camera's number or device, or a Jetson's CSI camera.")
]
Rule = Annotated[str, choice("map|line|ids", "map for a moving camera, line for a fixed one.")]
Fps = Annotated[
    float | None,
    typer.Option(metavar="N", help="For a camera, a folder of frames, a raw stream, or --detections with no video."),
]
Topic = Annotated[str | None, typer.Option(metavar="NAME", help="Which of a ROS bag's cameras.")]
HardwareDecode = Annotated[bool, typer.Option(help="Decode the video on a Jetson's decoder, not the CPU.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="Run the model on at most this many cores.")]


def choose_source(source: list[str] | None, camera: str | None) -> list[str] | int | str | None:
    if camera is None:
        return source or None
    if source:
        raise EdgecountError("Give a video or --camera, not both.")
    if re.match(r"/dev/(video\d|v4l/)|rtsps?://", camera):
        return camera
    parts = re.fullmatch(r"(csi:?)?(\d{1,3})", camera.strip().lower())
    if not parts:
        raise EdgecountError(
            f"--camera takes a number, a device, or csi:0 for a Jetson's CSI camera, not {without_secrets(camera)}."
        )
    return f"csi:{parts[2]}" if parts[1] else int(parts[2])
