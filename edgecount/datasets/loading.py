"""Recognising a dataset's format, and saving and reopening a split of it."""

import json
import re
from pathlib import Path

import numpy as np

from edgecount.datasets import coco, voc, yolo
from edgecount.datasets.dataset import Dataset, Photo, Problems
from edgecount.errors import EdgecountError
from edgecount.sources.listing import PHOTO_SUFFIXES, visible_files

SPLIT_FILE = "split.json"
SPLIT_KEY = "edgecount.split"
SPLIT_VERSION = 1


def load_dataset(path: str | Path) -> Dataset:
    """`path` is a dataset's folder, its YAML or COCO file, or the split that a training run saved."""
    path, problems = Path(path), Problems()
    if not path.exists():
        raise EdgecountError(f"{path} does not exist. Give the dataset's folder, or its YAML file.")
    dataset = _read(path, problems)
    problems.refuse()
    if not any(len(photo.labels) for photos in dataset.splits.values() for photo in photos):
        raise EdgecountError(
            f"No photo in {path} has a label. Give YOLO text files (images/a.jpg with labels/a.txt), "
            "Pascal VOC XML or COCO JSON."
        )
    return dataset


def save_split(dataset: Dataset, folder: Path) -> None:
    """With the labels as they were read, so that it serves any format and outlasts later edits."""
    splits = {
        name: [{"file": str(photo.path.absolute()), "labels": photo.labels.tolist()} for photo in photos]
        for name, photos in dataset.splits.items()
    }
    (folder / SPLIT_FILE).write_text(json.dumps({SPLIT_KEY: SPLIT_VERSION, "names": dataset.names, "splits": splits}))


def _read(path: Path, problems: Problems) -> Dataset:
    if path.name == SPLIT_FILE or ((path / SPLIT_FILE).exists() and (path / "recipe.yaml").exists()):
        return _load_split(path if path.is_file() else path / SPLIT_FILE)
    if path.is_file() and path.suffix.lower() != ".json":
        return yolo.read_described(path, problems)
    root = path if path.is_dir() else path.absolute().parent
    root = root.parent if path.is_file() and root.name.lower() == "annotations" else root
    files = sorted(visible_files(root))

    def ending(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    descriptions = [file for file in ending(".yaml", ".yml") if path.is_dir() and _describes_data(file)]
    nearest = [file for file in descriptions if len(file.parts) == min(len(other.parts) for other in descriptions)]
    if len(nearest) > 1:
        raise EdgecountError(f"Found several YAML files in {path}. Name the dataset's.")
    if nearest:
        return yolo.read_described(nearest[0], problems)
    photos = ending(*PHOTO_SUFFIXES)
    if documents := coco.parse([path.absolute()] if path.is_file() else ending(".json")):
        return coco.read(root, documents, photos, problems)
    if ending(".xml") and ((dataset := voc.read(root, ending(".xml"), photos, problems)).names or problems):
        return dataset
    class_list = next((file for file in files if file.name.lower() in yolo.CLASS_LISTS), None)
    return yolo.read_folder(root, photos, class_list, problems)


def _describes_data(file: Path) -> bool:
    """A training run's other YAML files may lie beside it."""
    with file.open(errors="replace") as lines:
        text = lines.read(yolo.MAX_YAML_BYTES)
    return file.stem.lower() in ("data", "dataset") or bool(re.search(r"\b(names|nc)\W*:", text, re.IGNORECASE))


def _load_split(file: Path) -> Dataset:
    try:
        saved = json.loads(file.read_bytes())
        if saved[SPLIT_KEY] != SPLIT_VERSION:
            raise EdgecountError(f"{file} comes from a newer edgecount. Upgrade edgecount to read it.")
        splits = {
            name: [Photo(Path(entry["file"]), np.array(entry["labels"], float).reshape(-1, 5)) for entry in entries]
            for name, entries in saved["splits"].items()
        }
        return Dataset(tuple(saved["names"]), {**Dataset(()).splits, **splits})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise EdgecountError(f"{file} is not a split that `edgecount train` saved. Give the dataset itself.") from None
