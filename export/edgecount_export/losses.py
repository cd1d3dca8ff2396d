"""The training loss: binary cross-entropy on scores, and Wise-IoU on boxes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgecount_export.assignment import assign
from edgecount_export.network import Predictions

BOX_WEIGHT = 4.0


class WiseIoU(nn.Module):
    """WIoU v3 (Tong et al. 2023). It eases off on outliers, which in field labels are often mistakes."""

    ALPHA = 1.9
    DELTA = 3.0
    MOMENTUM = 0.01
    mean_loss: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean_loss", torch.tensor(1.0))

    def forward(self, boxes: Tensor, targets: Tensor) -> Tensor:
        """The loss of each pair of rows."""
        low, high, target_low, target_high = boxes[:, :2], boxes[:, 2:], targets[:, :2], targets[:, 2:]
        shared = (high.minimum(target_high) - low.maximum(target_low)).clamp(min=0).prod(1)
        union = (high - low).prod(1) + (target_high - target_low).prod(1) - shared
        loss = 1 - shared / union.clamp(min=1e-9)
        hull = (high.maximum(target_high) - low.minimum(target_low)).detach()
        apart = (low + high - target_low - target_high) / 2
        attention = torch.exp(apart.square().sum(1) / hull.square().sum(1).clamp(min=1e-9))
        if self.training and len(loss):
            self.mean_loss.lerp_(loss.detach().mean(), self.MOMENTUM)
        outlierness = loss.detach() / self.mean_loss
        gain = outlierness / (self.DELTA * torch.pow(self.ALPHA, outlierness - self.DELTA))
        return gain * attention * loss


class DetectionLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.box_loss = WiseIoU()

    def forward(self, predictions: Predictions, labels: list[Tensor]) -> Tensor:
        """`labels` holds, for each picture, rows of x1, y1, x2, y2, class."""
        boxes, logits, centres = predictions
        target_scores, target_boxes = torch.zeros_like(logits), torch.zeros_like(boxes)
        for picture, rows in enumerate(labels):
            if len(rows):
                cells, owners, quality = assign(boxes[picture], logits[picture], centres, rows)
                target_scores[picture, cells, rows[owners, 4].long()] = quality
                target_boxes[picture, cells] = rows[owners, :4]
        weights = target_scores.sum(-1)
        positive = weights > 0
        score_loss = F.binary_cross_entropy_with_logits(logits, target_scores, reduction="sum")
        box_loss: Tensor = (self.box_loss(boxes[positive], target_boxes[positive]) * weights[positive]).sum()
        return (score_loss + BOX_WEIGHT * box_loss) / weights.sum().clamp(min=1)
