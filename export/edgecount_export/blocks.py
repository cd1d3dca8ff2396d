"""Layers that train in one form and deploy in a cheaper one."""

import copy

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval


def conv_norm(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, relu: bool = True) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True) if relu else nn.Identity())


class RepConv(nn.Module):
    """A 3x3 and a 1x1 branch that fold into one 3x3 convolution (RepVGG, Ding et al. 2021)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.wide = conv_norm(channels, channels, 3, relu=False)
        self.point = conv_norm(channels, channels, 1, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.wide(x) + self.point(x))

    @torch.no_grad()
    def merged(self) -> nn.Sequential:
        """Both branches as one. Their batch norms must be folded already."""
        wide, point = self.wide[0], self.point[0]
        wide.get_parameter("weight").add_(F.pad(point.get_parameter("weight"), (1, 1, 1, 1)))
        wide.get_parameter("bias").add_(point.get_parameter("bias"))
        return nn.Sequential(wide, nn.ReLU())


class PyramidPool(nn.Module):
    """Three chained max pools, which give every cell the context of most of the picture."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = conv_norm(inputs, outputs)
        self.mix = conv_norm(4 * outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.reduce(x)]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
        mixed: Tensor = self.mix(torch.cat(pooled, 1))
        return mixed


def fused(network: nn.Module) -> nn.Module:
    """A copy for inference, with no batch norm and no parallel branches."""
    network = copy.deepcopy(network).eval()
    _fuse_children(network)
    return network


def _fuse_children(parent: nn.Module) -> None:
    """Relies on each batch norm being registered straight after the convolution that feeds it."""
    previous_name, previous = "", None
    for name, child in list(parent.named_children()):
        if isinstance(child, nn.BatchNorm2d) and isinstance(previous, nn.Conv2d):
            setattr(parent, previous_name, fuse_conv_bn_eval(previous, child))
            setattr(parent, name, child.act if isinstance(child, BatchNormAct2d) else nn.Identity())
        else:
            _fuse_children(child)
            if isinstance(child, RepConv):
                setattr(parent, name, child.merged())
        previous_name, previous = name, child
