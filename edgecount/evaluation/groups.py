"""Groupings of photos, such as by weather, from a table that a person made."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from edgecount.errors import EdgecountError
from edgecount.sources.listing import PHOTO_SUFFIXES
from edgecount.text import folded

BY_FOLDER = "folder"
MAX_TABLE_BYTES = 100 << 20
UNLISTED = "(not given)"


def group_photos(grouping: str | Path, photos: Sequence[Path], others: Sequence[Path] = ()) -> dict[str, list[int]]:
    """Each group's places in `photos`. `grouping` is `folder` or a CSV file, which may list `others` too."""
    if grouping == BY_FOLDER:
        columns = {"": [photo.parent.name for photo in photos]}
    else:
        columns = _read_columns(Path(grouping), photos, others)
    groups = defaultdict(list)
    for title, values in columns.items():
        for place, value in enumerate(values):
            groups[f"{title}: {value}" if title else value].append(place)
    return dict(sorted(groups.items()))


def _key(name: str) -> str:
    path = PureWindowsPath(folded(name))
    return path.stem if path.suffix in PHOTO_SUFFIXES else path.name


def _read_columns(file: Path, photos: Sequence[Path], others: Sequence[Path]) -> dict[str, list[str]]:
    """Each column but the photos', by its title, with a value for each photo."""
    if file.stat().st_size > MAX_TABLE_BYTES:
        raise EdgecountError(f"{file} is over {MAX_TABLE_BYTES >> 20} MB. Give a CSV file with a row for each photo.")
    keys = [_key(photo.name) for photo in photos]
    if len(set(keys)) < len(keys):
        raise EdgecountError(f"Some photos share a name, so {file} cannot tell them apart. Use --groups {BY_FOLDER}.")
    known = {*keys, *(_key(photo.name) for photo in others)}
    lines = file.read_text("utf-8-sig", "replace").splitlines()
    try:
        tables = [[row for row in csv.reader(lines, delimiter=mark) if "".join(row).strip()] for mark in ",;\t|"]
    except csv.Error:
        tables = []
    readings = [(rows, column) for rows in tables for column in range(min(20, max(map(len, rows), default=0)))]
    listed = [[row for row in rows if len(row) > max(at, 1) and _key(row[at]) in known] for rows, at in readings]
    if not any(listed):
        raise EdgecountError(
            f"{file} names none of the photos. Save it as UTF-8 CSV, with rows such as `{photos[0].name},sunny`."
        )
    entries, (rows, name_column) = max(zip(listed, readings, strict=True), key=lambda reading: len(reading[0]))
    above = rows[: rows.index(entries[0])]
    header = list(map(folded, above[-1])) if above else []
    columns: dict[str, list[str]] = {}
    for column in range(max(map(len, entries))):
        values: dict[str, str] = {}
        for row in entries:
            value = folded("".join(row[column : column + 1]))
            if value and column != name_column and values.setdefault(_key(row[name_column]), value) != value:
                raise EdgecountError(f"{file} lists {row[name_column]} twice, in different groups. Remove one row.")
        if values:
            titled = column < len(header) and header[name_column:][:1] != [""] and header[column]
            columns[titled or (f"column {column + 1}" if columns else "")] = [values.get(key, UNLISTED) for key in keys]
    return columns
