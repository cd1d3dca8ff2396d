"""`edgecount report`, and the summary that `run` and `demo` print too."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgecount.cli.common import Json, say
from edgecount.cli.survey import Antenna, GpsError, RowDistance, Side, parse_antenna, parse_length, report_plots
from edgecount.survey.options import SurveyOptions

if TYPE_CHECKING:
    from edgecount.outputs.report import Summary


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs' folders, or a batch's.")],
    plots: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Outlines (GeoJSON, Shapefile, GeoPackage), or a field book (CSV, xlsx)."),
    ] = None,
    name_field: Annotated[str | None, typer.Option(metavar="NAME", help="The field that names the plots.")] = None,
    layer: Annotated[str | None, typer.Option(metavar="NAME", help="Which of a GeoPackage's layers.")] = None,
    crs: Annotated[str | None, typer.Option(metavar="EPSG:N", help="The outlines' coordinate system.")] = None,
    side: Side = None,
    antenna: Antenna = None,
    row_distance: RowDistance = None,
    gps_error: GpsError = None,
    time_shift: Annotated[
        float, typer.Option(metavar="SECONDS", help="The recordings began this much later than they say.")
    ] = 0.0,
    row_length: Annotated[str | None, typer.Option(metavar="M", help="Of each segment, as in 12 or 40ft.")] = None,
    row_spacing: Annotated[str | None, typer.Option(metavar="M", help="Between rows, as in 0.97 or 38in.")] = None,
    hand_counts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Correct the counts by these, of a few plots (CSV, xlsx).")
    ] = None,
    count_field: Annotated[str | None, typer.Option(metavar="NAME", help="The column of the hand counts.")] = None,
    boll_weight: Annotated[float | None, typer.Option(metavar="GRAMS", help="Of one boll, for the yield.")] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the report goes.  [default: reports/001, ...]")
    ] = None,
    thumbnails: Annotated[
        bool, typer.Option("--thumbnails", help="Write sheets of every counted object to RUN/thumbnails.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Plot totals, maps and yield from runs. For one run alone, its summary, and any of its files that are missing."""
    options = SurveyOptions(
        plots=plots,
        name_field=name_field,
        layer=layer,
        crs=crs,
        side=side,
        antenna=parse_antenna(antenna),
        row_distance=parse_length(row_distance, "--row-distance"),
        gps_error=parse_length(gps_error, "--gps-error"),
        time_shift=time_shift,
        row_length=parse_length(row_length, "--row-length"),
        row_spacing=parse_length(row_spacing, "--row-spacing"),
        hand_counts=hand_counts,
        count_field=count_field,
        boll_weight=boll_weight,
        title=title,
    )
    from edgecount.outputs.report import Record
    from edgecount.survey.finding import find_runs

    folders = find_runs(runs)
    for folder in folders if thumbnails else ():
        from edgecount.outputs.thumbnails import write_sheets

        with Record(folder) as record:
            say(f"Thumbnails are in {write_sheets(record)}")
    if out or len(folders) > 1 or options != SurveyOptions():
        report_plots(folders, options, out, as_json=as_json)
        return
    with Record(folders[0]) as record:
        print_events(summary := record.summary())
        print_summary(summary, as_json=as_json)
        if record.rows("SELECT 1 FROM fixes").fetchone():
            say(
                "This run has GPS. Add --plots FILE for plot totals, or --out DIR for a map and the objects' positions."
            )
        try:
            record.write_files(replace=False)
        except OSError as error:
            say(f"The missing files were not rebuilt: {error.strerror}.")


def print_events(summary: "Summary") -> None:
    frames: dict[str, list[int]] = {}
    for event in summary.events:
        frames.setdefault(event["message"], []).append(event["frame"])
    for message, (first, *later) in frames.items():
        say(f"Frame {first}{f' and {len(later)} more' if later else ''}: {message}")


def print_summary(summary: "Summary", *, as_json: bool, true_count: int | None = None) -> None:
    spells_s: dict[str, float] = {}
    for mark in summary.marks:
        spells_s[mark["kind"]] = spells_s.get(mark["kind"], 0) + mark["end_s"] - mark["start_s"]
    if spells_s:
        listed = ", ".join(f"{kind.replace('_', ' ')} {length_s:.1f} s" for kind, length_s in spells_s.items())
        say(f"The count may be low: {listed}.")
    if summary.ending in ("unfinished", "failed"):
        say("This run did not finish. These are its results so far.")
    if as_json:
        print(summary.to_json() if true_count is None else summary.to_json(true_count=true_count))
        return
    classes = ", ".join(f"{name} {count}" for name, count in summary.by_class.items() if count)
    print(f"Count: {summary.count}" + (f" ({classes})" if classes else ""))
    if len(summary.segments) > 1:
        print("By segment: " + ", ".join(str(segment["count"]) for segment in summary.segments))
    if true_count is not None:
        print(f"True count: {true_count} (a synthetic row)")
    if summary.left_out:
        print(f"Left out: {summary.left_out} in the row behind")
    rate = summary.frames / summary.seconds if summary.seconds else 0
    print(f"Frames: {summary.frames} in {summary.seconds:.1f} s ({rate:.0f} a second), {summary.dropped} dropped")
    print("Latency: " + ", ".join(f"{name} {value:.1f} ms" for name, value in summary.latency_ms.items()))
