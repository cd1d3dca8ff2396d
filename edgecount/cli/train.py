"""`edgecount train`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Json, choice, say
from edgecount.errors import EdgecountError, extra


def train(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder of photos with YOLO, VOC or COCO labels.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the weights and model.onnx go.")] = Path("runs/train"),
    arch: Annotated[
        str | None, choice("NAME", "mobilenet (the default), yolo-c, cotton-yolo, cane-yolo, yolov7 or yolov8n.")
    ] = None,
    scale: Annotated[str | None, choice("n|s|full", "[default: n, or full for yolov8n and cotton-yolo]")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="[default: 100]")] = None,
    size: Annotated[int | None, typer.Option(metavar="PX", help="The longest side to run at.  [default: 512]")] = None,
    batch: Annotated[int | None, typer.Option(metavar="N", help="[default: 16]")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="[default: 0]")] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Fine-tune a bundled model, or your own weights.")
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Also learn from this model, of any architecture.")
    ] = None,
    pretrained: Annotated[
        bool | None, typer.Option(help="Download mobilenet's ImageNet weights.  [default: yes]")
    ] = None,
    deformable: Annotated[str | None, choice("none|v1|v2", "For the YOLOv7 family.")] = None,
    attention: Annotated[str | None, choice("NAME", "none, se, cbam, ca or simam. For the YOLO families.")] = None,
    neck: Annotated[str | None, choice("plain|gd", "For the YOLOv8n family.")] = None,
    loss: Annotated[str | None, choice("NAME", "wiou3 (the default), wiou2, wiou1, ciou, diou, eiou or siou.")] = None,
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="A paper's preset, or settings in YAML. Options override them."),
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any recipe setting. May be repeated.")
    ] = None,
    negatives: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Photos with none of the classes. May be repeated.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on the run in DIR from its last epoch.")] = False,
    as_json: Json = False,
) -> None:
    """Train on labelled photos, and write a model that is ready to run."""
    arguments = dict(locals())
    from edgecount.cli.progress import Bar

    with extra("train"):
        from edgecount_export import training
        from edgecount_export.checkpoint import Epoch
        from edgecount_export.onnx_export import export_model
        from edgecount_export.recipe import Recipe

    if recipe is None and resume and (out / "recipe.yaml").exists():
        recipe = str(out / "recipe.yaml")
    given = {key: arguments[key] for key in asdict(Recipe()) if arguments.get(key) is not None}
    settings = (Recipe.load(recipe) if recipe else Recipe()).changed(dict(map(_setting, changes or ())) | given)

    with Bar("Training") as bar:

        def on_epoch(epoch: Epoch) -> None:
            scores = epoch.held_out
            bar.say(
                f"Epoch {epoch.number}/{settings.epochs}: loss {epoch.loss:.3f}, "
                f"held-out AP50 {scores.ap50:.1%}, AP50-95 {scores.ap50_95:.1%}"
            )

        try:
            trained = training.train(
                data,
                out,
                settings,
                negatives=negatives or (),
                resume=resume,
                on_start=lambda lines: bar.say("\n".join(lines)),
                on_step=bar.show,
                on_epoch=on_epoch,
            )
        except KeyboardInterrupt:
            say("Stopped. The same command with --resume carries on from the last whole epoch.")
            raise
    if trained is None:
        return
    model = export_model(trained.weights, out / "model.onnx")
    scores = {"held_out": trained.held_out, "validation": trained.validation, "test": trained.test}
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


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise EdgecountError(f"--set takes a setting and its value, as in mixup=0.15, not {text}.")
    return key.strip().lower().replace("-", "_"), value.strip()
