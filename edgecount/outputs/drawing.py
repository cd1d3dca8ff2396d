"""Boxes and counts, drawn on pictures in place."""

from collections.abc import Sequence

import cv2

from edgecount.outputs.output import Step
from edgecount.types import Detections, Image

Colour = tuple[int, int, int]
COUNTED: Colour = (90, 230, 90)
RECOGNISED: Colour = (0, 190, 255)
WAITING: Colour = (190, 190, 190)
_LABELLED: Colour = (255, 80, 255)
_WHITE: Colour = (255, 255, 255)
_INK: Colour = (25, 25, 25)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_detections(image: Image, detections: Detections, names: Sequence[str]) -> None:
    for box, score, label in zip(detections.boxes.tolist(), detections.scores, detections.classes, strict=True):
        _box(image, box, COUNTED, f"{names[label]} {score:.2f}" if len(names) > 1 else f"{score:.2f}")
    draw_caption(image, f"Count {len(detections)}")


def draw_against_labels(image: Image, found: Detections, labels: Detections, names: Sequence[str]) -> None:
    for box in labels.boxes.tolist():
        _box(image, box, _LABELLED, "")
    draw_detections(image, found, names)
    _banner(image, [(f"Count {len(found)}", _WHITE), ("found", COUNTED), (f"{len(labels)} labelled", _LABELLED)])


def draw_caption(image: Image, text: str, size: float = 1.1) -> None:
    _label(image, text, 0, 0, size, _WHITE, _INK)


def draw_objects(image: Image, step: Step) -> None:
    """On the frame's picture, at any size."""
    counts, boxes = step.counts, step.tracks.detections.boxes * (image.shape[1] / step.frame.size.width)
    for box, index, counted, again in zip(boxes.tolist(), counts.ids, counts.counted, counts.recognised, strict=True):
        if counted:
            _box(image, box, RECOGNISED if again else COUNTED, str(index))
        else:
            _box(image, box, WAITING, "")


def draw_step(image: Image, step: Step) -> None:
    draw_objects(image, step)
    _banner(
        image,
        [
            (f"Count {step.counts.total}", _WHITE),
            ("counted", COUNTED),
            ("recognised again", RECOGNISED),
            ("not counted", WAITING),
        ],
    )


def draw_line(image: Image, line: Sequence[float]) -> None:
    x1, y1, x2, y2 = map(round, line)
    cv2.line(image, (x1, y1), (x2, y2), _WHITE, max(1, round(2 * _scale(image))), cv2.LINE_AA)


def _scale(image: Image) -> float:
    return max(0.6, max(image.shape[:2]) / 1280)


def _box(image: Image, box: list[float], colour: Colour, label: str) -> None:
    x1, y1, x2, y2 = map(round, box)
    cv2.rectangle(image, (x1, y1), (x2, y2), colour, max(1, round((2 if label else 1) * _scale(image))))
    if label:
        _label(image, label, x1, max(0, y1 - round(19 * _scale(image))), 0.45, _INK, colour)


def _banner(image: Image, parts: list[tuple[str, Colour]]) -> None:
    left = 0
    for index, (text, colour) in enumerate(parts):
        left = _label(image, text, left, 0, 0.6 if index else 1.1, colour, _INK)


def _label(image: Image, text: str, left: int, top: int, size: float, ink: Colour, ground: Colour) -> int:
    """Return its right edge."""
    size *= _scale(image)
    weight, margin = max(1, round(1.6 * size)), round(8 * size)
    (width, height), _ = cv2.getTextSize(text, _FONT, size, weight)
    right, bottom = left + width + 2 * margin, top + height + 2 * margin
    cv2.rectangle(image, (left, top), (right, bottom), ground, cv2.FILLED)
    cv2.putText(image, text, (left + margin, bottom - margin), _FONT, size, ink, weight, cv2.LINE_AA)
    return right
