"""INT8 for the CPU, by ONNX Runtime's own quantiser. OpenVINO runs the result in INT8 too."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import TensorProto

from edgecount.detection.backend import open_backend
from edgecount.detection.model import Model, open_model
from edgecount.detection.model_file import INPUT_NAME
from edgecount.detection.onnx_file import metadata
from edgecount.detection.onnxruntime_backend import NO_SUCH_OPERATOR
from edgecount.detection.processing import padded
from edgecount.engine.proof import Proof, prove
from edgecount.engine.samples import calibration_frames
from edgecount.errors import EdgecountError, refuse_to_overwrite
from edgecount.files import write_whole
from edgecount.graphs.graph import CONVOLUTIONS, ancestors, is_quantised, with_opset
from edgecount.graphs.rounding import round_weights
from edgecount.types import Image, Size

PER_CHANNEL_OPSET = 13
OPERATORS = ["Conv", "Add", "Relu", "Concat", "MaxPool", "Resize"]
"""With those between the convolutions, a runtime can stay in INT8 from one to the next."""


def export_int8(model: str | Path | Model, photos: Sequence[str | Path], out: str | Path) -> Proof:
    """Write the model file `out`, but only if its detections are near the float model's on photos kept back."""
    source, out = open_model(model), Path(out)
    refuse_to_overwrite(out)
    size = padded(source.info.scaled(Size(4, 3)))
    calibration, kept_back = calibration_frames(photos, size)
    quantised = replace(source, content=_quantise(source, calibration))
    try:
        sessions = open_backend("auto", quantised).compile(size), open_backend("onnxruntime", source).compile(size)
        proof = prove(*sessions, kept_back, source.info.threshold, "int8")
    except EdgecountError as error:
        raise EdgecountError(
            f"The INT8 model was not written. {error} Give more photos, or keep the float model."
        ) from None
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, quantised.content)
    return proof


def _quantise(source: Model, frames: list[Image]) -> bytes:
    from onnxruntime import quantization  # after the back end has turned telemetry off

    graph = source.graph()
    if is_quantised(graph) or any(tensor.data_type == TensorProto.FLOAT16 for tensor in graph.graph.initializer):
        raise EdgecountError(f"{source.path} is FP16 or INT8 already. Give its FP32 export.")
    graph = with_opset(graph, PER_CHANNEL_OPSET)
    for index, node in enumerate(graph.graph.node):
        node.name = f"node_{index}"
    # Boxes need their precision, so the last convolutions and the decoding stay in FP32.
    inputs = [name for node in graph.graph.node if node.op_type in CONVOLUTIONS for name in node.input]
    inner = [node.name for node in ancestors(list(graph.graph.node), inputs) if node.op_type in OPERATORS]

    class Frames(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds: Iterator[dict[str, Image]] = ({INPUT_NAME: frame[None]} for frame in frames)

        def get_next(self) -> dict[str, Image] | None:
            return next(self.feeds, None)

    logging.disable(logging.WARNING)  # it advises on the root logger
    try:
        round_weights(graph, inner, frames)
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                graph,
                f"{folder}/int8.onnx",
                Frames(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                reduce_range=True,  # to `rounding.LEVELS`
                nodes_to_quantize=inner,
                op_types_to_quantize=OPERATORS,
                extra_options={"CalibMovingAverage": True},
            )
            result = onnx.load(f"{folder}/int8.onnx")
    except NO_SUCH_OPERATOR:
        raise EdgecountError(
            "This ONNX Runtime cannot calibrate a deformable model. Use Python 3.11 or later."
        ) from None
    finally:
        logging.disable(logging.NOTSET)
    onnx.helper.set_model_props(result, metadata(source.graph()))
    content: bytes = result.SerializeToString()
    return content
