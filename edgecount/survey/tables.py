"""Tables that people keep, as CSV or xlsx: finding the header, the columns and the rows that hold data."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from edgecount.errors import EdgecountError
from edgecount.survey import values
from edgecount.text import folded, listed, one_line

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 200 << 20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 500
MAX_SHEET_CELLS = 5_000_000
HEADER_WITHIN = 40
"""Rows. Titles and export details stand above the header."""
_SUMMARY = re.compile(r"(grand |sub ?)?(totals?|sum|summe|mean|average|avg|gesamt)\b[^\d]*|`{3}.*")
_UNITS = {*values.METRES, "g", "kg", "s", "deg", "degrees", "°", "n", "#", "%", "count", "text", "unit", "units", "utc"}


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    """Empty texts, if the table has none."""
    units: list[str]
    """From a row below the header."""
    rows: list[Row]
    """Each as wide as the header."""
    mark: str | None
    """The decimal mark, if the file shows it."""

    def column(self, titles: Sequence[str]) -> int | None:
        """The column with the earliest of these titles."""
        keys = [title_key(title) for title in self.header]
        return next((keys.index(title) for title in titles if title in keys), None)

    def named(self, title: str, option: str) -> int:
        return find_title(self.header, title, self.path, option)

    def number(self, row: Row, column: int, mark: str | None = None) -> float | None:
        return self._read(row, column, lambda text: values.number(text, mark or self.mark))

    def length_m(self, row: Row, column: int) -> float | None:
        words = _words(f"{self.header[column]} {self.units[column]}")
        unit_m = next((values.METRES[word] for word in reversed(words) if word in values.METRES), 1.0)
        return self._read(row, column, lambda text: values.length_m(text, self.mark, unit_m))

    def moments(self, texts: Sequence[str]) -> list[datetime]:
        """`texts` has a date, with or without a time, for each row."""
        day_first, read = values.day_comes_first(texts), []
        for row, text in zip(self.rows, texts, strict=True):
            if day_first is None and values.day_comes_first([text]) is None:
                raise self.error(row, f"{text} could be day first or month first. Write dates as in 2026-10-03")
            try:
                read.append(values.moment(text, day_first=bool(day_first)))
            except ValueError:
                raise self.error(row, f"'{text}' is not a date. Write it as in 2026-10-03T14:05:00Z") from None
        return read

    def error(self, row: Row, problem: str) -> EdgecountError:
        return EdgecountError(f"{self.path}, line {row.line}: {one_line(problem)}.")

    def _read(self, row: Row, column: int, read: Callable[[str], float]) -> float | None:
        text = row.cells[column]
        try:
            return None if text.lower() in values.MISSING else read(text)
        except ValueError as error:
            raise self.error(row, f"'{text[:40]}' {error}") from None


def title_key(title: str) -> str:
    """`Plot_ID`, `plot id` and `PlotID` are one title, and a unit is no part of it."""
    words = _words(re.sub(r"[(\[].*?[)\]]", "", title[:200]))
    while len(words) > 1 and words[-1] in _UNITS - {"count", "unit"}:
        words.pop()
    return "".join(words)


def find_title(titles: Sequence[str], wanted: str, path: Path, option: str, what: str = "column") -> int:
    for same in (str, folded, title_key):
        if same(wanted) in (keys := list(map(same, titles))):
            return keys.index(same(wanted))
    raise EdgecountError(f"{path} has no {what} {wanted}. Give {option} one of: {listed(titles, 20)}.")


def read_table(path: Path, titles: Collection[str], is_data: Callable[[str], bool] = lambda cell: False) -> Table:
    """The header is the row with most of these `titles`. With none of them, it stands above the first `is_data`."""
    if path.stat().st_size > MAX_BYTES:
        raise EdgecountError(f"{path} is over {MAX_BYTES >> 20} MB. Split it, or remove what is not needed.")
    if path.suffix.lower() in (".xls", ".ods"):
        raise EdgecountError(f"{path} is in a format that edgecount does not read. Save it as xlsx or CSV.")
    mark: str | None = None
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows = _best_sheet(path, titles)
    else:
        rows, mark = _read_text(path, titles)
    if not rows:
        raise EdgecountError(f"{path} is empty. Check that it was saved whole.")
    width = max(len(row.cells) for row in rows)
    if width > MAX_COLUMNS or width * len(rows) > MAX_BYTES // 4:
        raise EdgecountError(f"{path} has too many columns ({width}). Remove those that are not needed.")
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    at = _header_at(rows, titles, is_data)
    header, rows = rows[at].cells if at >= 0 else [""] * width, rows[at + 1 :]
    units = rows.pop(0).cells if rows and at >= 0 and _is_units(rows[0].cells, is_data) else [""] * width
    while rows and any(is_summary(cell) and not is_data(cell) for cell in rows[-1].cells) and _sparse(rows):
        rows.pop()
    rows = [row for row in rows if row.cells != header]  # files that were joined repeat it
    marks = {values.decimal_mark(cell) for row in rows[:1000] for cell in row.cells} - {None}
    return Table(path, header, units, rows, marks.pop() if len(marks) == 1 else mark)


def is_summary(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(folded(cell)))


def _sparse(rows: Sequence[Row]) -> bool:
    """A totals row starts with its word, or has blanks. A plot with the note "average" is neither."""
    cells = [cell for cell in rows[-1].cells if cell]
    return is_summary(cells[0]) or len(cells) < min(_filled(row) for row in rows[:-1][:5] or rows)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(text))


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _hits(row: Row, titles: Collection[str]) -> int:
    return sum(title_key(cell) in titles for cell in row.cells[:MAX_COLUMNS])


def _score(rows: Sequence[Row], titles: Collection[str]) -> int:
    return max((_hits(row, titles) for row in rows[:HEADER_WITHIN]), default=0)


def _header_at(rows: Sequence[Row], titles: Collection[str], is_data: Callable[[str], bool]) -> int:
    top = rows[:HEADER_WITHIN]
    wide = min(2, max(map(_filled, top)))
    first_data = next((at for at, row in enumerate(top) if _filled(row) >= wide and any(map(is_data, row.cells))), None)
    # A header has no number in it, which sets it apart from "Plot length, 5" above and "Total, 912" below.
    ranks = [(_hits(row, titles), _filled(row), at) for at, row in enumerate(top) if _hits(row, titles)]
    ranks = [rank for rank in ranks if not any(re.fullmatch(r"[\d.,]+", cell) for cell in top[rank[2]].cells)] or [
        rank for rank in ranks if first_data is None or rank[2] < first_data
    ]
    if ranks:
        return max(ranks, key=lambda rank: (*rank[:2], -rank[2]))[2]
    if first_data is not None:
        return first_data - 1
    return max(range(len(top)), key=lambda at: _filled(top[at]))


def _is_units(cells: Sequence[str], is_data: Callable[[str], bool]) -> bool:
    texts = [folded(cell) for cell in cells if cell.strip("-")]
    return not any(map(is_data, cells)) and (
        all(re.fullmatch(r"[(\[].*[)\]]|[ymd/.:-]{8,10}", text) for text in texts)
        or (len(cells) > 1 and all(text.strip("()[]") in _UNITS for text in texts))
    )


def _kept(path: Path, rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Row]:
    for line, raw in rows:
        if line > MAX_ROWS:
            raise EdgecountError(f"{path} has over {MAX_ROWS:,} rows. Split it, or remove what is not needed.")
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def _read_text(path: Path, titles: Collection[str]) -> tuple[list[Row], str | None]:
    text = path.read_text("utf-8-sig", "replace").replace("\0", "")

    def rows(separator: str, part: str) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(part), delimiter=separator, skipinitialspace=True)
        return _kept(path, ((reader.line_num, cells) for cells in reader))

    def fit(separator: str) -> tuple[int, int]:
        top = list(itertools.islice(rows(separator, text[:100_000]), HEADER_WITHIN))
        return _score(top, titles), sum(len(row.cells) > 1 for row in top)

    try:
        separator = max("\t;|,", key=fit)
        return list(rows(separator, text)), "." if separator == "," else None
    except csv.Error:
        raise EdgecountError(f"{path} is not a readable table. Save it as UTF-8 CSV, or as xlsx.") from None


def _best_sheet(path: Path, titles: Collection[str]) -> list[Row]:
    try:
        sheets = _read_sheets(path)
    except EdgecountError:
        raise
    except Exception:  # openpyxl passes on whatever zipfile and the XML parser raise
        raise EdgecountError(f"{path} is not a readable xlsx file. Save it again, with no password.") from None
    scores = {name: _score(rows, titles) for name, rows in sheets.items() if rows}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise EdgecountError(f"{path} has several sheets that fit: {listed(best)}. Save the one to use on its own.")
    return max((sheets[name] for name in best), key=len, default=[])


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    too_large = EdgecountError(f"{path} is too large a workbook. Save the table on its own, as CSV.")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise too_large
    sheets, cells = {}, 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions that it does not keep
        shown, typed = (load_workbook(path, read_only=True, data_only=only) for only in (True, False))
        with closing(shown), closing(typed):
            for sheet, formulas in zip(shown.worksheets, typed.worksheets, strict=True):
                sheet.reset_dimensions()  # some writers state them wrongly
                formulas.reset_dimensions()
                rows = []
                for line, pair in enumerate(zip(sheet.iter_rows(), formulas.iter_rows(), strict=True), 1):
                    if (cells := cells + 1 + len(pair[0])) > MAX_SHEET_CELLS:
                        raise too_large
                    rows.append((line, list(map(_cell_text, *pair))))
                if sheet.sheet_state == "visible":
                    sheets[sheet.title] = list(_kept(path, rows))
    return sheets


def _cell_text(cell: Any, typed: Any) -> str:
    """What the sheet shows. A formula that was never worked out, such as a plot called =B2, is its own text."""
    value = typed.value if cell.value is None and cell.data_type == "n" else cell.value
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if float(value).is_integer():
            return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
        return f"{value}0" if not values.decimal_mark(str(value)) and "e" not in str(value) else str(value)
    return "" if value is None else str(value)
