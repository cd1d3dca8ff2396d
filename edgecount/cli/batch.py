"""`edgecount batch`."""

import json
import logging
import signal
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgecount.cli.common import Backend, Classes, Conf, Json, Layout, Model, Precision, choice, say
from edgecount.cli.survey import Antenna, GpsError, RowDistance, Side, parse_antenna, parse_length, print_table
from edgecount.options import RunOptions
from edgecount.text import one_line

if TYPE_CHECKING:
    from edgecount.batch.folders import Outcome


def batch(
    videos: Annotated[list[str], typer.Argument(metavar="VIDEOS...", help="Videos, ROS bags, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each video gets a run's folder in it.")],
    workers: Annotated[int | None, typer.Option(metavar="N", help="Videos at a time.  [default: one a core]")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Count on this Dask scheduler.")] = None,
    model: Model = "cotton",
    backend: Backend = "auto",
    precision: Precision = "auto",
    input_size: Annotated[int | None, typer.Option(metavar="PX", help="As for run.")] = None,
    conf: Conf = None,
    classes: Classes = None,
    layout: Layout = None,
    rule: Annotated[str, choice("map|line|ids", "As for run.")] = "map",
    rows: Annotated[str, choice("nearest|all", "As for run.")] = "nearest",
    fps: Annotated[float | None, typer.Option(metavar="N", help="For folders of frames and raw streams.")] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the bags' cameras.")] = None,
    gps: Annotated[Path | None, typer.Option(metavar="FILE", help="One log that covers all the videos.")] = None,
    side: Side = None,
    antenna: Antenna = None,
    row_distance: RowDistance = None,
    gps_error: GpsError = None,
    as_json: Json = False,
) -> None:
    """Count many videos, on all cores or a Dask cluster. Run again, it skips those that are finished."""
    options = RunOptions(
        model=model,
        backend=backend,
        precision=precision,
        input_size=input_size,
        conf=conf,
        classes=classes or (),
        layout=layout,
        rule=rule,
        rows=rows,
        fps=fps,
        topic=topic,
        gps=gps,
        side=side,
        antenna=parse_antenna(antenna),
        row_distance=parse_length(row_distance, "--row-distance"),
        gps_error=parse_length(gps_error, "--gps-error"),
    )
    from edgecount.batch.batching import run_batch
    from edgecount.cli.progress import Bar

    if cluster:  # Dask logs a traceback for each lost connection, which the outcomes tell in a line
        logging.disable(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Bar("Starting") as bar:
            outcomes = run_batch(
                videos,
                out,
                options,
                workers=workers,
                cluster=cluster,
                on_progress=bar.show,
                on_outcome=lambda outcome: bar.say(_told(outcome)),
            )
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to carry on.")
        raise typer.Exit(130) from None
    table, total = list(map(asdict, outcomes)), sum(outcome.count or 0 for outcome in outcomes)
    failed = [outcome.video for outcome in outcomes if outcome.status == "failed"]
    if as_json:
        print(json.dumps({"count": total, "videos": table, "failed": failed}))
    else:
        print_table([*table, {"video": "Total", "count": total}], ("video", "run", "count", "frames", "status"))
    say(f"Saved in {out}" + (f". {len(failed)} of {len(outcomes)} failed." if failed else ""))
    raise typer.Exit(1 if failed else 0)


def _told(outcome: "Outcome") -> str:
    what = {"counted": f"counted {outcome.count}.", "skipped": "finished before, so skipped.", "failed": "failed."}
    return one_line(f"{outcome.video}: {what[outcome.status]} {outcome.problem or ''}")
