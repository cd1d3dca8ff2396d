"""A survey's files: tables, layers for a GIS, and the page."""

import csv
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from pyogrio.errors import DataLayerError, DataSourceError

from edgecount.errors import EdgecountError, refuse_if_file, refuse_to_overwrite
from edgecount.outputs.folder import make_next_folder
from edgecount.survey.ground import Ground
from edgecount.survey.page import render_page
from edgecount.survey.surveying import Survey
from edgecount.text import inert

DEFAULT_PARENT = Path("reports")
FILES = ("report.html", "report.json", "plots.csv", "plots.xlsx", "plots.geojson", "plots.gpkg", "positions.csv")
CHUNK = 100_000
WKB_POINT = np.dtype([("order", "u1"), ("kind", "<u4"), ("xy", "<f8", 2)])


def refuse_if_written(folder: Path) -> None:
    refuse_if_file(folder)
    refuse_to_overwrite(*(folder / name for name in FILES))


def write_survey(survey: Survey, out: str | Path | None = None) -> Path:
    """Into `out`, by default a new folder under reports/, which it returns. A failure leaves none of the files."""
    folder = make_next_folder(DEFAULT_PARENT) if out is None else Path(out)
    refuse_if_written(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".report-", dir=folder) as name:
        partial, content = Path(name), survey.to_dict()
        (partial / "report.json").write_text(json.dumps(content) + "\n", "utf-8")
        (partial / "report.html").write_text(render_page(survey), "utf-8", "replace")
        _write_tables(partial, content["plots"])
        if survey.ground:
            try:
                _write_layers(partial, survey, survey.ground, content["plots"])
            except (DataSourceError, DataLayerError) as error:
                raise EdgecountError(f"Cannot write {folder / 'plots.gpkg'}: {error}. Check the free space.") from None
        refuse_if_written(folder)
        for file in partial.iterdir():
            shutil.move(file, folder)
    return folder


def _write_tables(folder: Path, rows: Sequence[dict[str, Any]]) -> None:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    with (folder / "plots.csv").open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(inert, line) for line in lines)
    # A spreadsheet makes 7 of a CSV's 007. A workbook can say that it is text.
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Plots")
    sheet.freeze_panes = "B2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", value))
        text.data_type = "s"
        return text

    for line in lines:
        sheet.append(list(map(cell, line)))
    book.save(folder / "plots.xlsx")


def _write_layers(folder: Path, survey: Survey, ground: Ground, rows: Sequence[dict[str, Any]]) -> None:
    package, outlines = folder / "plots.gpkg", [result.plot.outline for result in survey.plots]
    if outlines[0] is not None:
        parts = [[shapely.geometry.polygon.orient(part) for part in shapely.get_parts(shape)] for shape in outlines]
        shapes = [own[0] if len(own) == 1 else shapely.MultiPolygon(own) for own in parts]
        features = [
            {"type": "Feature", "properties": row, "geometry": shape.__geo_interface__}
            for row, shape in zip(rows, shapes, strict=True)
        ]
        collection = {"type": "FeatureCollection", "name": "plots", "features": features}
        (folder / "plots.geojson").write_text(json.dumps(collection), "utf-8")
        columns = {key: _column([row[key] for row in rows]) for key in rows[0]}
        _write_layer(package, "plots", "MultiPolygon", shapely.to_wkb(list(map(shapely.MultiPolygon, parts))), columns)
    objects = _objects(survey, ground)
    _write_positions(folder / "positions.csv", objects)
    points = np.zeros(len(objects["id"]), WKB_POINT)
    points["order"], points["kind"] = 1, 1
    points["xy"] = np.column_stack([objects.pop("longitude"), objects.pop("latitude")])
    wkb = points.view(f"V{WKB_POINT.itemsize}").astype(object)  # a million shapely points would take 200 MB
    wkb[np.isnan(points["xy"]).any(1)] = None
    _write_layer(package, "objects", "Point", wkb, objects)
    if problems := survey.counted.problems:
        paths = [shapely.linestrings(ground.degrees(one.path_m)) if len(one.path_m) > 1 else None for one in problems]
        found = [(one.run.name, *one.stretch, ", ".join(one.plots)) for one in problems]
        columns = dict(
            zip(("run", "kind", "start_s", "end_s", "plots"), map(_column, zip(*found, strict=True)), strict=True)
        )
        _write_layer(package, "problems", "LineString", shapely.to_wkb(paths), columns)


def _column(values: Sequence[Any]) -> Any:
    """Numbers only if all are. An empty cell is NaN or None, which GDAL takes as null."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {bool}:
        return np.array(values, bool)
    if kinds and not any(issubclass(kind, str) for kind in kinds):
        return np.array(values, float)
    return np.array([None if value is None else str(value) for value in values], object)


def _write_layer(path: Path, layer: str, kind: str, wkb: Any, columns: dict[str, Any]) -> None:
    taken = {title.casefold() for title in columns}
    own = {
        option: next(name for count in itertools.count() if (name := usual + "_" * count) not in taken)
        for option, usual in (("FID", "fid"), ("GEOMETRY_NAME", "geom"))
    }
    pyogrio.raw.write(
        str(path.absolute()),
        wkb,
        list(columns.values()),
        [re.sub(r"[\x00-\x1f]", " ", title) or "column" for title in columns],
        layer=layer,
        driver="GPKG",
        geometry_type=kind,
        crs="EPSG:4326",
        dataset_options={"VERSION": "1.2"},  # older GDALs warn of newer versions
        layer_options=own,
    )


def _objects(survey: Survey, ground: Ground) -> dict[str, Any]:
    plot_names = np.array([*(plot.name for plot in survey.counted.plots), None], object)
    parts = []
    for placed in survey.counted.placed:
        run, unknown = placed.run, np.full((len(placed.plots), 2), np.nan)
        degrees = unknown if placed.points_m is None else ground.degrees(placed.points_m)
        parts.append(
            {
                "run": np.array([run.name], object).repeat(len(run.ids)),
                "id": run.ids,
                "class": np.array(run.description["names"], object)[run.classes],
                "plot": plot_names[placed.plots],
                "time_s": run.times_s.round(3),
                "latitude": degrees[:, 1].round(8),
                "longitude": degrees[:, 0].round(8),
                "error_m": unknown[:, 0] if placed.error_m is None else placed.error_m.round(3),
            }
        )
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _write_positions(path: Path, objects: dict[str, Any]) -> None:
    def cells(column: Any) -> list[Any]:
        if column.dtype != object:
            return list(np.where(np.isnan(column), None, column.astype(object)))
        safe = {value: inert(value) for value in set(column)}
        return [safe[value] for value in column]

    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(objects)
        for start in range(0, len(objects["id"]), CHUNK):
            table.writerows(zip(*(cells(column[start : start + CHUNK]) for column in objects.values()), strict=True))
