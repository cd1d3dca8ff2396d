"""`edgecount run`."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from edgecount.cli.common import (
    Backend,
    Classes,
    Conf,
    Json,
    Layout,
    Model,
    Precision,
    RunFolder,
    choice,
    parse_size,
    say,
)
from edgecount.cli.report import print_summary
from edgecount.cli.settings import load_settings
from edgecount.cli.signals import Signals
from edgecount.cli.sources import Camera, Fps, HardwareDecode, Rule, Sources, Threads, Topic, choose_source
from edgecount.cli.survey import Antenna, GpsError, RowDistance, Side, parse_antenna, parse_length
from edgecount.errors import EdgecountError
from edgecount.options import DEFAULT_ADDRESS, RunOptions


def run(
    context: typer.Context,
    source: Sources = None,
    camera: Camera = None,
    model: Model = "cotton",
    backend: Backend = "auto",
    precision: Precision = "auto",
    input_size: Annotated[
        int | None, typer.Option(metavar="PX", help="The longest side to run at.  [default: the model's own]")
    ] = None,
    conf: Conf = None,
    classes: Classes = None,
    layout: Layout = None,
    rule: Rule = "map",
    rows: Annotated[str, choice("nearest|all", "Whether a row that shows behind is counted too.")] = "nearest",
    line: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="For --rule line.  [default: a centre line]")
    ] = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take boxes from a MOT-format file, not a model.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="For a camera, or --detections with no video.")
    ] = None,
    fps: Fps = None,
    topic: Topic = None,
    realtime: Annotated[bool, typer.Option(help="Play a file at its own pace, dropping frames when late.")] = False,
    hardware_decode: HardwareDecode = False,
    threads: Threads = None,
    exposure: Annotated[float | None, typer.Option(metavar="MS", help="Fix the camera's exposure time.")] = None,
    gain: Annotated[float | None, typer.Option(metavar="N", help="Fix the camera's gain, in its own units.")] = None,
    give_up: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="End once the camera is gone this long.  [default: never]")
    ] = None,
    resume: Annotated[bool, typer.Option(help="Carry on the run in --out, or else the last under runs/.")] = False,
    record: Annotated[bool, typer.Option(help="Keep the camera's stream in DIR/recording.")] = False,
    record_limit: Annotated[float, typer.Option(metavar="GB", help="Where that stops.")] = RunOptions.record_limit,
    segment_at: Annotated[
        list[str] | None, typer.Option(metavar="S,S", help="Start the next row or plot at these seconds.")
    ] = None,
    serve: Annotated[
        str | None, typer.Option(metavar="[HOST:PORT]", help=f"Serve the live page. Alone, on {DEFAULT_ADDRESS}.")
    ] = None,
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", envvar="EDGECOUNT_TOKEN", help="A lasting token for that page.")
    ] = None,
    jsonl: Annotated[
        str | None, typer.Option(metavar="FILE|-", help="Write totals and events as JSON Lines, as they come.")
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Send them to mqtt://[USER:PASSWORD@]HOST[:PORT][/TOPIC].")
    ] = None,
    budget_ms: Annotated[float, typer.Option(metavar="MS", help="The page's latency budget.")] = RunOptions.budget_ms,
    gps: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="A serial port, gpsd, or an NMEA, GPX or CSV log.")
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="When the recording began, in ISO 8601.")] = None,
    side: Side = None,
    antenna: Antenna = None,
    row_distance: RowDistance = None,
    gps_error: GpsError = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", is_eager=True, callback=load_settings, help="Any of these, in a TOML file."),
    ] = None,
    save_video: Annotated[bool, typer.Option(help="Also write DIR/annotated.mp4.")] = False,
    out: RunFolder = None,
    as_json: Json = False,
) -> None:
    """Count along a row, from a camera or a video. Ctrl-C stops and saves."""
    signals = Signals()
    from_file = [name for name in ("source", "camera") if _is_from_file(context, name)]
    if source and camera is not None and len(from_file) == 1:
        source, camera = (None, camera) if from_file == ["source"] else (source, None)
    chosen = choose_source(source, camera)
    parsed: dict[str, Any] = {
        "line": None if line is None else _numbers(line, "--line takes its two ends in pixels, as in 640,0,640,720", 4),
        "antenna": parse_antenna(antenna),
        "row_distance": parse_length(row_distance, "--row-distance"),
        "gps_error": parse_length(gps_error, "--gps-error"),
        "size": None if size is None else parse_size(size),
        "classes": classes or (),
        "segment_at": _numbers(" ".join(segment_at or ()), "--segment-at takes seconds, as in 12.5,30"),
    }
    options = RunOptions(**{field.name: context.params[field.name] for field in fields(RunOptions)} | parsed)
    from edgecount.cli.live import run_live

    as_json |= jsonl == "-"
    result = run_live(chosen, options, out, signals, as_json=as_json)
    print_summary(result.summary, as_json=as_json)
    say(f"Saved in {result.folder}")


def _is_from_file(context: typer.Context, name: str) -> bool:
    origin = context.get_parameter_source(name)
    return origin is not None and origin.name == "DEFAULT_MAP"


def _numbers(text: str, usage: str, count: int = 0) -> tuple[float, ...]:
    with suppress(ValueError):
        numbers = tuple(map(float, text.replace(",", " ").split()))
        if count in (0, len(numbers)):
            return numbers
    raise EdgecountError(f"{usage}, not {text}.")
