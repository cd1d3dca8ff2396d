"""Scoring detections in photos against their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from edgecount.types import Detections

MAX_BOXES_PER_PHOTO = 300


@dataclass(frozen=True)
class AveragePrecision:
    """COCO's average precision, from 0 to 1."""

    ap50: float
    ap50_95: float


def average_precision(found: Sequence[Detections], labels: Sequence[Detections]) -> AveragePrecision:
    if not any(map(len, found)) or not any(map(len, labels)):
        return AveragePrecision(0.0, 0.0)
    classes = np.unique(np.concatenate([boxes.classes for boxes in labels]))
    truth = COCO(
        {
            "images": [{"id": photo} for photo in range(len(labels))],
            "categories": [{"id": int(index)} for index in classes],
            "annotations": _annotations(labels),
        }
    )
    scorer = COCOeval_faster(truth, truth.loadRes(_annotations(found)), "bbox", print_function=lambda *_: None)
    scorer.params.maxDets = [MAX_BOXES_PER_PHOTO]
    scorer.evaluate()
    scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, -1]  # IoU x recall x class, for boxes of any size
    return AveragePrecision(float(precision[0].mean()), float(precision.mean()))


def counting_threshold(found: Sequence[Detections], labels: Sequence[Detections]) -> float:
    """The score threshold that counts best: small errors per photo, and no bias in the total.

    Errors per photo average out along a row and a bias does not, so the two weigh the same.
    """
    thresholds = np.arange(5, 96) / 100
    errors = np.array(
        [
            (boxes.scores[:, None] >= thresholds).sum(axis=0) - len(true)
            for boxes, true in zip(found, labels, strict=True)
        ]
    )
    cost = np.abs(errors).mean(axis=0) + np.abs(errors.mean(axis=0))
    best = thresholds[cost == cost.min()]
    return float(best[len(best) // 2])


def _annotations(photos: Sequence[Detections]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for photo, boxes in enumerate(photos):
        for (x1, y1, x2, y2), score, index in zip(
            boxes.boxes.tolist(), boxes.scores.tolist(), boxes.classes.tolist(), strict=True
        ):
            rows.append(
                {
                    "id": len(rows) + 1,
                    "image_id": photo,
                    "category_id": index,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "score": score,
                    "iscrowd": 0,
                }
            )
    return rows
