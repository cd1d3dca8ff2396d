"""Labelled photos in, weights out."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from edgecount.datasets.dataset import Dataset, Photo
from edgecount.datasets.inspection import describe, inspect
from edgecount.datasets.loading import load_dataset, save_split
from edgecount.datasets.splitting import set_aside
from edgecount.detection.model_file import ModelInfo
from edgecount.errors import EdgecountError
from edgecount.evaluation.photos import (
    MIN_SCORE,
    AveragePrecision,
    Marked,
    average_precision,
    counting_threshold,
    mark_photos,
)
from edgecount.sources.listing import find_photos
from edgecount_export.batches import Batches
from edgecount_export.checkpoint import Checkpoint, Epoch
from edgecount_export.inference import detect
from edgecount_export.learner import Learner
from edgecount_export.networks.blocks import fused
from edgecount_export.networks.design import ARCHITECTURES, Design
from edgecount_export.networks.network import Network
from edgecount_export.pictures import draw_results
from edgecount_export.recipe import Recipe
from edgecount_export.team import join_team
from edgecount_export.weights import Weights, load_weights, save_weights


@dataclass(frozen=True)
class Trained:
    weights: Path
    info: ModelInfo
    held_out: AveragePrecision
    validation: AveragePrecision | None
    """On the dataset's own validation photos, which steer nothing. None if it has none."""
    test: AveragePrecision | None
    """Likewise on its test photos, with those that `test_share` set aside."""


def train(
    data: str | Path,
    out: str | Path,
    recipe: Recipe = Recipe(),  # noqa: B008
    *,
    negatives: Sequence[str | Path] = (),
    resume: bool = False,
    on_start: Callable[[list[str]], None] = lambda lines: None,
    on_step: Callable[[int, int], None] = lambda done, total: None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Trained | None:
    """Train on the dataset `data`, and keep the best weights in the folder `out`.

    `negatives` are photos, or folders of them, that hold none of the classes. `on_start` gets a description of the
    data. Under `torchrun`, only the first process writes files and calls back, and the others return None.
    """
    out = Path(out)
    weights, saved = out / "weights.safetensors", out / "checkpoint.safetensors"
    if resume and not saved.exists():
        raise EdgecountError(f"{out} holds no checkpoint to resume. Check --out, or leave out --resume.")
    if not resume and any(file.exists() for file in (weights, saved, out / "model.onnx")):
        raise EdgecountError(f"{out} holds an earlier training run. Add --resume, or choose another --out.")
    given = load_dataset(data)
    empty = [Photo.of(path) for folder in negatives for path in sorted(find_photos([folder]))]
    seen = inspect([*itertools.chain(*given.splits.values()), *empty])
    dataset = _split(given, recipe, seen.groups)
    torch.manual_seed(recipe.seed)
    network, design = _starting_network(recipe, len(dataset.names), resume=resume)
    teacher = fused(load_weights(recipe.teacher).network) if recipe.teacher else None

    with join_team() as team:
        batches = Batches(dataset.splits["train"], empty, recipe, team)
        learner = Learner(network, recipe, len(batches), team, teacher)
        checkpoint = Checkpoint(saved, recipe, given.splits["train"] + empty)
        history = checkpoint.restore(learner) if resume else []
        if team.leads:
            out.mkdir(parents=True, exist_ok=True)
            recipe.save(out / "recipe.yaml")
            save_split(dataset, out)
            on_start(list(describe(dataset, seen, recipe.size)))
        learner.steps = len(history) * batches.per_epoch
        coming = batches.starting_at(learner.steps)
        for number in range(len(history) + 1, recipe.epochs + 1):
            losses = []
            for pixels, labels in itertools.islice(coming, batches.per_epoch):
                losses.append(learner.step(pixels, labels))
                if team.leads:
                    on_step(learner.steps, learner.total_steps)
            loss = team.mean(float(np.mean(losses)))
            if not math.isfinite(loss):
                raise EdgecountError(f"Training diverged in epoch {number}. Lower the recipe's learning_rate.")
            if team.leads:
                held = _mark(learner.average, dataset.splits["held_out"], recipe.size)
                epoch = Epoch(number, loss, average_precision(held), counting_threshold(held))
                if all(epoch.fitness >= earlier.fitness for earlier in history):
                    info = ModelInfo(dataset.names, recipe.size, epoch.threshold)
                    save_weights(weights, Weights(learner.average, design, info))
                history.append(epoch)
                checkpoint.save(learner, history)
                on_epoch(epoch)
    return _conclude(weights, dataset, history) if team.leads else None


def _split(dataset: Dataset, recipe: Recipe, groups: dict[Photo, int]) -> Dataset:
    """An earlier run's saved split has its held-out photos already, and is kept as it is."""
    splits = dict(dataset.splits)
    if not splits["held_out"]:
        rest, tested = set_aside(splits["train"], recipe.test_share, recipe.seed, groups)
        share = min(recipe.hold_out / (1 - recipe.test_share), 0.5)
        splits["train"], splits["held_out"] = set_aside(rest, share, recipe.seed, groups)
        splits["test"] = splits["test"] + tested
    return Dataset(dataset.names, splits)


def _starting_network(recipe: Recipe, classes: int, *, resume: bool) -> tuple[Network, Design]:
    start = load_weights(recipe.weights) if recipe.weights else None
    design = (start.design if start and not recipe.arch else ARCHITECTURES[recipe.arch or "mobilenet"]).switched(
        scale=recipe.scale, deformable=recipe.deformable, attention=recipe.attention, neck=recipe.neck
    )
    if start and (start.design.base, start.design.scale) != (design.base, design.scale):
        raise EdgecountError(
            f"{recipe.weights} is a {start.design.base} at scale {start.design.scale}, and cannot start a "
            f"{design.base} at scale {design.scale}. Leave out --arch and --scale, or give it as --teacher."
        )
    network = design.build(classes, pretrained=recipe.pretrained and not (resume or start))
    if start:  # layers that a switch or the number of classes changed start afresh
        shapes = {name: value.shape for name, value in network.state_dict().items()}
        fitting = {name: value for name, value in start.network.state_dict().items() if shapes.get(name) == value.shape}
        network.load_state_dict(fitting, strict=False)
    return network, design


def _conclude(weights: Path, dataset: Dataset, history: list[Epoch]) -> Trained:
    network, _, info = load_weights(weights)
    marked = {name: _mark(network, photos, info.size) for name, photos in dataset.splits.items() if name != "train"}
    draw_results(weights.parent, history, dataset, marked, info)
    validation, test = (average_precision(marked[name]) if marked[name] else None for name in ("val", "test"))
    return Trained(weights, info, max(history, key=lambda epoch: epoch.fitness).held_out, validation, test)


def _mark(network: nn.Module, photos: list[Photo], size: int) -> list[Marked]:
    network = fused(network)
    return mark_photos(lambda image: detect(network, image, size, MIN_SCORE), photos)
