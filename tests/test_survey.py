"""Plot totals from GPS and outlines, on drives whose every object is known."""

import json
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from fields import Drive, row, write_plots, write_segments
from pyproj import Geod
from servers import needs

from edgecount import EdgecountError, Record, SurveyOptions, survey_plots
from edgecount.evaluation.field import degrees, outline
from edgecount.survey.positions import object_positions

PLOTS = {"A1": (0, 0, 5, 1), "A2": (6, 0, 5, 1), "B1": (0, 1, 5, 1), "B2": (6, 1, 5, 1)}
COUNTS = {"A1": 50, "A2": 60, "B1": 70, "B2": 80}
CROP = np.concatenate([row(v, u, u + 5, COUNTS[name]) for name, (u, v, _, _) in PLOTS.items()])
TWO_ROWS = {"wide": (0, 0.5, 5, 2)}


def table(*runs, plots=PLOTS, **options):
    file = write_plots("plots.geojson", plots) if isinstance(plots, dict) else plots
    return survey_plots(runs, SurveyOptions(plots=file, **options)).table()


def counts(*runs, **options):
    return {line["name"]: line["count"] for line in table(*runs, **options)}


def there_and_back(crop=CROP):
    return Drive(crop, -2, -0.5).to(13).lane(1.5).to(-2)


def test_each_plot_gets_its_count_length_and_density():
    lines = table(there_and_back().write("run", side="left"), plots=PLOTS | {"far": (0, 5, 5, 1)})
    assert [(line["count"], line["covered_m"], line["per_m"], line["status"]) for line in lines] == [
        *((count, 5, count / 5, "complete") for count in COUNTS.values()),
        (None, None, None, "not visited"),
    ]


def test_a_plot_with_no_crop_is_zero_and_not_empty():
    assert counts(there_and_back(CROP[50:]).write("run", side="left")) == COUNTS | {"A1": 0}


@pytest.mark.parametrize("looks", ["left", "right"])
def test_positions_are_moved_by_the_antenna_and_to_the_row(looks):
    drive = Drive(CROP, -3, -0.7 if looks == "left" else 0.7, looks=looks, reach_m=0.7).to(14)
    drive.lane(1.7 if looks == "left" else 0.3).to(-3)
    drive.write("run", drive.fixes(0.005, offset=(1.2, -0.3)), side=looks, antenna=(1.2, -0.3), row_distance=0.7)
    with Record("run") as record:
        found = np.array([place for _, place in sorted(object_positions(record).items())])
    true = degrees(*np.array(drive.passed)[:, 2:].T)
    assert len(found) == len(CROP) and Geod(ellps="WGS84").inv(*true.T, *found.T[::-1])[2].max() < 0.05
    assert counts("run") == COUNTS


@pytest.mark.parametrize("boxes", [True, False], ids=["seen in the picture", "by the track alone"])
def test_backing_up_and_stopping_keep_the_side_and_count_once(boxes):
    drive = Drive(CROP, -2, -0.5).to(3).wait(20).to(8).to(2).wait(3).to(13).lane(1.5).to(7).to(9).to(-2)
    lines = table(drive.write("run", side="left", boxes=boxes), plots=PLOTS | {"other side": (0, -1, 11, 1)})
    assert [line["count"] for line in lines] == [*COUNTS.values(), None]


def test_backing_all_the_way_out_is_not_turning_on_the_spot():
    Drive(CROP, -2, 0.5).to(13).to(-2).write("backed", side="left")
    Drive(CROP, -2, 0.5).to(13).lane(0.5).to(-2).write("turned", side="left")
    assert counts("backed") == COUNTS | {"A1": None, "A2": None}
    assert counts("turned") == COUNTS


def test_rows_add_up_and_repeats_and_the_two_sides_of_a_row_are_averaged():
    Drive(row(0, 0, 5, 40), -2, -0.5).to(7).write("first", side="left")
    Drive(row(0, 0, 5, 60), 7, 0.5, heading=-1).to(-2).write("other-side", side="left")
    Drive(row(1, 0, 5, 30), -2, 0.5).to(7).write("next-row", side="left")
    (line,) = table("first", "other-side", "next-row", plots=TWO_ROWS)
    assert (line["count"], line["rows_seen"], line["passes"], line["covered_m"]) == (80, 2, 3, 10)
    (line,) = table("first", "other-side", plots=TWO_ROWS)
    assert (line["count"], line["status"], line["remarks"]) == (50, "partial", "1 of 2 rows")


def test_a_second_lap_in_one_run_is_a_repeat():
    drive = there_and_back().lane(-0.5).to(13)
    assert [(line["count"], line["passes"]) for line in table(drive.write("run", side="left"))] == [
        (50, 2),
        (60, 2),
        (70, 1),
        (80, 1),
    ]


def test_left_and_right_cameras_feed_one_report():
    for looks in ("left", "right"):
        Drive(CROP, -2, 0.5, looks=looks).to(13).write(f"both/{looks}", side=looks)
        Drive(CROP, -2, 0.5, looks=looks).to(13).write(f"unsaid/{looks}")
    assert counts("both") == counts("both", side="left") == COUNTS
    with pytest.raises(EdgecountError, match="--side"):
        counts("unsaid", plots={"wide": (0, 0.5, 11, 2)})


def test_dates_stay_apart_by_the_fields_own_day():
    there_and_back().write("monday", side="left", day=2)
    there_and_back(CROP[::2]).write("monday-evening", side="left", day=2.4)  # past midnight at Greenwich
    Drive(CROP, -2, -0.5).to(13).write("friday", side="left", day=6)
    lines = table("monday", "monday-evening", "friday")
    assert [(line["date"], line["count"]) for line in lines if line["name"][1] == "2"] == [
        ("2026-10-05", 45),
        ("2026-10-05", 60),
        ("2026-10-09", 60),
        ("2026-10-09", None),
    ]


def test_halves_of_a_row_add_up_and_one_alone_is_partial():
    Drive(CROP, -2, -0.5).to(2.4).write("one", side="left")
    Drive(CROP, 2.4, -0.5).to(13).write("two", side="left")
    first = table("one")[0]
    assert (first["count"], first["status"], first["per_m"]) == (24, "partial", pytest.approx(10, abs=0.3))
    both = table("one", "two")[0]
    assert (both["count"], both["status"], both["passes"]) == (50, "complete", 1)


def test_a_lost_fix_leaves_a_marked_gap_that_a_repeat_fills():
    drive = there_and_back()
    fixes = drive.fixes()
    drive.write("lost", fixes[(fixes[:, 0] < 3.01) | (fixes[:, 0] > 5.99)], side="left")
    survey = survey_plots("lost", SurveyOptions(plots=write_plots("plots.geojson", PLOTS))).to_dict()
    first = survey["plots"][0]
    assert (first["count"], first["partial"], first["covered_m"]) == (20, True, pytest.approx(2, abs=0.1))
    assert "no fix" in first["remarks"] and survey["outside_plots"] == 30
    assert survey["stretches_with_problems"] == [
        {"run": "lost", "kind": "no_fix", "start_s": 3, "end_s": 6, "plots": ["A1"]}
    ]
    assert counts("lost", drive.write("whole", side="left")) == COUNTS


def test_a_stray_fix_and_a_map_that_starts_afresh_inside_a_plot_lose_nothing():
    drive = there_and_back()
    fixes = drive.fixes()
    fixes[20, 1] += 1e-4
    fixes[50, 1:3] = -33, 70
    with closing(sqlite3.connect(Path(drive.write("run", fixes, side="left"), "run.db"))) as database, database:
        database.execute("INSERT INTO events VALUES (24, 'new_stretch', '')")
    assert [(line["count"], line["covered_m"]) for line in table("run")] == [(count, 5) for count in COUNTS.values()]


def test_bad_pictures_are_flagged_and_give_way_to_a_good_pass():
    there_and_back().write("outage", marks=[("gap", 3, 5)], side="left")
    there_and_back(CROP[::2]).write("dark", marks=[("dark", 0, 60)], side="left")
    assert [table("outage")[0][key] for key in ("count", "status")] == [30, "partial"]
    assert [table("dark")[0][key] for key in ("count", "remarks")] == [25, "poor pictures"]
    assert counts("outage", "dark") == COUNTS | {"A1": 40}


def test_the_side_is_asked_for_only_where_it_decides():
    there_and_back().write("between")
    with pytest.raises(EdgecountError, match="--side left or --side right"):
        counts("between")
    assert counts("between", side="left") == COUNTS
    Drive(CROP, -2, -0.5).to(13).write("inside")
    assert counts("inside", plots={"block": (0, -0.5, 11, 6)}) == {"block": 110}


@pytest.mark.parametrize(("noise_m", "error_m"), [(0.02, 2.5), (1.5, None)], ids=["stated", "seen in the scatter"])
def test_a_fix_too_coarse_for_the_rows_is_refused(noise_m, error_m):
    drive = there_and_back()
    with pytest.raises(EdgecountError, match="too coarse to tell rows 1 m apart"):
        counts(drive.write("run", drive.fixes(noise_m, error_m), side="left"))


def test_a_drifting_fix_that_states_no_accuracy_is_refused():
    drive = Drive(CROP, -30, -0.5).to(40)
    fixes = drive.fixes(0.0, None)
    fixes[:, 1] += 0.8 * np.sin(fixes[:, 0] / 3) / 111_000
    with pytest.raises(EdgecountError, match="too coarse"):
        counts(drive.write("run", fixes, side="left"))


def test_a_coarse_spell_empties_only_its_plots_even_with_gps_error():
    drive = there_and_back()
    fixes = drive.fixes(error_m=0.8)
    fixes[(fixes[:, 0] > 7.5) & (fixes[:, 0] < 13.5), 3] = 2.5
    lines = table(drive.write("run", fixes, side="left"), gps_error=0.05)
    assert [(line["count"], line["status"]) for line in lines[:3]] == [
        (50, "complete"),
        (None, "unsure"),
        (70, "complete"),
    ]


def test_a_coarse_fix_counts_one_pass_of_a_large_block_but_not_two():
    crop, block = np.concatenate([row(0, 10, 50, 200), row(1, 10, 50, 200)]), {"block": (0, 0, 60, 40)}
    for name, v in (("one", -0.5), ("two", 0.5)):
        drive = Drive(crop, -5, v).to(65)
        drive.write(name, drive.fixes(0.1, 2.5), side="left")
    assert counts("one", plots=block) == {"block": 200}
    assert [table("one", "two", plots=block)[0][key] for key in ("count", "status")] == [None, "unsure"]


def test_driving_past_the_ends_of_plots_does_not_visit_them():
    across = {f"end {v}": (14.1, v, 6, 1) for v in range(8)}
    drive = Drive(CROP, -2, -0.5).to(13)
    drive.keys += [(15.5, 13.5, -0.4, 0, 15), (24, 13.7, 8, 0, 15)]
    assert set(counts(drive.write("run", side="left"), plots=PLOTS | across).values()) == {50, 60, None}
    drive = Drive(CROP, -2, 0.5, looks="right").to(13)
    drive.keys += [(15.5, 13.5, 0.6, 0, 15), (24, 13.7, 9, 0, 15)]
    assert set(counts(drive.write("right", side="right"), plots=PLOTS | across).values()) == {50, 60, None}


def test_a_wrong_start_is_mended_by_a_time_shift():
    drive = there_and_back()
    drive.write("run", drive.fixes() + np.array([1.5, 0, 0, 0]), side="left")
    assert counts("run") != COUNTS and counts("run", time_shift=1.5) == COUNTS


@pytest.mark.parametrize("seed", range(12))
def test_random_trials_are_counted_right_whatever_the_layout(seed):
    rng = np.random.default_rng(seed)
    spacing_m, length_m, rows_in_plot = rng.choice([0.76, 0.9, 1.0, 1.2]), rng.uniform(3, 9), rng.integers(1, 3)
    width_m = spacing_m * (rows_in_plot - rng.choice([0, 0.3]))
    plots, crop, wanted = {}, [], {}
    for index, (u, first) in enumerate((u, first) for u in (0, length_m + 0.8) for first in range(0, 4, rows_in_plot)):
        rows = [
            row(spacing_m * (first + at), u + 0.1, u + length_m - 0.1, rng.integers(90)) for at in range(rows_in_plot)
        ]
        plots[str(index)] = (u, spacing_m * (first + (rows_in_plot - 1) / 2), length_m, width_m)
        crop, wanted[str(index)] = crop + rows, sum(map(len, rows))
    looks, order = rng.choice(["left", "right"]), [*rng.permutation(4), *rng.integers(4, size=2)]
    lanes = [spacing_m * (at + (-1) ** (turn + (looks == "left")) / 2) for turn, at in enumerate(order)]
    drive = Drive(np.concatenate(crop), -2, lanes[0], looks=looks, reach_m=spacing_m / 2)
    for turn, lane in enumerate([*lanes[1:], 0]):
        drive.to(length_m).wait(rng.integers(4)).to(-2 if turn % 2 else 2 * length_m + 3).lane(lane)
    drive.write(
        "run", drive.fixes(0.015, rng.choice([0.02, 0]), per_s=rng.choice([1, 5, 10]), seed=seed), side=str(looks)
    )
    lines = table("run", plots=plots)
    assert {line["name"]: line["count"] for line in lines} == wanted
    assert {line["status"] for line in lines} == {"complete"}


@needs("ogr2ogr")
@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.shp", "EPSG:32614"), ("a.gpkg", "EPSG:2276"), ("a.geojson", "EPSG:3857"), ("b.gpkg", "EPSG:4269")],
)
def test_outlines_come_in_any_format_and_coordinate_system(name, crs):
    names = dict(zip(["007", "=B2", "é 棉", "1e3"], PLOTS.values(), strict=True))
    encoding = ["-lco", "ENCODING=UTF-8"] * name.endswith("shp")
    subprocess.run(["ogr2ogr", *encoding, "-t_srs", crs, name, write_plots("in.geojson", names, rep=2)], check=True)
    there_and_back().write("run", side="left")
    wanted = dict(zip(names, COUNTS.values(), strict=True))
    assert counts("run", plots=name) == wanted and table("run", plots=name)[0]["rep"] == 2
    if name.endswith("shp"):
        with zipfile.ZipFile("a.zip", "w") as archive:
            for part in ("shp", "shx", "dbf", "prj", "cpg"):
                archive.write(f"a.{part}", f"trial/a.{part}")
        Path("a.prj").unlink()
        with pytest.raises(EdgecountError, match="Give --crs"):
            counts("run", plots=name)
        assert counts("run", plots="a.zip") == counts("run", plots=name, crs=crs) == wanted
    if name == "a.gpkg":
        subprocess.run(["ogr2ogr", "-update", "-nln", "soil", name, "in.geojson"], check=True)
        with pytest.raises(EdgecountError, match="--layer one of: in, soil"):
            counts("run", plots=name)
        assert counts("run", plots=name, layer="IN") == wanted


def test_untidy_outlines():
    bow_tie = outline(*PLOTS["A2"])
    bow_tie["coordinates"][0][1:3] = bow_tie["coordinates"][0][2:0:-1]
    shapes = [("trial", outline(-1, 0.5, 13, 9)), (1, outline(*PLOTS["A1"])), (2, bow_tie), (1, outline(*PLOTS["B1"]))]
    shapes += [(2, outline(0, 3, 5, 1)), ("gate", {"type": "Point", "coordinates": [0, 0]}), ("none", None)]
    features = [{"properties": {"Plot_ID": name, "Count": "x"}, "geometry": shape} for name, shape in shapes]
    Path("plots.json").write_text(json.dumps({"features": features}))
    lines = table(there_and_back().write("run", side="left"), plots="plots.json")
    assert [(line["name"], line["count"]) for line in lines] == [("trial", 80), ("1", 120), ("2", 60), ("2 (2)", None)]
    assert lines[0]["plot_Count"] == "x"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", "{", "not readable GeoJSON"),
        ("a.geojson", "[1]", "not readable GeoJSON"),
        ("a.geojson", '{"features": []}', "no polygons"),
        ("a.gpkg", "<OGRVRTDataSource/>", "cannot be read"),
        ("a.shp", "", "cannot be read"),
        ("a.kml", "", "takes GeoJSON"),
        ("a.geojson", json.dumps(outline(0, 500, 5, 1)), "faced none of the plots"),
        ("a.geojson", json.dumps({"type": "Polygon", "coordinates": [[[9, 9], [9, 8], [8, 8], [9, 9]]]}), "faced none"),
        ("a.geojson", json.dumps({"properties": {"a": 1, "b": 2}, "geometry": outline(0, 0, 5, 1)}), "--name-field"),
    ],
)
def test_unusable_outlines_are_named(name, content, cause):
    Path(name).write_text(content)
    with pytest.raises(EdgecountError, match=cause):
        counts(there_and_back().write("run", side="left"), plots=name)


def test_runs_that_cannot_be_placed():
    with pytest.raises(EdgecountError, match=r"no GPS fix.*field book"):
        counts(write_segments("blind", [5]))
    with pytest.raises(EdgecountError, match="named twice"):
        counts(there_and_back().write("run", side="left"), "./run/run.db")
    with pytest.raises(EdgecountError, match="--row-distance"):
        counts(Drive(CROP, -2, 0, reach_m=1).to(13).write("astride", side="left"))
    assert counts("astride", row_distance=1) == COUNTS | {"A1": None, "A2": None}
    with pytest.raises(EdgecountError, match="faced none"):
        counts(Drive(CROP, 2, -0.5).wait(5).write("parked", side="left"))


def test_gps_measures_segments_that_have_no_outlines():
    Drive(CROP, 0, -0.5).to(4).to(2).wait(5).to(11).write("run", segments=[14.5], side="left")
    lines = survey_plots("run").table()
    assert [(line["count"], line["covered_m"]) for line in lines] == [
        (50, pytest.approx(5.5, abs=0.25)),
        (60, pytest.approx(5.5, abs=0.25)),
    ]
