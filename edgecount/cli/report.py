"""`edgecount report`, and the summary that `run` and `demo` print too."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgecount.cli.common import Json, say

if TYPE_CHECKING:
    from edgecount.outputs.report import Summary


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    thumbnails: Annotated[
        bool, typer.Option("--thumbnails", help="Write sheets of every counted object to DIR/thumbnails.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a run's summary from its record, and rebuild any missing files."""
    from edgecount.outputs.report import Record

    with Record(folder) as record:
        if thumbnails:
            from edgecount.outputs.thumbnails import write_sheets

            say(f"Thumbnails are in {write_sheets(record)}")
        print_events(summary := record.summary())
        print_summary(summary, as_json=as_json)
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
