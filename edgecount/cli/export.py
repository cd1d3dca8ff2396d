"""`edgecount export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Json, train_extra
from edgecount.errors import EdgecountError


def export(
    weights: Annotated[Path, typer.Argument(metavar="WEIGHTS", help="A weights.safetensors from `edgecount train`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR|FILE", help="A folder, or an .onnx file.  [default: beside the weights]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn trained weights into a fused ONNX model, checked against PyTorch."""
    model = (
        weights.with_suffix(".onnx") if out is None else out if out.suffix.lower() == ".onnx" else out / "model.onnx"
    )
    if model.exists() and model != weights:
        raise EdgecountError(f"{model} exists already, and is never overwritten. Remove it, or choose another --out.")
    with train_extra():
        from edgecount_export.onnx_export import export_model

    export_model(weights, model)
    print(json.dumps({"model": str(model)}) if as_json else f"Model: {model} (it agrees with PyTorch)")
