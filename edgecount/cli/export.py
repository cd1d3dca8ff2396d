"""`edgecount export`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Json, Layout, describe_proof
from edgecount.errors import EdgecountError, extra, refuse_to_overwrite


def export(
    weights: Annotated[
        Path,
        typer.Argument(
            metavar="WEIGHTS", help="Weights from `edgecount train`, or a bundled name. For --int8, ONNX too."
        ),
    ],
    int8: Annotated[
        list[Path] | None, typer.Option(metavar="PHOTOS", help="Quantise for the CPU, on these photos of your crop.")
    ] = None,
    layout: Layout = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR|FILE", help="A folder, or an .onnx file.  [default: beside the weights]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn trained weights into a fused ONNX model, checked against PyTorch, or a model into INT8."""
    if out is None:
        model = weights.with_name(f"{weights.stem}{'-int8' if int8 else ''}.onnx")
    else:
        model = out if out.suffix.lower() == ".onnx" else out / "model.onnx"
    if weights.suffix.lower() == ".onnx" and not int8:
        raise EdgecountError(f"{weights} is a model already. Use it with --model, or quantise it with --int8 PHOTOS.")
    refuse_to_overwrite(model)
    if not int8:
        _export_weights(weights, model)
        print(json.dumps({"model": str(model)}) if as_json else f"Model: {model} (it agrees with PyTorch)")
        return
    from edgecount.detection.model import open_model
    from edgecount.graphs.cpu_int8 import export_int8

    with tempfile.TemporaryDirectory() as folder:
        source = _export_weights(weights, Path(folder, "model.onnx")) if weights.suffix == ".safetensors" else weights
        proof = export_int8(open_model(str(source), layout), int8, model)._asdict()
    print(json.dumps({"model": str(model), **proof}) if as_json else f"Model: {model}\n{describe_proof(proof)}")


def _export_weights(weights: Path, model: Path) -> Path:
    with extra("train"):
        from edgecount_export.onnx_export import export_model

    return export_model(weights, model)
