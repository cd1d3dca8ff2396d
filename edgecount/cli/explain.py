"""`edgecount explain`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Conf, Json
from edgecount.errors import EdgecountError, extra, refuse_to_overwrite
from edgecount.options import check_conf


def explain(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO")],
    model: Annotated[
        str, typer.Option("--model", "--weights", metavar="NAME|FILE", help="A bundled model, or a weights file.")
    ] = "cotton",
    conf: Conf = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the pictures go.")] = Path("runs/explain"),
    as_json: Json = False,
) -> None:
    """Draw a Grad-CAM heat map for each detection layer."""
    check_conf(conf)
    if Path(model).suffix.lower() == ".onnx":
        raise EdgecountError(f"Grad-CAM needs the weights that {model} was exported from. Give that .safetensors file.")
    from edgecount.sources.photos import read_photo, write_photo

    image = read_photo(photo)
    with extra("train"):
        from edgecount_export.explain import grad_cam, overlay

    maps = {out / f"{photo.stem}-stride-{heat.stride}.png": heat for heat in grad_cam(model, image, conf)}
    refuse_to_overwrite(*maps)
    for path, heat in maps.items():
        write_photo(path, overlay(image, heat))
    layers = [{"file": str(path), "stride": heat.stride, "cells": heat.cells} for path, heat in maps.items()]
    print(json.dumps({"layers": layers}) if as_json else "\n".join(map(str, maps)))
