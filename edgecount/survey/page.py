"""The report as one page, which needs no other file and no network."""

import base64
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from edgecount import __version__
from edgecount.outputs.report import Record
from edgecount.survey import charts
from edgecount.survey.calibration import LB_ACRE_PER_KG_HA
from edgecount.survey.results import COMPLETE, PARTIAL
from edgecount.survey.surveying import Survey

PROBLEMS = {
    "dark": "Dark picture",
    "overexposed": "Overexposed picture",
    "covered": "Lens covered",
    "obscured": "Lens partly covered",
    "blurred": "Blurred picture",
    "frozen": "Frozen picture",
    "too_fast": "Travel too fast",
    "gap": "No pictures",
    "no_fix": "No GPS fix",
    "coarse_fix": "GPS fix too coarse",
}
MAX_SAMPLES, MAX_PROBLEMS, MAX_OWN_COLUMNS = 24, 200, 3
"""The files beside the page have all the stretches and columns."""


def render_page(survey: Survey) -> str:
    pages = Environment(
        loader=PackageLoader("edgecount.survey", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "clock": _clock}
    problems = survey.counted.problems
    longest = sorted(range(len(problems)), key=lambda at: problems[at].stretch.start_s - problems[at].stretch.end_s)
    plots = survey.counted.plots
    return pages.get_template("page.html").render(
        survey=survey,
        title=survey.options.title or "Crop count report",
        days=[_day(survey, day) for day in dict.fromkeys(result.date for result in survey.plots)],
        own_columns=[title for title in plots[0].columns if any(plot.columns[title] for plot in plots)][
            :MAX_OWN_COLUMNS
        ],
        samples=_samples(survey),
        problems=[problems[at] for at in sorted(longest[:MAX_PROBLEMS])],
        problem_names=PROBLEMS,
        lb_acre=LB_ACRE_PER_KG_HA,
        ramp=[charts.colour(share) for share in np.linspace(0, 1, len(charts.RAMP))],
        width=charts.WIDTH,
        version=__version__,
    )


def _number(value: float | None, digits: int = 0) -> str:
    return "" if value is None else f"{value:,.{digits}f}"


def _clock(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s, 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}"


def _day(survey: Survey, day: str | None) -> dict[str, Any]:
    results = [result for result in survey.plots if result.date == day]
    measured = [(result, result.covered_m) for result in results if result.covered_m]
    covered_m = sum(length_m for _, length_m in measured)
    yields = [(result.kg_ha[0], length_m) for result, length_m in measured if result.kg_ha]
    calibration = next((found for found in survey.calibrations if found.date == day), None)
    statuses = Counter(result.status for result in results)
    return {
        "date": day,
        "results": results,
        "count": sum(result.count or 0 for result in results),
        "complete": statuses[COMPLETE],
        "counted": statuses[COMPLETE] + statuses[PARTIAL],
        "others": [(status, count) for status, count in sorted(statuses.items()) if status != COMPLETE],
        "covered_m": covered_m,
        "per_m": sum((result.per_m or 0) * length_m for result, length_m in measured) / covered_m if measured else None,
        "kg_ha": np.average(np.array(yields)[:, 0], weights=np.array(yields)[:, 1]) if yields else None,
        "calibration": calibration,
        "calibration_chart": calibration and charts.calibration_chart(calibration),
        "map": charts.field_map(survey, day),
        "rows": charts.row_charts(survey, day),
    }


def _samples(survey: Survey) -> list[tuple[str, str]]:
    """Objects evenly spaced through the plots, not the best-looking ones: each one's plot, and its JPEG in base 64."""
    placed = survey.counted.placed
    inside = [np.flatnonzero(one.plots >= 0) for one in placed]
    ends = np.cumsum([len(found) for found in inside])
    wanted = defaultdict(list)
    for at in np.unique((np.arange(MAX_SAMPLES) + 0.5) * ends[-1] // MAX_SAMPLES).astype(int) if ends[-1] else ():
        run = int(np.searchsorted(ends, at, "right"))
        wanted[run].append(inside[run][at - ends[run]])
    samples = []
    for run, objects in wanted.items():
        with Record(placed[run].run.path) as record:
            for at in objects:
                if jpeg := record.thumbnail(int(placed[run].run.ids[at])):
                    samples.append((survey.counted.plots[placed[run].plots[at]].name, base64.b64encode(jpeg).decode()))
    return samples
