"""YOLO's format: a text file of boxes for each photo, and a YAML file of classes and splits."""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from edgecount.datasets.dataset import (
    COORDINATE_SLACK,
    SPLITS,
    Dataset,
    Photo,
    Problems,
    Row,
    read_label_file,
    split_named_in,
)
from edgecount.errors import EdgecountError
from edgecount.sources.listing import find_photos
from edgecount.text import folded

SPLIT_KEYS = {"val": ("val", "valid", "validation")}
CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
MAX_YAML_BYTES = 1 << 20
MAX_CLASSES = 10_000
Listing = Callable[[Path], dict[str, Path]]
_BOX = "`class x y width height`"


def read_described(file: Path, problems: Problems) -> Dataset:
    description = _read_yaml(file)
    names = _class_names(description, file)
    reader, dataset = _LabelReader(names, problems, keypoints="kpt_shape" in description), Dataset(names)
    for split in SPLITS:
        entries: Any = next(filter(None, map(description.get, SPLIT_KEYS.get(split, [split]))), [])
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, str | int):
                raise EdgecountError(f"{file}: `{split}:` takes a folder of photos, or a list of folders.")
            found = _locate(str(entry), reader.inside, file.parent / str(description.get("path") or ""), file.parent)
            if found:
                dataset.splits[split] += map(reader.photo, _photos_in(found, file.parent, reader.inside))
            elif split != "test":  # Roboflow names a test split even where it made none
                raise EdgecountError(f"{file}: `{split}: {entry}` is nowhere in {file.parent}. Correct the path.")
    if not dataset.splits["train"] and not dataset.splits["val"]:
        raise EdgecountError(f"{file} needs `train:` (a folder of photos) and `names:` (a list of classes).")
    return dataset


def read_folder(root: Path, photos: Sequence[Path], class_list: Path | None, problems: Problems) -> Dataset:
    """With no YAML file, as LabelImg saves it. The folders' names give the splits."""
    listed = read_label_file(class_list).decode("utf-8-sig", "replace").splitlines() if class_list else []
    names = tuple(filter(None, map(str.strip, listed)))
    reader = _LabelReader(names or tuple(map(str, range(MAX_CLASSES))), problems, keypoints=False)
    labelled = list(map(reader.photo, photos))
    highest = max((int(photo.labels[:, 4].max(initial=0)) for photo in labelled), default=0)
    dataset = Dataset(names or (tuple(map(str, range(highest + 1))) if highest else ("object",)))
    for photo in labelled:
        dataset.splits[split_named_in(photo.path.parent, root)].append(photo)
    return dataset


def label_text(photo: Photo) -> str:
    rows = photo.labels.tolist()
    return "".join(
        f"{label:.0f} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
        for x1, y1, x2, y2, label in rows
    )


def _read_yaml(file: Path) -> dict[str, Any]:
    # A Windows path in double quotes is not valid YAML, and nor is a tab.
    text = read_label_file(file, MAX_YAML_BYTES).decode("utf-8-sig", "replace").expandtabs(4)
    text = re.sub(
        r'^(?=.*(?:"[A-Za-z]:|"\.{1,2})\\).*$', lambda line: line[0].replace("\\", "/"), text, flags=re.MULTILINE
    )
    try:
        # Every value is text, or classes called `on` and `no` would become True and False.
        description = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise EdgecountError(f"{file} is not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    if not isinstance(description, dict):
        raise EdgecountError(f"{file} needs `train:` (a folder of photos) and `names:` (a list of classes).")
    return {key.lower(): value for key, value in description.items() if value not in ("null", "~", "None")}


def _class_names(description: dict[str, Any], file: Path) -> tuple[str, ...]:
    listed, count = description.get("names"), str(description.get("nc", ""))
    if isinstance(listed, dict):
        if set(listed) != set(map(str, range(len(listed)))):
            raise EdgecountError(f"{file}: number the classes under `names:` from 0, with no gaps.")
        listed = [listed[str(index)] for index in range(len(listed))]
    elif isinstance(listed, str):
        listed = list(filter(None, map(str.strip, listed.split(","))))
    if not listed and count.isdecimal() and len(count) < 5:
        listed = list(map(str, range(int(count))))
    if not listed or not all(isinstance(name, str) for name in listed):
        raise EdgecountError(f"{file} needs `names:`, a list of classes.")
    return tuple(listed)


def _locate(entry: str, inside: Listing, *bases: Path) -> Path | None:
    """The path as written, or else the longest end of it that exists here: it was often written on another machine."""
    entry = entry.strip().replace("\\", "/")
    parts = Path(entry).parts[Path(entry).is_absolute() :]
    if (bases[0] / entry).exists():
        return bases[0] / entry
    names_split = len(parts) > 1 and re.match("train|val|test", parts[-2].lower())  # any `images` will then not do
    for first, base in itertools.product(range(len(parts) - bool(names_split)), bases):
        found: Path | None = base
        for part in parts[first:]:
            found = found and (found / part if (found / part).exists() else inside(found).get(folded(part)))
        if found:
            return found
    return None


def _photos_in(entry: Path, root: Path, inside: Listing) -> list[Path]:
    """A split is a folder, or a text file with a photo on each line."""
    if entry.suffix.lower() != ".txt" or not entry.is_file():
        return sorted(find_photos([entry]))
    lines = list(filter(str.strip, read_label_file(entry).decode("utf-8-sig", "surrogateescape").splitlines()))
    return find_photos(_locate(line, inside, entry.parent, root) or line.strip() for line in lines)


class _LabelReader:
    def __init__(self, names: Sequence[str], problems: Problems, *, keypoints: bool) -> None:
        self._problems, self._keypoints, self._classes = problems, keypoints, len(names)
        self._numbers = {folded(name): index for index, name in enumerate(names)}
        self.inside = cache(_entries)

    def photo(self, path: Path) -> Photo:
        file = self._label_file(path)
        return Photo.of(path, self._rows(file) if file else ())

    def _label_file(self, photo: Path) -> Path | None:
        """The last `images` in the path becomes `labels`. Or the labels lie beside the photos."""
        places = [photo.parent]
        if images := next((folder for folder in photo.parents if folder.name.lower() == "images"), None):
            labels = self.inside(images.parent).get("labels")
            places.insert(0, labels / photo.parent.relative_to(images) if labels else photo.parent)
        return next(filter(None, (self.inside(place).get(folded(f"{photo.stem}.txt")) for place in places)), None)

    def _rows(self, file: Path) -> Iterable[Row]:
        text, rows = read_label_file(file).decode("utf-8-sig", "replace"), []
        if "\0" in text:
            self._problems.append(f"{file} is not UTF-8 text. Save it as that.")
            return []
        titles, known = Problems(), len(self._problems)
        for number, line in enumerate(text.splitlines(), 1):
            cells = _cells(line)
            if not cells or line.lstrip().startswith("#"):
                continue
            try:
                rows.append(self._row(cells))
            except ValueError as error:
                # A title or a header may stand above the first box.
                is_title = not rows and sum(bool(re.fullmatch(r"[-+\d.e]+", cell)) for cell in cells) < min(
                    3, len(cells)
                )
                (titles if is_title else self._problems).append(f"{file}, line {number}: {error}.")
        if not rows and len(self._problems) == known and any(character.isdigit() for character in text):
            self._problems += titles
        return rows

    def _row(self, cells: list[str]) -> Row:
        try:
            label, values = self._numbers.get(folded(cells[0])), [float(cell) for cell in cells[1:]]
            index = float(cells[0]) if cells[0][0].isdecimal() or label is None else label
        except ValueError:
            raise ValueError(f"expected five numbers, {_BOX}") from None
        values = values[:4] if self._keypoints else values
        if len(values) < 4 or len(values) % 2:
            raise ValueError(f"expected five numbers, {_BOX}, or a class and a polygon's points")
        if not (0 <= index < self._classes and index == math.floor(index)):
            raise ValueError(f"class {index:g} is not among the {self._classes} names, which count from 0")
        if not all(-COORDINATE_SLACK <= value <= 1 + COORDINATE_SLACK for value in values):
            raise ValueError("give the box as shares of the photo's size, from 0 to 1")
        if len(values) > 4:
            return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]), int(index)
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2, int(index)


def _cells(line: str) -> list[str]:
    """Where something else separates the columns, a comma is a decimal comma."""
    quoted = re.sub(r'"(-?\d+),(\d+)"', r"\1.\2", line).replace('"', " ")
    cells = re.sub(r"[;|]", " ", quoted).split()
    if len(cells) >= 5 and not any(cell.startswith(",") or cell.endswith(",") for cell in cells):
        return [cell.replace(",", ".") for cell in cells]
    return " ".join(cells).replace(",", " ").split()


def _entries(folder: Path) -> dict[str, Path]:
    """By their names in any letter case, which Windows ignores."""
    return (
        {folded(path.name): path for path in folder.iterdir()} if os.access(folder, os.R_OK) and folder.is_dir() else {}
    )
