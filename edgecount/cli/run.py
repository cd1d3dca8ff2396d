"""`edgecount run`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Backend, Conf, Json, Model, RunFolder, SaveVideo, say
from edgecount.cli.report import print_summary
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions


def run(
    source: Annotated[str | None, typer.Argument(metavar="[VIDEO]", help="A video file.")] = None,
    camera: Annotated[int | None, typer.Option(metavar="N", min=0, max=999, help="Count from this camera.")] = None,
    model: Model = "cotton",
    backend: Backend = "auto",
    conf: Conf = None,
    rule: Annotated[
        str, typer.Option(metavar="map|line|ids", help="map for a moving camera, line for a fixed one.")
    ] = "map",
    rows: Annotated[
        str, typer.Option(metavar="nearest|all", help="Whether a row that shows behind is counted too.")
    ] = "nearest",
    line: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="For --rule line.  [default: a centre line]")
    ] = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take boxes from a MOT-format file, not a model.")
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="For --detections with no video.")] = None,
    fps: Annotated[float | None, typer.Option(metavar="N", help="For --detections with no video.")] = None,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Play a file at its own pace, dropping frames when late.")
    ] = False,
    save_video: SaveVideo = False,
    out: RunFolder = None,
    as_json: Json = False,
) -> None:
    """Count along a row, from a camera or a video. Ctrl-C stops and saves."""
    if source is not None and camera is not None:
        raise EdgecountError("Give a video or --camera, not both.")
    options = RunOptions(
        model=model,
        backend=backend.lower(),
        conf=conf,
        rule=rule.lower(),
        rows=rows.lower(),
        line=None if line is None else _line(line),
        detections=detections,
        size=None if size is None else _size(size),
        fps=fps,
        realtime=realtime,
        save_video=save_video,
    )
    from edgecount.cli.live import run_live

    result = run_live(source if camera is None else camera, options, out)
    print_summary(result.summary, as_json=as_json)
    say(f"Saved in {result.folder}")


def _size(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7*,]\s*(\d{1,9})\s*", text)
    if not parts:
        raise EdgecountError(f"--size takes width x height, as in 1280x720, not {text}.")
    return int(parts[1]), int(parts[2])


def _line(text: str) -> tuple[float, float, float, float]:
    try:
        x1, y1, x2, y2 = map(float, text.replace(",", " ").split())
    except ValueError:
        raise EdgecountError(f"--line takes its two ends in pixels, as in 640,0,640,720, not {text}.") from None
    return x1, y1, x2, y2
