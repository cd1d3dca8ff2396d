"""`edgecount report` by plot, and the lengths that it and `batch` take."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from edgecount.cli.common import choice, say
from edgecount.errors import EdgecountError, extra
from edgecount.survey import values
from edgecount.survey.options import SurveyOptions
from edgecount.text import one_line

SHOWN = ("name", "date", "count", "covered_m", "per_m", "corrected", "kg_ha", "lb_acre", "status", "remarks")
MAX_LINES = 200

Side = Annotated[str | None, choice("left|right", "Where the camera looks, driving forward.")]
Antenna = Annotated[
    str | None, typer.Option(metavar="FORWARD,RIGHT", help="Metres from the GPS antenna to the camera.")
]
RowDistance = Annotated[str | None, typer.Option(metavar="M", help="From the camera to the row.")]
GpsError = Annotated[str | None, typer.Option(metavar="M", help="The receiver's accuracy at its best.")]


def parse_length(text: str | None, option: str) -> float | None:
    try:
        return None if text is None else values.length_m(text.strip(), None if "," in text else ".")
    except ValueError:
        raise EdgecountError(f"{option} takes metres, or a length such as 38in or 40ft, not {text}.") from None


def parse_antenna(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        forward_m, right_m = map(values.length_m, re.split(r"[,\s]+", text.strip()))
    except ValueError:
        raise EdgecountError(f"--antenna takes metres forward and to the right, as in 0.8,-0.2, not {text}.") from None
    return forward_m, right_m


def report_plots(folders: Sequence[Path], options: SurveyOptions, out: Path | None, *, as_json: bool) -> None:
    with extra("survey"):
        from edgecount.survey.exports import refuse_if_written, write_survey
        from edgecount.survey.surveying import survey_plots
    from edgecount.outputs.report import Record

    if out:
        refuse_if_written(out)
    survey = survey_plots(folders, options)
    folder, content = write_survey(survey, out), survey.to_dict()
    for note in survey.notes:
        say(one_line(note))
    if as_json:
        summaries = []
        for run in survey.runs:
            with Record(run.path) as record:
                summaries.append(asdict(record.summary()))
        content["runs"] = [summary | run for summary, run in zip(summaries, content["runs"], strict=True)]
        print(json.dumps(_joined(summaries) | content | {"folder": str(folder)}))
    else:
        print_table(content["plots"][:MAX_LINES], SHOWN)
        if len(content["plots"]) > MAX_LINES:
            print(f"... and {len(content['plots']) - MAX_LINES:,} more in {folder / 'plots.csv'}")
        for fit in content["calibration"]:
            print(
                f"Corrected total{' on ' + fit['date'] if fit['date'] else ''}: {fit['total']:,.0f} "
                f"({fit['level']:.0%} interval {fit['total_low']:,.0f} to {fit['total_high']:,.0f}). Factor "
                f"{fit['factor']:.2f} from {len(fit['plots'])} plots, "
                f"leave-one-out error {fit['leave_one_out_error']:.1%}"
            )
    say(f"Saved in {folder}. Open {folder / 'report.html'}")


def _joined(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One run's summary, or what adds up of several."""
    if len(summaries) == 1:
        return summaries[0]
    names = dict.fromkeys(name for summary in summaries for name in summary["by_class"])
    sums = {key: sum(summary[key] for summary in summaries) for key in ("count", "frames", "dropped", "left_out")}
    return sums | {"by_class": {name: sum(one["by_class"].get(name, 0) for one in summaries) for name in names}}


def print_table(rows: Sequence[dict[str, Any]], keys: Sequence[str]) -> None:
    """The columns that hold anything, with numbers to the right."""
    columns = []
    for key in keys:
        cells = [row.get(key) for row in rows]
        if any(cell is not None for cell in cells):
            digits = max((len(str(cell).partition(".")[2]) for cell in cells if isinstance(cell, float)), default=0)
            texts = [key] + [
                "" if cell is None else one_line(cell) if isinstance(cell, str) else f"{cell:.{digits}f}"
                for cell in cells
            ]
            pad = str.ljust if any(isinstance(cell, str) for cell in cells) else str.rjust
            width = max(map(len, texts))
            columns.append([pad(text, width) for text in texts])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())
