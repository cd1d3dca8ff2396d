"""`edgecount train`."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from edgecount.cli.common import Json, say, train_extra


def train(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A YOLO-format dataset: its YAML file or its folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the weights and model.onnx go.")] = Path("runs/train"),
    epochs: Annotated[int | None, typer.Option(metavar="N", help="[default: 100]")] = None,
    size: Annotated[int | None, typer.Option(metavar="PX", help="The longest side to run at.  [default: 512]")] = None,
    batch: Annotated[int | None, typer.Option(metavar="N", help="[default: 16]")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="[default: 0]")] = None,
    pretrained: Annotated[
        bool | None, typer.Option(help="Download the backbone's ImageNet weights.  [default: yes]")
    ] = None,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in YAML. The options above override them.")
    ] = None,
    negatives: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Photos with none of the classes. May be repeated.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on the run in DIR from its last epoch.")] = False,
    as_json: Json = False,
) -> None:
    """Train on labelled photos, and write a model that is ready to run."""
    from edgecount.cli.progress import Bar

    with train_extra():
        from edgecount_export import training
        from edgecount_export.onnx_export import export_model
        from edgecount_export.recipe import Recipe

    if recipe is None and resume and (out / "recipe.yaml").exists():
        recipe = out / "recipe.yaml"
    given: dict[str, Any] = {"epochs": epochs, "size": size, "batch": batch, "seed": seed, "pretrained": pretrained}
    settings = replace(
        Recipe.load(recipe) if recipe else Recipe(), **{key: value for key, value in given.items() if value is not None}
    )

    with Bar("Training") as bar:

        def on_epoch(epoch: training.Epoch) -> None:
            scores = epoch.held_out
            bar.say(
                f"Epoch {epoch.number}/{settings.epochs}: loss {epoch.loss:.3f}, "
                f"held-out AP50 {scores.ap50:.1%}, AP50-95 {scores.ap50_95:.1%}"
            )

        try:
            trained = training.train(
                data, out, settings, negatives=negatives or (), resume=resume, on_step=bar.show, on_epoch=on_epoch
            )
        except KeyboardInterrupt:
            say("Stopped. The same command with --resume carries on from the last whole epoch.")
            raise
    model = export_model(trained.weights, out / "model.onnx")
    scores = {"held_out": trained.held_out, "validation": trained.validation}
    if as_json:
        results = {name: score and asdict(score) for name, score in scores.items()}
        print(
            json.dumps(
                {"model": str(model), "weights": str(trained.weights), "threshold": trained.info.threshold, **results}
            )
        )
        return
    for name, score in scores.items():
        if score:
            print(f"{name.replace('_', '-').capitalize()} photos: AP50 {score.ap50:.1%}, AP50-95 {score.ap50_95:.1%}")
    print(f"Model: {model} (threshold {trained.info.threshold})")
