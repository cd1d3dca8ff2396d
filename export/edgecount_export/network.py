"""The default detector: MobileNetV4's small backbone, a 64-channel pyramid and an anchor-free head."""

import math
from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgecount.detection.processing import PAD_GREY
from edgecount_export.blocks import PyramidPool, RepConv, conv_norm

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
BACKBONE_CHANNELS = (64, 96, 128)
STRIDES = (8, 16, 32)
WIDTH = 64
PIXEL_SPREAD = 58.0
"""ImageNet's standard deviation on the 0..255 scale."""
START_SCORE = 0.01
"""What an untrained cell predicts, so that the many empty cells do not swamp the first steps."""
START_BOX_CELLS = 3.0


class Predictions(NamedTuple):
    """One row per cell of every pyramid level."""

    boxes: Tensor
    """Batch x cells x 4: x1, y1, x2, y2 in input pixels."""
    logits: Tensor
    """Batch x cells x classes."""
    centres: Tensor
    """Cells x 2, in input pixels."""


class Network(nn.Module):
    """Takes uint8 BGR pixels (batch x height x width x 3), and gives a raw map per pyramid level."""

    def __init__(self, classes: int, *, pretrained: bool = False) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=pretrained)
        stem = backbone.get_submodule("conv_stem")
        stem.get_parameter("weight").data = stem.get_parameter("weight").data.flip(1)  # ImageNet's RGB to BGR
        stages = list(backbone.get_submodule("blocks").children())
        self.backbone = nn.ModuleList([nn.Sequential(stem, backbone.get_submodule("bn1"), *stages[:2]), *stages[2:4]])
        fine, middle, coarse = BACKBONE_CHANNELS
        self.lateral = nn.ModuleList([conv_norm(fine, WIDTH), conv_norm(middle, WIDTH), PyramidPool(coarse, WIDTH)])
        self.smooth = nn.ModuleList(RepConv(WIDTH) for _ in STRIDES)
        self.heads = nn.ModuleList(_head(classes) for _ in STRIDES)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = (pixels.float().permute(0, 3, 1, 2) - PAD_GREY) * (1 / PIXEL_SPREAD)
        levels = []
        for stage, lateral in zip(self.backbone, self.lateral, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        levels[-1] = self.smooth[-1](levels[-1])
        for level in reversed(range(len(levels) - 1)):
            levels[level] = self.smooth[level](levels[level] + F.interpolate(levels[level + 1], scale_factor=2.0))
        return [head(level) for head, level in zip(self.heads, levels, strict=True)]


def decode(maps: list[Tensor]) -> Predictions:
    """A cell holds its box's offset and log size, both in cells, and then its class logits."""
    boxes, logits, centres = [], [], []
    for level, stride in zip(maps, STRIDES, strict=True):
        rows, columns = (torch.arange(n, dtype=torch.float32, device=level.device) for n in level.shape[2:])
        grid = (torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 2) + 0.5) * stride
        cells = level.float().flatten(2).transpose(1, 2)
        middle = grid + cells[..., :2] * stride
        half = cells[..., 2:4].clamp(max=6).exp() * (stride / 2)
        boxes.append(torch.cat([middle - half, middle + half], -1))
        logits.append(cells[..., 4:])
        centres.append(grid)
    return Predictions(torch.cat(boxes, 1), torch.cat(logits, 1), torch.cat(centres))


def _head(classes: int) -> nn.Sequential:
    output = nn.Conv2d(WIDTH, 4 + classes, 1)
    nn.init.normal_(output.weight, std=0.01)
    size, logit = math.log(START_BOX_CELLS), math.log(START_SCORE / (1 - START_SCORE))
    output.get_parameter("bias").data = torch.tensor([0, 0, size, size] + [logit] * classes)
    return nn.Sequential(RepConv(WIDTH), output)
