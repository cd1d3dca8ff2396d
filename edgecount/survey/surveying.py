"""From runs and plots to a survey: the steps in their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecount.errors import EdgecountError
from edgecount.survey.book import read_book, segments_as_plots
from edgecount.survey.calibration import LB_ACRE_PER_KG_HA, LEVEL, Calibration, add_yields, calibrate
from edgecount.survey.finding import find_runs
from edgecount.survey.ground import Ground
from edgecount.survey.hand_counts import read_hand_counts
from edgecount.survey.options import SurveyOptions
from edgecount.survey.plots import read_plots
from edgecount.survey.results import PARTIAL, Counted, PlotResult
from edgecount.survey.runs import Run, load_runs
from edgecount.survey.segments import count_segments
from edgecount.survey.tables import TABLE_SUFFIXES
from edgecount.survey.tally import count_plots
from edgecount.text import listed

STRAY_SHARE = 0.1
"""Borders and volunteers in the alleys are usual. More objects outside the plots than this may be a mistake."""


@dataclass(frozen=True)
class Survey:
    options: SurveyOptions
    runs: list[Run]
    ground: Ground | None
    counted: Counted
    calibrations: list[Calibration]
    notes: list[str]

    @property
    def plots(self) -> list[PlotResult]:
        """One for each plot on each day."""
        return self.counted.results

    def table(self) -> list[dict[str, Any]]:
        """A row for each of `plots`, with the same keys in each."""
        classes = sorted({name for result in self.plots for row in result.rows for name in row.by_class})
        yields = any(result.kg_ha for result in self.plots)
        rows = [
            _row(result, classes if len(classes) > 1 else [], bool(self.calibrations), yields) for result in self.plots
        ]
        taken, titles = {key.casefold() for key in rows[0]}, {}
        for title in self.counted.plots[0].columns:
            titles[title] = title
            while titles[title].casefold() in taken:  # a GeoPackage's names ignore case
                titles[title] = f"plot_{titles[title]}"
            taken.add(titles[title].casefold())
        for row, result in zip(rows, self.plots, strict=True):
            row.update((titles[title], value) for title, value in result.plot.columns.items())
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "plots": self.table(),
            "outside_plots": _outside(self.counted),
            "calibration": list(map(_calibration, self.calibrations)),
            "stretches_with_problems": [
                {"run": run.name, "kind": kind, "start_s": round(start_s, 2), "end_s": round(end_s, 2), "plots": plots}
                for run, (kind, start_s, end_s), plots, _ in self.counted.problems
            ],
            "runs": [{"name": run.name, "date": run.day, "side": run.side, "count": len(run.ids)} for run in self.runs],
            "notes": self.notes,
        }


def survey_plots(runs: str | Path | Sequence[str | Path], options: SurveyOptions = SurveyOptions()) -> Survey:  # noqa: B008
    """Count by plot. With no `options.plots`, each segment of each run is one."""
    loaded = load_runs(find_runs([runs] if isinstance(runs, str | Path) else runs), options)
    notes = _run_notes(loaded)
    ground = Ground(loaded) if any(len(run.fixes) for run in loaded) else None
    path = None if options.plots is None else Path(options.plots)
    if path is None or path.suffix.lower() in TABLE_SUFFIXES:
        book = read_book(path, loaded, options) if path else segments_as_plots(loaded, options.row_length)
        counted = count_segments(loaded, book, ground, options.row_spacing)
        if not any(row.length_m for result in counted.results for row in result.rows):
            notes.append("The rows' length is not known, so there is no density. --row-length gives it.")
    else:
        plots = read_plots(path, options, notes)
        if ground is None or not all(len(run.fixes) for run in loaded):
            raise EdgecountError(
                f"{listed((run.name for run in loaded if not len(run.fixes)), 3)} has no GPS fix, so it cannot be "
                f"placed in {path}. Run it with --gps, or give --plots a field book (CSV or xlsx)."
            )
        counted = count_plots(loaded, plots, ground, options.row_spacing, notes)
        if (outside := _outside(counted)) > STRAY_SHARE * (total := sum(len(run.ids) for run in loaded)):
            notes.append(
                f"{outside:,} of {total:,} objects are in no plot. If they are not border rows or in a gap of the GPS, "
                "check --side, --row-distance and --start."
            )
    if sideless := [one.run.name for one in counted.placed if one.points_m is not None and one.row_distance_m is None]:
        notes.append(f"With no --side for {listed(sideless, 3)}, the objects' positions are those of the camera.")
    calibrations = []
    if options.hand_counts is not None:
        hand_counts = read_hand_counts(Path(options.hand_counts), counted.results, options, notes)
        calibrations = calibrate(counted.results, hand_counts, notes)
    add_yields(counted.results, options, notes)
    return Survey(options, loaded, ground, counted, calibrations, notes)


def _outside(counted: Counted) -> int:
    return sum(placed.outside for placed in counted.placed)


def _run_notes(runs: Sequence[Run]) -> list[str]:
    notes = [f"{run.name}: {warning}" for run in runs for warning in run.warnings]
    if cut := [run.name for run in runs if run.cut_short]:
        notes.append(f"{listed(cut)} did not finish. Its results so far are used.")
    if len(runs) > 1 and (undated := [run.name for run in runs if not run.day]):
        notes.append(f"Runs that do not say when they were made are taken to be of one day: {listed(undated, 3)}.")
    if by_file := [run.name for run in runs if run.description.get("began_from") == "file"]:
        notes.append(
            f"The start of {listed(by_file, 3)} is by the camera's own clock. Each second that it is off moves the "
            "crop by a second's travel. If the gaps in the rows miss the alleys, give --time-shift."
        )
    return notes


def tidy(value: float | None, digits: int) -> float | int | None:
    """Rounded, and a whole number with no decimal point."""
    if value is None:
        return None
    value = round(float(value), digits)
    return int(value) if value.is_integer() else value


def _row(result: PlotResult, classes: Sequence[str], corrected: bool, yields: bool) -> dict[str, Any]:
    def with_interval(key: str, estimate: Sequence[float | None] | None, scale: float = 1.0) -> dict[str, Any]:
        ends = zip(("", "_low", "_high"), estimate or [None] * 3, strict=True)
        return {key + end: tidy(value and value * scale, 1) for end, value in ends if corrected or not end}

    row = {
        "name": result.name,
        "date": result.date,
        "count": tidy(result.count, 1),
        "covered_m": tidy(result.covered_m, 2),
        "per_m": tidy(result.per_m, 2),
        "rows_seen": len(result.rows) or None,
        "passes": sum(row.passes for row in result.rows) or None,
        "status": result.status,
        "partial": result.status == PARTIAL,
        "remarks": ", ".join(result.remarks) or None,
    }
    for name in classes:
        total = sum(found.by_class.get(name, 0) for found in result.rows)
        row[f"count_{name}"] = None if result.count is None else tidy(total, 1)
    if corrected:
        row |= {"hand_count": tidy(result.hand_count, 1), **with_interval("corrected", result.corrected)}
    if yields:
        row |= with_interval("kg_ha", result.kg_ha) | with_interval("lb_acre", result.kg_ha, LB_ACRE_PER_KG_HA)
    return row


def _calibration(calibration: Calibration) -> dict[str, Any]:
    correction = calibration.correction
    return {
        "date": calibration.date,
        "plots": calibration.plots,
        "level": LEVEL,
        "factor": round(correction.factor, 4),
        "factor_low": round(correction.factor_interval[0], 4),
        "factor_high": round(correction.factor_interval[1], 4),
        "leave_one_out_error": round(correction.left_out_error, 4),
        **{
            key: tidy(value, 1)
            for key, value in zip(("total", "total_low", "total_high"), calibration.total, strict=True)
        },
    }
