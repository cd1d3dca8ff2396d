"""Scoring models on labelled photos, side by side."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgecount.datasets.dataset import SPLITS, Photo
from edgecount.datasets.loading import load_dataset
from edgecount.detection.detector import Detector
from edgecount.detection.model import Model
from edgecount.detection.processing import padded
from edgecount.errors import EdgecountError, refuse_to_overwrite
from edgecount.evaluation.groups import group_photos
from edgecount.evaluation.photos import (
    MIN_SCORE,
    Marked,
    PhotoScores,
    mark_photos,
    photo_counts,
    precision_curve,
    score_photos,
)
from edgecount.graphs.cost import model_cost
from edgecount.options import check_conf
from edgecount.sources.photos import read_photo
from edgecount.text import folded
from edgecount.types import Detections, Image, Size

FILES = ("scores.json", "comparison.md", "precision.png", "counts.png")
TIMED_FRAMES = 20


@dataclass(frozen=True)
class ModelScores:
    model: str
    threshold: float
    scores: PhotoScores
    groups: dict[str, PhotoScores]
    parameters: int
    gflops: float
    file_mb: float
    fps: float
    backend: str

    def as_dict(self) -> dict[str, Any]:
        """With the scores at the top level."""
        values = asdict(self)
        return {**values.pop("scores"), **values}


def evaluate(
    data: str | Path,
    models: Sequence[str | Path | Model | Detector] = ("cotton",),
    *,
    split: str | None = None,
    groups: str | Path | None = None,
    conf: float | None = None,
    backend: str = "auto",
    soft_nms: bool = False,
    out: str | Path | None = None,
    on_photo: Callable[[int, int], None] = lambda done, total: None,
) -> list[ModelScores]:
    """Score each model on one split of the dataset `data`: by default `val`, or else the only one that it has.

    With `out`, write the table and the plots there.
    """
    check_conf(conf)
    files = [Path(out) / name for name in FILES] if out is not None else []
    refuse_to_overwrite(*files)
    dataset = load_dataset(data)
    split = split or next(name for name in ("val", "held_out", "test", "train") if dataset.splits[name])
    photos = dataset.splits.get(split)
    if not photos:
        held = ", ".join(name for name in SPLITS if dataset.splits[name])
        raise EdgecountError(f"{data} has no `{split}` photos. Give --split one of: {held}.")
    everything = [photo.path for listed in dataset.splits.values() for photo in listed]
    places = group_photos(groups, [photo.path for photo in photos], everything) if groups else {}
    opened = [model if isinstance(model, Detector) else Detector(model, backend) for model in models]
    detectors = {detector.model.name: detector for detector in opened}
    classes = {name: _dataset_classes(name, detector, dataset.names) for name, detector in detectors.items()}

    results = []
    marked: dict[str, list[Marked]] = {}
    for index, (name, detector) in enumerate(detectors.items()):
        threshold, marked[name] = conf or detector.info.threshold, []
        for done, photo in enumerate(photos, index * len(photos) + 1):
            marked[name].append(_mark(detector, photo, classes[name], min(MIN_SCORE, threshold), soft_nms=soft_nms))
            on_photo(done, len(detectors) * len(photos))
        results.append(
            ModelScores(
                name,
                threshold,
                score_photos(marked[name], threshold),
                {group: score_photos([marked[name][i] for i in at], threshold) for group, at in places.items()},
                *model_cost(detector.model, padded(detector.info.scaled(Size(1, 1)))),
                file_mb=detector.path.stat().st_size / 1e6,
                fps=_frame_rate(detector, read_photo(photos[0].path)),
                backend=detector.backend,
            )
        )
    if files:
        _write(results, marked, *files)
    return results


def comparison_table(results: Sequence[ModelScores]) -> str:
    """Markdown, with a column for each model."""

    def shares(values: Sequence[float | None]) -> list[str]:
        return ["-" if value is None else f"{100 * value:.1f}" for value in values]

    scores = [result.scores for result in results]
    rows = {
        f"{scores[0].photos} photos, {scores[0].true_count} labels": [result.model for result in results],
        "Threshold": [f"{result.threshold:g}" for result in results],
        "Precision": shares([score.precision for score in scores]),
        "Recall": shares([score.recall for score in scores]),
        "F1": shares([score.f1 for score in scores]),
        "AP50": shares([score.ap50 for score in scores]),
        "AP50-95": shares([score.ap50_95 for score in scores]),
        "AP50, 11-point": shares([score.ap50_11_point for score in scores]),
        **{f"AP50, {size}": shares([score.ap50_by_size[size] for score in scores]) for size in scores[0].ap50_by_size},
        **{
            f"AP50, {group} ({first.photos} photos)": shares([result.groups[group].ap50 for result in results])
            for group, first in results[0].groups.items()
        },
        "Count": [str(score.count) for score in scores],
        "Count RMSE": [f"{score.rmse:.2f}" for score in scores],
        "Count MAE": [f"{score.mae:.2f}" for score in scores],
        "Count MAPE, %": shares([score.mape for score in scores]),
        "Count R2": ["-" if score.r2 is None else f"{score.r2:.3f}" for score in scores],
        "Parameters, M": [f"{result.parameters / 1e6:.2f}" for result in results],
        "GFLOPs": [f"{result.gflops:.1f}" for result in results],
        "File, MB": [f"{result.file_mb:.1f}" for result in results],
        "Frames/s": [f"{result.fps:.0f}" for result in results],
    }
    escapes = str.maketrans({mark: "\\" + mark for mark in "|<[`"})
    cells = [[cell.translate(escapes) for cell in (title, *values)] for title, values in rows.items()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def _dataset_classes(model: str, detector: Detector, names: Sequence[str]) -> list[int]:
    """The dataset's number for each of the model's classes, or -1. They match by name, or else by place."""
    ours, theirs = ([folded(name) for name in listed] for listed in (detector.info.names, names))
    if set(ours) & set(theirs):
        return [theirs.index(name) if name in theirs else -1 for name in ours]
    numbered = ours == list(map(str, range(len(ours))))  # a model with no names of its own
    if len(ours) != len(theirs) and not numbered:
        raise EdgecountError(
            f"{model} finds {', '.join(ours)}, but the labels are of {', '.join(theirs)}. Use the same names in both."
        )
    return [index if index < len(theirs) else -1 for index in range(len(ours))]


def _mark(detector: Detector, photo: Photo, classes: list[int], min_score: float, *, soft_nms: bool) -> Marked:
    def detect(image: Image) -> Detections:
        found = detector.detect(image, min_score, soft_nms=soft_nms)
        found = Detections(found.boxes, found.scores, [classes[index] for index in found.classes])
        return found[found.classes >= 0]

    return mark_photos(detect, [photo])[0]


def _frame_rate(detector: Detector, image: Image) -> float:
    """From a decoded photo to its final boxes."""
    times_s = []
    for _ in range(TIMED_FRAMES):
        start_s = time.perf_counter()
        detector.detect(image)
        times_s.append(time.perf_counter() - start_s)
    return 1 / statistics.median(times_s)


def _write(
    results: list[ModelScores], marked: dict[str, list[Marked]], scores: Path, table: Path, curves: Path, counts: Path
) -> None:
    from edgecount.evaluation.plots import plot_counts, plot_precision  # matplotlib is slow to import

    scores.parent.mkdir(parents=True, exist_ok=True)
    scores.write_text(json.dumps({"models": [result.as_dict() for result in results]}) + "\n")
    table.write_text(comparison_table(results) + "\n", "utf-8")
    plot_precision({name: precision_curve(photos) for name, photos in marked.items()}, curves)
    plot_counts({result.model: photo_counts(marked[result.model], result.threshold) for result in results}, counts)
