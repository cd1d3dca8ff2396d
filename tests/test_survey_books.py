"""Field books, hand counts, calibration and yield."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from fields import write_segments
from openpyxl import Workbook
from scipy import stats
from survey_accuracy import KINDS, coverage

from edgecount import EdgecountError, SurveyOptions, survey_plots
from edgecount.survey import values
from edgecount.survey.calibration import Correction

NAMES, CAMERA = ["007", "=B2", "Nº 3", "12", "e"], [400, 500, 600, 700, 800]
BOOK = "Plot,Variety,Length\n007,Alpha,4.5\n=B2,Beta,5\nNº 3,Gamma,5\n12,Delta,5\ne,Alpha,5\n"


def file(content, name="book.csv"):
    if isinstance(content, str):
        Path(name).write_text(content, "utf-8")
        return name
    book = Workbook()
    book.active.append(["Notes on the trial"])
    sheet = book.create_sheet("Data")
    for line in content:
        sheet.append(line)
    for (cell,) in sheet.iter_rows(max_col=1):
        cell.number_format = "000" if cell.value == 7 else "General"
    book.save(name := name.replace("csv", "xlsx"))
    return name


def survey(book=BOOK, runs=("run",), hand=None, **options):
    if not Path("run").exists():
        write_segments("run", CAMERA)
    hand = hand and file(hand, "hand.csv")
    return survey_plots(runs, SurveyOptions(plots=book and file(book), hand_counts=hand, **options))


def column(found, key):
    return [line[key] for line in found.table()]


@pytest.mark.parametrize(
    "book",
    [
        BOOK,
        "\ufeff" + BOOK.replace(",", ";").replace(".", ",").replace("\n", ";\r\n") + ";;\n",
        "Trial 5\nName,West farm\n\n" + BOOK.replace("Plot,", "PLOT_ID ,").replace("12,", "\n12 ,") + "Total,,24.5\n",
        BOOK.replace(",", "\t").replace("Length\n", "Length\n\t\t(cm)\n").replace("4.5", "450").replace("\t5", "\t5 m"),
        [
            [],
            ["Plot", "Variety", "Length (m)"],
            [7, "Alpha", 4.5],
            ["=B2", "Beta", 5],
            ["Nº 3", "Gamma", "5"],
            [12.0, "Delta", 5],
            ["e", "Alpha", 5],
        ],
    ],
    ids=["plain", "european", "title and total", "units", "xlsx"],
)
def test_a_field_book_names_the_segments_however_it_was_saved(book):
    found = survey(book)
    assert (column(found, "name"), column(found, "count")) == (NAMES, CAMERA)
    assert column(found, "per_m")[:2] == [88.89, 100] and column(found, "Variety")[1] == "Beta"


def test_segments_and_a_row_length_give_counts_per_metre():
    assert column(survey(None, row_length=8), "per_m") == [count / 8 for count in CAMERA]


@pytest.mark.parametrize(
    ("book", "cause"),
    [
        (BOOK + "f,,\n", "lists 6 plots, from 007 to f, but the run has 5 segments"),
        ("Plot\na\nb\n", "lists 2 plots.*5 segments. The shortest"),
        (BOOK.replace("12", "007"), "line 5: 007 is listed again"),
        (BOOK.replace("12", ""), "line 5: the plot has no name"),
        (BOOK.replace("4.5", "about 4"), "line 2: 'about 4' is not a number"),
        (BOOK.replace(",", ";").replace("4.5", "4.500"), "thousands or decimals"),
        ("a\nb\nc\nd\ne\nf\n", "--name-field"),
        ("\n", "empty"),
        ("Plot\nskip\n", "skips every segment"),
    ],
)
def test_a_book_that_does_not_fit_is_refused(book, cause):
    with pytest.raises(EdgecountError, match=cause):
        survey(book)


def test_a_books_rows_add_up_its_repeats_are_averaged_and_turns_are_skipped():
    found = survey("Plot,Row\nA,1\nA,2\nturn\nB,1\nB,1\n")
    assert (column(found, "count"), column(found, "passes"), column(found, "Row")) == (
        [900, 750],
        [2, 2],
        ["1; 2", "1"],
    )


def test_runs_go_through_the_book_in_turn_or_repeat_it():
    for number in range(1, 11):
        write_segments(f"each/{number}", [number])
    in_shell_order = sorted(map(str, Path("each").iterdir()))
    assert column(survey("Plot\n" + "\n".join("abcdefghij"), in_shell_order), "count") == list(range(1, 11))
    with pytest.raises(EdgecountError, match="the runs have 10 segments"):
        survey(runs=["each"])
    write_segments("again", [count + 10 for count in CAMERA], marks=[("gap", 12, 15)])
    write_segments("later", [1, 2, 3, 4, 5], day=7, ending="unfinished")
    found = survey(runs=["run", "again", "later"])
    assert column(found, "count") == [405, 500, 605, 705, 805, 1, 2, 3, 4, 5]
    assert column(found, "status")[8:] == ["complete", "partial"] and column(found, "per_m")[-1] is None


def test_two_cameras_need_the_book_to_say_what_each_saw():
    runs = [write_segments("l", [10, 20], side="left"), write_segments("r", [30, 40], side="right")]
    with pytest.raises(EdgecountError, match="Side column"):
        survey("Plot\nA\nB\n", runs)
    assert column(survey("Plot,Row,Side\nA,1,L\nA,2,R\nB,1,left\nB,1,right\n", runs), "count") == [40, 30]


@pytest.mark.parametrize(
    "hand",
    [
        "plot,count\n007,810\n=B2,990\nNº 3,1200\n",
        "7,810\n'=b2,990\nno 3,1200\n",
        "Counted by hand\n\nPlot no.;Rep;Open bolls;Notes\n007;1;810;\n=B2;1;990 ;wet\n12;2;n/a\n"
        "Nº 3;2;1.200\nTotal;;3.000\n",
        'Bolls,Date,Plot\n810,3/10/26,Plot 7\n990,,=B2\n"1,200",,Nº 3\n,,e\n',
        "Plot,Row,Count\n007,1,400\n007,2,410\n=B2,1,990\nNº 3,1,1200\n",
        [["Plot", "Hand count"], [7, 810.0], ["=B2", "990"], ["Nº 3", 1200], ["Mean", "=AVERAGE(B2:B4)"]],
    ],
    ids=["plain", "no header", "european", "reordered", "by row", "xlsx"],
)
def test_hand_counts_give_one_correction_however_they_were_typed(hand):
    found = survey(hand=hand)
    (fit,) = found.to_dict()["calibration"]
    assert (fit["factor"], fit["total"], fit["plots"]) == (2, 6000, NAMES[:3])
    assert column(found, "corrected") == [2 * count for count in CAMERA]
    assert column(found, "hand_count") == [810, 990, 1200, None, None]


@pytest.mark.parametrize(
    ("hand", "cause"),
    [
        ("plot,count\n007,810\nB22,990\n", "line 3: there is no plot 'B22'"),
        ("plot,count\n007,810\n12,ca. 990\n", "line 3: 'ca. 990' is not a number"),
        ("plot,count\n007,810\n12,-3\n", "not a count"),
        ("plot,count\n007,810\n7,800\n", "counted again"),
        ("plot,open,closed\n007,810,4\n12,990,5\n", "--count-field"),
        ("plot,count\n007,810\n", "at least 2 plots"),
        ("plot,count\nx,810\n", "names none of the plots"),
    ],
)
def test_hand_counts_that_leave_a_doubt_are_refused(hand, cause):
    with pytest.raises(EdgecountError, match=cause):
        survey(hand=hand)


def test_hand_counts_of_part_of_a_row_and_a_slip_of_the_finger():
    assert survey(hand="Plot,Count,Length (ft)\n=B2,457.2,10\ne,731.52,10\n").calibrations[
        0
    ].correction.factor == pytest.approx(1.5)
    assert "hand count of e is far" in survey(hand="Plot,Count\n007,480\n12,800\ne,9500\n").notes[0]


def test_a_length_that_may_be_each_rows_or_all_that_was_counted_is_refused():
    book, hand = "Plot,Row,Length\nA,1,5\nA,2,5\nturn\nB,1,5\nB,2,5\n", "Plot,Length,Count\nA,5,900\nB,5,1500\n"
    with pytest.raises(EdgecountError, match="one of A's 2 rows"):
        survey(book, hand=hand)
    assert survey(book, hand=hand.replace("Length", "Length counted")).calibrations[0].correction.factor == 2


def test_each_day_has_its_own_correction():
    runs = ["run", write_segments("later", CAMERA, day=20)]
    with pytest.raises(EdgecountError, match="Add a Date column"):
        survey(runs=runs, hand="Plot,Count\n007,800\n12,1400\n")
    found = survey(runs=runs, hand="Date,Plot,Count\n4/10/2026,007,800\n,12,1400\n23/10/2026,007,600\n,12,1050\n")
    assert [(fit.date, fit.correction.factor) for fit in found.calibrations] == [("2026-10-03", 2), ("2026-10-23", 1.5)]


def test_yield():
    book = BOOK.replace("Length", "Length,Boll weight (g)").replace("Gamma,5", "Gamma,5,2")
    found = survey(book, hand="plot,count\n007,810\n=B2,990\n", boll_weight=4, row_spacing=0.8)
    # 200 bolls a metre, at 4 g, on 0.8 m2: 1 kg a square metre.
    assert column(found, "kg_ha")[1:3] == [10_000, 6000] and column(found, "lb_acre")[1] == 8921.8
    assert column(found, "kg_ha_low")[1] < 10_000 < column(found, "kg_ha_high")[1]
    assert "too low" in survey(boll_weight=4, row_spacing=0.8).notes[-1]
    with pytest.raises(EdgecountError, match="--row-length"):
        survey(None, boll_weight=4, row_spacing=0.8)
    with pytest.raises(EdgecountError, match="Check the unit"):
        SurveyOptions(row_spacing=38)


def test_the_fit_is_weighted_least_squares_through_the_origin():
    rng = np.random.default_rng(0)
    camera = rng.uniform(50, 400, 7)
    hand = 1.4 * camera + rng.normal(0, 20, 7)

    def solve(x, y):
        return np.linalg.lstsq((x / np.sqrt(x))[:, None], y / np.sqrt(x), rcond=None)[:2]

    (factor,), (squares,) = solve(camera, hand)
    fit, scale = Correction(camera, hand), np.sqrt(squares / 6 / camera.sum())
    assert fit.factor_interval == pytest.approx(stats.t.interval(0.9, 6, factor, scale))
    assert fit.left_out == pytest.approx(
        [solve(np.delete(camera, at), np.delete(hand, at))[0][0] * camera[at] for at in range(7)]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_90_percent_intervals_cover_about_90_percent(kind):
    plots, totals = coverage(kind, hand_counted=6, seeds=range(600))
    assert 0.86 < plots < 0.94 and 0.84 < totals < 0.95


@pytest.mark.parametrize("seed", range(3))
def test_numbers_read_back_from_any_locale(seed):
    rng = np.random.default_rng(seed)
    for value in (rng.normal(0, 1, 200) * 10.0 ** rng.integers(0, 8, 200)).tolist():
        digits = rng.integers(5)
        for thousands, mark in ((",", "."), (".", ","), ("\u00a0", ","), ("'", "."), ("", ","), ("", ".")):
            text = f"{value:,.{digits}f}".translate({ord(","): thousands, ord("."): mark})
            assert values.number(text, mark) == pytest.approx(round(value, digits)), text


@pytest.mark.parametrize(
    "text", ["2026-10-13 14:05", "20261013T1405", "13.10.2026 14:05", "2026/10/13 2:05 PM", "13 Oct 2026, 14:05"]
)
def test_times_in_any_spelling(text):
    assert values.moment(text, day_first=True) == datetime(2026, 10, 13, 14, 5)
    assert values.moment(f"{text} UTC+2", day_first=True).timestamp() == values.moment("2026-10-13T12:05Z").timestamp()
