"""Which cells learn which label: task-aligned assignment (TOOD, Feng et al. 2021)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou

CELLS_PER_LABEL = 10
SCORE_POWER = 0.5
IOU_POWER = 6.0
MIN_REACH_PX = 4.5
"""Just over half the finest stride, so that even a tiny box has a candidate cell."""


class Assignment(NamedTuple):
    """The positive cells of one picture."""

    cells: Tensor
    labels: Tensor
    """For each cell, the row of the label that it learns."""
    quality: Tensor
    """The score that it should give: the label's best IoU, less for a cell that agrees less."""


@torch.no_grad()
def assign(boxes: Tensor, logits: Tensor, centres: Tensor, labels: Tensor) -> Assignment:
    """`labels` has at least one row of x1, y1, x2, y2, class."""
    middle, half = (labels[:, :2] + labels[:, 2:4]) / 2, (labels[:, 2:4] - labels[:, :2]) / 2
    inside = ((centres - middle[:, None]).abs() < half.clamp(min=MIN_REACH_PX)[:, None]).all(-1)
    near = inside.any(0).nonzero()[:, 0]
    if not len(near):
        return Assignment(near, near, near.float())
    iou = box_iou(labels[:, :4], boxes[near]) * inside[:, near]
    alignment = logits[near].sigmoid().T[labels[:, 4].long()] ** SCORE_POWER * iou**IOU_POWER
    best = alignment.topk(min(CELLS_PER_LABEL, len(near))).indices
    chosen = torch.zeros_like(iou).scatter_(1, best, 1.0) * iou
    overlap, owner = chosen.max(0)  # a cell that two labels chose goes to the one it fits best
    owned = torch.zeros_like(iou).scatter_(0, owner[None], 1.0) * (chosen > 0)
    alignment = alignment * owned
    quality = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30) * (iou * owned).amax(1, keepdim=True)
    positive = overlap > 0
    return Assignment(near[positive], owner[positive], quality.amax(0)[positive])
