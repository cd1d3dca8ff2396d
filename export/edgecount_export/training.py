"""Labelled photos in, weights out."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edgecount.detection.model_file import ModelInfo
from edgecount.errors import EdgecountError
from edgecount.evaluation.photos import AveragePrecision, average_precision, counting_threshold
from edgecount.sources.photos import find_photos, read_photo
from edgecount.types import Detections
from edgecount_export.augment import Sampler
from edgecount_export.dataset import Photo, detect_labelled, hold_out, load_dataset
from edgecount_export.inference import detect
from edgecount_export.learner import Learner
from edgecount_export.network import BACKBONE, Network
from edgecount_export.recipe import Recipe
from edgecount_export.weights import load_weights, read_tensors, save_weights, write_tensors

CHECKPOINT_KEY = "edgecount.checkpoint"
CHECKPOINT_VERSION = "1"
MIN_SCORE_FOR_AP = 0.01


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    held_out: AveragePrecision
    threshold: float

    @property
    def fitness(self) -> float:
        return self.held_out.ap50 + self.held_out.ap50_95


@dataclass(frozen=True)
class Trained:
    weights: Path
    info: ModelInfo
    held_out: AveragePrecision
    validation: AveragePrecision | None
    """On the dataset's own validation photos, which steer nothing. None if it has none."""


def train(
    data: str | Path,
    out: str | Path,
    recipe: Recipe = Recipe(),  # noqa: B008
    *,
    negatives: Sequence[str | Path] = (),
    resume: bool = False,
    on_step: Callable[[int, int], None] = lambda done, total: None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Trained:
    """Train on the YOLO-format dataset `data`, and keep the best weights in the folder `out`.

    `negatives` are photos, or folders of them, that hold none of the classes.
    """
    out = Path(out)
    weights, checkpoint = out / "weights.safetensors", out / "checkpoint.safetensors"
    if resume and not checkpoint.exists():
        raise EdgecountError(f"{out} holds no checkpoint to resume. Check --out, or leave out --resume.")
    if not resume and any(file.exists() for file in (weights, checkpoint, out / "model.onnx")):
        raise EdgecountError(f"{out} holds an earlier training run. Add --resume, or choose another --out.")
    dataset = load_dataset(data)
    photos, held = hold_out(dataset.train, recipe.hold_out, recipe.seed)
    empty = [Photo(path, np.zeros((0, 5))) for path in find_photos(negatives)]
    for photo in (*dataset.train, *dataset.validation, *empty):
        read_photo(photo.path)  # a damaged file must stop the run now, not hours from now

    torch.manual_seed(recipe.seed)
    steps_per_epoch = math.ceil(len(photos) / recipe.batch)
    network = _new_network(len(dataset.names), pretrained=recipe.pretrained and not resume)
    learner = Learner(network, recipe, recipe.epochs * steps_per_epoch)
    fingerprint = _fingerprint(recipe, dataset.train + empty)
    history = _resume(learner, checkpoint, fingerprint) if resume else []
    out.mkdir(parents=True, exist_ok=True)
    recipe.save(out / "recipe.yaml")

    sampler = Sampler(photos, empty, recipe.size, recipe.crop)
    for number in range(len(history) + 1, recipe.epochs + 1):
        losses = []
        for pixels, labels in _batches(sampler, recipe, number):
            losses.append(learner.step(pixels, labels))
            on_step(learner.steps, learner.total_steps)
        if not math.isfinite(sum(losses)):
            raise EdgecountError(f"Training diverged in epoch {number}. Lower the recipe's learning_rate.")
        found, true = _detect_all(learner.average, held, recipe.size)
        epoch = Epoch(number, float(np.mean(losses)), average_precision(found, true), counting_threshold(found, true))
        if all(epoch.fitness >= earlier.fitness for earlier in history):
            save_weights(weights, learner.average.state_dict(), ModelInfo(dataset.names, recipe.size, epoch.threshold))
        history.append(epoch)
        progress = json.dumps([asdict(epoch) for epoch in history])
        write_tensors(
            checkpoint, learner.state(), {CHECKPOINT_KEY: CHECKPOINT_VERSION, "run": fingerprint, "history": progress}
        )
        on_epoch(epoch)

    best, info = load_weights(weights)
    validation = average_precision(*_detect_all(best, dataset.validation, info.size)) if dataset.validation else None
    return Trained(weights, info, max(history, key=lambda epoch: epoch.fitness).held_out, validation)


def _new_network(classes: int, *, pretrained: bool) -> Network:
    try:
        return Network(classes, pretrained=pretrained)
    except OSError:
        raise EdgecountError(
            f"The backbone's weights (timm/{BACKBONE}) could not be downloaded. Connect once, or add --no-pretrained."
        ) from None


def _batches(sampler: Sampler, recipe: Recipe, epoch: int) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """They depend on the seed and the epoch alone, so a resumed run sees what an unbroken one would."""
    rng = np.random.default_rng([recipe.seed, epoch])
    mosaic = epoch <= recipe.epochs * (1 - recipe.plain_share)
    order = rng.permutation(len(sampler.photos))
    for batch in np.array_split(order, math.ceil(len(order) / recipe.batch)):
        pictures, labels = zip(
            *(sampler.sample(sampler.photos[index], rng, mosaic=mosaic) for index in batch), strict=True
        )
        yield torch.from_numpy(np.stack(pictures)), [torch.from_numpy(rows).float() for rows in labels]


def _detect_all(network: nn.Module, photos: list[Photo], size: int) -> tuple[list[Detections], list[Detections]]:
    return detect_labelled(lambda image: detect(network, image, size, MIN_SCORE_FOR_AP), photos)


def _fingerprint(recipe: Recipe, photos: list[Photo]) -> str:
    described = [asdict(recipe), [(photo.path.name, photo.labels.tolist()) for photo in photos]]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def _resume(learner: Learner, checkpoint: Path, fingerprint: str) -> list[Epoch]:
    state, metadata = read_tensors(checkpoint)
    if metadata.get(CHECKPOINT_KEY) != CHECKPOINT_VERSION:
        raise EdgecountError(f"{checkpoint} is not a checkpoint that this edgecount reads. Upgrade edgecount.")
    if metadata["run"] != fingerprint:
        raise EdgecountError(
            f"{checkpoint} was trained with other photos or settings. "
            "Resume with the same DATA, --negatives and options."
        )
    learner.restore(state)
    return [
        Epoch(**{**row, "held_out": AveragePrecision(**row["held_out"])}) for row in json.loads(metadata["history"])
    ]
