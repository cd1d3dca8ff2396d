"""`edgecount report` as a user meets it: the walk-through, the files, and the page in a browser."""

import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from fields import Drive, write_plots, write_segments
from openpyxl import load_workbook
from playwright.sync_api import sync_playwright
from servers import needs
from test_survey import CROP, PLOTS, there_and_back

from edgecount import SurveyOptions, survey_plots, write_survey

NAMES = ["007", "=B2", "<img src=x onerror=alert(1)>", "é 棉", "never"]


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_walk_through_counts_every_plot_within_5_percent(capsys):
    page = (Path(__file__).parents[1] / "docs/survey.md").read_text()
    script = re.search(r"## Walk-through.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    functions = f'python() {{ "{sys.executable}" "$@"; }}; edgecount() {{ python -m edgecount "$@"; }}\n'
    done = subprocess.run(["bash", "-ec", functions + script], capture_output=True, text=True)
    assert done.returncode == 0 and "leave-one-out" in done.stdout, done.stderr
    plots, truths = read_csv("trial/report/plots.csv"), read_csv("trial/truth.csv")
    assert [plot["name"] for plot in plots] == [truth["plot"] for truth in truths] and len(plots) == 12
    assert [float(plot["count"]) for plot in plots] == pytest.approx([int(one["visible"]) for one in truths], rel=0.05)
    assert {plot["status"] for plot in plots} == {"complete"} and all(float(plot["lb_acre"]) > 300 for plot in plots)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert f"101 {plots[0]['count']}" in capsys.readouterr().out and Path("reports/001/report.html").exists()


@pytest.fixture
def report():
    drive = there_and_back()
    fixes = drive.fixes()
    drive.write("run", fixes[(fixes[:, 0] < 9) | (fixes[:, 0] > 12)], marks=[("blurred", 3, 5)], side="left")
    with closing(sqlite3.connect("run/run.db")) as database, database:
        jpeg = cv2.imencode(".jpg", np.zeros((40, 40, 3), np.uint8))[1].tobytes()
        database.execute("INSERT INTO thumbnails SELECT object, ? FROM objects", (jpeg,))
    write_plots("plots.geojson", dict(zip(NAMES, [*PLOTS.values(), (0, 2, 5, 1)], strict=True)), fid="x", note="@sum")
    Path("hand.csv").write_text("plot,count\n007,60\né 棉,100\n", "utf-8")
    options = SurveyOptions(plots="plots.geojson", hand_counts="hand.csv", boll_weight=4, row_spacing=1, title="<b>&")
    return write_survey(survey_plots("run", options))


def test_names_stay_text_in_the_tables(report):
    plots = read_csv(report / "plots.csv")
    assert [plot["name"] for plot in plots] == ["007", "'=B2", *NAMES[2:]] and plots[0]["note"] == "'@sum"
    assert (plots[0]["count"], plots[-1]["count"]) == ("50", "")
    (names,) = load_workbook(report / "plots.xlsx").active.iter_cols(min_row=2, max_col=1)
    assert [(cell.value, cell.data_type) for cell in names] == [(name, "s") for name in NAMES]
    positions = read_csv(report / "positions.csv")
    assert len(positions) == len(CROP) and {one["plot"] for one in positions if not one["latitude"]} == {""}
    assert float(positions[0]["longitude"]) == pytest.approx(-101.8235, abs=1e-5)


@needs("ogr2ogr")
def test_gdal_opens_the_layers(report):
    def features(name, *choice):
        done = subprocess.run(["ogr2ogr", "-f", "GeoJSON", "/vsistdout/", report / name, *choice], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return [feature["properties"] for feature in json.loads(done.stdout)["features"]]

    for plots in (features("plots.geojson"), features("plots.gpkg", "plots")):
        assert [plot["name"] for plot in plots] == NAMES and [plot["count"] for plot in plots][2:] == [70, 80, None]
    inside = "SELECT p.name, count(*) n FROM plots p JOIN objects o ON ST_Contains(p.geom, o.geom) = 1 GROUP BY 1"
    assert {one["name"]: one["n"] for one in features("plots.gpkg", "-sql", inside)} == {
        plot["name"]: plot["count"] for plot in plots[:4]
    }
    assert [(one["kind"], one["plots"]) for one in features("plots.gpkg", "problems")] == [
        ("blurred", "007"),
        ("no_fix", "=B2"),
    ]


@needs("chromium")
def test_the_page_stands_alone_and_prints(report):
    shutil.move(report / "report.html", "alone.html")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as browser,
    ):
        page, asked, said = browser.new_page(viewport={"width": 390, "height": 800}), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: said.append(message.text))
        page.goto(link := Path("alone.html").absolute().as_uri())
        assert (asked, said, page.inner_text("h1")) == ([link], [], "<b>&")
        assert page.locator(".plots td:first-child").all_inner_texts() == NAMES
        assert "not visited" in page.inner_text(".plots tbody tr:last-child")
        assert page.locator(".map .plot").count() == 5 and page.locator(".strip").count() == 2
        assert page.locator("img").evaluate_all("all => all.map(one => one.naturalWidth)") == [40] * 24
        assert "Blurred" in page.inner_text(".problems") and "No GPS fix" in page.inner_text(".problems")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4, less the margins
        assert page.evaluate("document.documentElement.scrollWidth") == 688
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 3


def test_json_adds_the_plots_to_the_runs_summary_and_nothing_is_overwritten(cli):
    write_segments("run", [3, 4])
    Path("book.csv").write_text("plot,variety\n007,a\n=B2,b\n")
    summary = cli.json("report", "run")
    found = cli.json("report", "run", "--plots", "book.csv", "--row-length", "10 ft", "--out", "run")
    assert found.items() >= summary.items()
    assert [(one["name"], one["count"], one["covered_m"], one["variety"]) for one in found["plots"]] == [
        ("007", 3, 3.05, "a"),
        ("=B2", 4, 3.05, "b"),
    ]
    assert "never overwritten" in cli.error("report", "run", "--out", "run")
    assert "Check the unit" in cli.error("report", "run", "--row-spacing", "38")


def test_gps_with_no_plots_gives_a_map_and_positions(cli):
    Drive(CROP, -2, -0.5).to(13).write("runs/1", side="left")
    write_segments("runs/2", [0], day=None)
    assert cli.json("report", "runs")["count"] == 110
    assert len(read_csv("reports/001/positions.csv")) == 110
    assert Path("reports/001/report.html").read_text().count('r="1.5"') == 110


def test_without_the_extra_a_summary_works_and_plots_name_it(cli):
    Path("lacking").mkdir()
    for name in ("shapely", "pyproj", "pyogrio", "dateutil", "scipy", "jinja2", "openpyxl", "distributed"):
        Path(f"lacking/{name}.py").write_text(f"raise ModuleNotFoundError(name='{name}')")
    lacking = os.environ | {"PYTHONPATH": os.pathsep.join(["lacking", *sys.path])}
    assert cli.json("report", write_segments("run", [3]), env=lacking)["count"] == 3
    assert "[survey]" in cli("report", "run", "--row-length", 5, env=lacking).stderr
    assert "[cluster]" in cli("batch", __file__, "--out", "out", "--cluster", "unused", env=lacking).stderr
