"""Everything that changes as a network learns, and its checkpoint."""

import copy
import math
from collections import defaultdict
from functools import partial

import torch
from torch import Tensor, nn

from edgecount_export.losses import DetectionLoss
from edgecount_export.network import Network, decode
from edgecount_export.recipe import Recipe

WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.02
AVERAGE_OVER_SHARE = 0.05
"""The moving average of the weights remembers about this share of the steps taken so far."""
MAX_GRADIENT_NORM = 10.0


class Learner:
    def __init__(self, network: Network, recipe: Recipe, total_steps: int) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.loss = DetectionLoss().to(self.device)
        self.recipe, self.total_steps, self.steps = recipe, total_steps, 0
        kernels = [value for value in network.parameters() if value.ndim > 1]
        others = [value for value in network.parameters() if value.ndim == 1]
        self.optimiser = torch.optim.AdamW(
            [{"params": kernels, "weight_decay": recipe.weight_decay}, {"params": others, "weight_decay": 0}],
            foreach=True,
        )
        self._modules = nn.ModuleDict({"network": self.network, "average": self.average, "loss": self.loss})
        # Where the CPU has it, bfloat16 nearly doubles the rate. Emulated, it is far slower than FP32.
        self._bfloat16 = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        for module in self.network.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1 and module.stride != (1, 1):
                module.forward = partial(_convolve_in_float32, module)  # type: ignore[method-assign]

    def step(self, pixels: Tensor, labels: list[Tensor]) -> float:
        """Learn from one batch, and return its loss."""
        self.steps += 1
        progress = self.steps / self.total_steps
        cosine = FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * (1 + math.cos(math.pi * progress)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate * min(progress / WARM_UP_SHARE, cosine)

        with torch.autocast("cpu", enabled=self._bfloat16):
            maps = self.network(pixels.to(self.device))
        loss = self.loss(decode(maps), [rows.to(self.device) for rows in labels])
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimiser.step()

        weight = 1 / (1 + AVERAGE_OVER_SHARE * self.steps)
        for mean, value in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(value, weight)
        return float(loss.detach())

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"optimiser.{index}.{name}": value
            for index, entry in self.optimiser.state_dict()["state"].items()
            for name, value in entry.items()
        }
        return {**self._modules.state_dict(), **moments, "steps": torch.tensor(self.steps)}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        self._modules.load_state_dict({name: state[name] for name in self._modules.state_dict()})
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in state.items():
            if key.startswith("optimiser."):
                _, index, name = key.split(".")
                moments[int(index)][name] = value
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})


def _convolve_in_float32(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """oneDNN's bfloat16 backward pass is 5 to 10 times slower than FP32's for a strided depthwise convolution."""
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(conv, x.float()).to(x.dtype)
