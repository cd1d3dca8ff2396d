"""Plot outlines from GeoJSON, a Shapefile or a GeoPackage, in any coordinate system."""

import json
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError

from edgecount.errors import EdgecountError
from edgecount.survey.options import SurveyOptions
from edgecount.survey.tables import find_title, title_key
from edgecount.text import encodable, listed, one_line

MAX_PLOTS = 100_000
MAX_BYTES = 200 << 20
NAME_TITLES: tuple[str, ...] = (
    "plot",
    "plotname",
    "plotid",
    "plotno",
    "plotnumber",
    "plotnum",
    "plotnr",
    "plotcode",
    "plots",
)
NAME_TITLES += ("observationunitname", "parcel", "parcela", "parcelle", "parzelle", "name", "label", "id")
MAGIC = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3"}
"""GDAL goes by a file's content, and some of its formats name addresses to fetch. So only these reach it."""
TOUCHING_DEG = 1e-5
"""About a metre. Outlines this close that share a name are the rows of one plot."""


@dataclass(frozen=True)
class Plot:
    name: str
    columns: dict[str, Any]
    """Whatever else its file says of it."""
    outline: Any = None
    """A shapely polygon or multipolygon, in WGS 84 longitude and latitude."""


def read_plots(path: Path, options: SurveyOptions, notes: list[str]) -> list[Plot]:
    if path.stat().st_size > MAX_BYTES and path.suffix.lower() != ".gpkg":
        raise EdgecountError(f"{path} is over {MAX_BYTES >> 20} MB. Give a file with the plots' outlines alone.")
    if path.suffix.lower() in (".geojson", ".json"):
        shapes, rows, crs = _read_geojson(path)
    elif path.suffix.lower() in (*MAGIC, ".zip"):
        shapes, rows, crs = _read_layer(path, options.layer)
    else:
        raise EdgecountError(
            f"--plots takes GeoJSON, a Shapefile, a GeoPackage, or a CSV or xlsx field book, not {path}."
        )
    areas = np.flatnonzero((shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes))
    if not len(areas):
        raise EdgecountError(f"{path} holds no polygons. Give each plot's outline, not a point or a line.")
    if len(areas) < len(shapes):
        notes.append(f"{len(shapes) - len(areas)} features of {path.name} are not polygons, and were left out.")
    rows = [rows[index] for index in areas]
    field = _name_field(path, rows, options.name_field)
    names = [_text(row.get(field)) if field else str(number) for number, row in enumerate(rows, 1)]
    titles = [title for title in dict.fromkeys(title for row in rows for title in row) if title != field]
    outlines = [_mended(shape) for shape in _in_degrees(path, shapes[areas], options.crs or crs)]
    plots = [
        Plot(name or "unnamed", {title: row.get(title) for title in titles}, outline)
        for name, row, outline in zip(names, rows, outlines, strict=True)
    ]
    if all(outline.is_empty for outline in outlines):
        raise EdgecountError(f"The polygons of {path} have no area. Export them again with more decimals.")
    return _told_apart(plots, notes)


def _check_count(path: Path, count: int) -> None:
    if count > MAX_PLOTS:
        raise EdgecountError(f"{path} holds over {MAX_PLOTS:,} features. Give a file with one site's plots alone.")


def _read_geojson(path: Path) -> tuple[Any, list[dict[str, Any]], str | None]:
    """Not through GDAL, which would make a date of the name 2026-10-03, and fetch a linked coordinate system."""
    try:
        content = json.loads(path.read_text("utf-8-sig", "replace"), parse_constant=lambda _: None)
        features = content.get("features", [content])
        _check_count(path, len(features))
        shapes, rows = np.empty(len(features), object), []
        for index, feature in enumerate(features):
            geometry = feature.get("geometry") if "geometry" in feature else feature
            shapes[index] = geometry and shapely.geometry.shape(geometry)
            own_id = {"id": feature["id"]} if "id" in feature else {}
            rows.append(own_id | dict(feature.get("properties") or {}))
        crs = content["crs"]["properties"].get("name") if content.get("crs") else "EPSG:4326"
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError, ShapelyError):
        raise EdgecountError(f"{path} is not readable GeoJSON. Export it again from your GIS.") from None
    return shapes, [{encodable(title): _plain(value) for title, value in row.items()} for row in rows], crs


def _read_layer(path: Path, layer: str | None) -> tuple[Any, list[dict[str, Any]], str | None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about ring order and measured coordinates, which do no harm here
            source = _gdal_source(path)
            layers = [
                name for name, kind in pyogrio.list_layers(source) if kind and ("Polygon" in kind or kind == "Unknown")
            ]
            if layer:
                layers = [layers[find_title(layers, layer, path, "--layer", "layer of polygons")]]
            if len(layers) > 1:
                raise EdgecountError(f"{path} has several layers. Give --layer one of: {listed(layers, 20)}.")
            meta, _, shapes, columns = pyogrio.raw.read(
                source,
                layer=layers[0] if layers else 0,
                force_2d=True,
                max_features=MAX_PLOTS + 1,
                datetime_as_string=True,
            )
        shapes = shapely.from_wkb([] if shapes is None else shapes, on_invalid="ignore")
    except (DataSourceError, DataLayerError, zipfile.BadZipFile, RuntimeError, ValueError):
        raise EdgecountError(
            f"{path} cannot be read. Check that it is whole. A Shapefile needs its .shx, .dbf and .prj beside it."
        ) from None
    _check_count(path, len(shapes))
    titles, cells = meta["fields"].tolist(), [column.tolist() for column in columns]
    rows = [{title: _plain(cell[at]) for title, cell in zip(titles, cells, strict=True)} for at in range(len(shapes))]
    return shapes, rows, meta["crs"]


def _gdal_source(path: Path) -> str:
    if path.suffix.lower() != ".zip":
        with path.open("rb") as file:
            source, head, suffix = str(path.absolute()), file.read(16), path.suffix.lower()
    else:
        with zipfile.ZipFile(path) as archive:
            inside = [name for name in archive.namelist() if name.lower().endswith(".shp") and "__MACOSX" not in name]
            if len(inside) != 1:
                raise EdgecountError(f"{path} holds {len(inside)} Shapefiles. Unzip it, and name the one to use.")
            with archive.open(inside[0]) as member:
                source, head, suffix = f"/vsizip/{{{path.absolute()}}}/{inside[0]}", member.read(16), ".shp"
    if not head.startswith(MAGIC[suffix]):
        raise ValueError(path)
    return source


def _plain(value: Any) -> str | int | float | None:
    if isinstance(value, float):
        return None if not np.isfinite(value) else int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, str):
        return encodable(value)
    if value is None or (type(value) is int and abs(value) < 1e15):
        return value
    return json.dumps(value, default=str, ensure_ascii=False)


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _name_field(path: Path, rows: Sequence[dict[str, Any]], asked: str | None) -> str | None:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    if asked:
        return titles[find_title(titles, asked, path, "--name-field")]
    names = {title: [_text(row.get(title)) for row in rows] for title in titles}
    filled = [title for title in titles if any(names[title])]
    unique = [title for title in filled if len({*names[title], ""}) == len(rows) + 1]
    usual = [title for key in NAME_TITLES for title in filled if title_key(title) == key]
    # A plot number may be shared by fillers or by a plot's rows, but a "name" that repeats may be the variety.
    plain = [title for title in usual if title in unique or title_key(title).startswith("plot")]
    if plain or usual or len(unique) == 1:
        return (plain or usual or unique)[0]
    if filled:
        raise EdgecountError(f"Which field of {path} names the plots? Give --name-field one of: {listed(filled, 20)}.")
    return None


def _in_degrees(path: Path, shapes: Any, crs: str | None) -> Any:
    """With no coordinate system stated, numbers that can be degrees are taken as degrees."""
    try:
        to_degrees = Transformer.from_crs(CRS.from_user_input(crs or "EPSG:4326"), "EPSG:4326", always_xy=True)
        shapes = shapely.transform(shapes, lambda xy: np.column_stack(to_degrees.transform(*xy.T.copy())))
    except ProjError:
        problem = f"{one_line(str(crs))[:40]} is not a known coordinate system"
    else:
        if (np.abs(shapely.get_coordinates(shapes)) <= (180, 90)).all():
            return shapes
        problem = "its coordinates are not longitude and latitude, and it does not say what they are"
    raise EdgecountError(f"Cannot place {path}: {problem}. Give --crs, as in EPSG:32614.")


def _mended(shape: Any) -> Any:
    """Corners that were clicked in the wrong order make a bow tie of a rectangle."""
    if shape.is_valid and shape.geom_type != "GeometryCollection":
        return shape
    if shape.geom_type == "Polygon" and len(shape.exterior.coords) == 5:
        return shape.convex_hull.buffer(0)
    return shapely.union_all([part.buffer(0) for part in shapely.get_parts(shapely.make_valid(shape))])


def _told_apart(plots: Sequence[Plot], notes: list[str]) -> list[Plot]:
    kept: list[Plot] = []
    latest: dict[str, int] = {}
    uses: Counter[str] = Counter()
    for plot in plots:
        twin = kept[latest[plot.name]] if plot.name in latest and plot.name != "unnamed" else None
        if twin and shapely.dwithin(twin.outline, plot.outline, TOUCHING_DEG):
            shared = {title: value if value == plot.columns[title] else None for title, value in twin.columns.items()}
            kept[latest[plot.name]] = Plot(twin.name, shared, twin.outline.union(plot.outline))
        elif not plot.outline.is_empty:
            uses[plot.name] += 1
            latest[plot.name] = len(kept)
            name = plot.name if uses[plot.name] == 1 else f"{plot.name} ({uses[plot.name]})"
            kept.append(Plot(name, plot.columns, plot.outline))
    if len(kept) < len(plots):
        notes.append(f"{len(plots)} outlines make {len(kept)} plots: neighbours that share a name are one plot.")
    if repeated := [name for name, count in uses.items() if count > 1]:
        notes.append(
            f"Plots in different places share a name, and are numbered in the file's order: {listed(repeated)}."
        )
    return kept
