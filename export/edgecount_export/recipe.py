"""The settings of a training run."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import yaml

from edgecount.detection.model_file import SIZE_RANGE
from edgecount.detection.processing import STRIDE
from edgecount.errors import EdgecountError


@dataclass(frozen=True)
class Recipe:
    size: int = 512
    """The longest side that the model runs at."""
    epochs: int = 100
    batch: int = 16
    learning_rate: float = 0.002
    weight_decay: float = 0.1
    plain_share: float = 0.04
    """The last share of the epochs, which have no mosaic. Small, since plain photos are soon overfitted."""
    hold_out: float = 0.1
    """The share of the training photos that choose the checkpoint and the threshold."""
    pretrained: bool = True
    """Start from the backbone's ImageNet weights, which are downloaded once."""
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            if not isinstance(value, int | float if kind is float else kind):
                raise EdgecountError(f"`{field.name}` must be a value like {field.default}, not {value!r}.")
        for name, valid, allowed in (
            ("size", self.size in SIZE_RANGE and self.size >= 2 * STRIDE, f"from {2 * STRIDE} to {SIZE_RANGE[-1]}"),
            ("epochs", self.epochs >= 1, "1 or more"),
            ("batch", self.batch >= 1, "1 or more"),
            ("learning_rate", self.learning_rate > 0, "above 0"),
            ("weight_decay", self.weight_decay >= 0, "0 or more"),
            ("plain_share", 0 <= self.plain_share <= 1, "from 0 to 1"),
            ("hold_out", 0 < self.hold_out <= 0.5, "above 0 and at most 0.5"),
            ("seed", self.seed >= 0, "0 or more"),
        ):
            if not valid:
                raise EdgecountError(f"`{name}` must be {allowed}, not {getattr(self, name)}.")

    @property
    def crop(self) -> int:
        """The side of a training picture, which has about the area of a 16:9 frame at `size`."""
        return round(0.75 * self.size / STRIDE) * STRIDE

    @classmethod
    def load(cls, path: Path) -> Recipe:
        try:
            return cls(**yaml.safe_load(path.read_bytes()))
        except (TypeError, yaml.YAMLError):
            keys = ", ".join(field.name for field in fields(cls))
            raise EdgecountError(f"{path} is not a recipe. Write YAML with any of these keys: {keys}.") from None

    def save(self, path: Path) -> None:
        path.write_text(yaml.safe_dump(asdict(self), sort_keys=False))
