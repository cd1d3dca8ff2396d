"""Rounding a network's weights to INT8 with the least harm."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from edgecount.detection.model_file import INPUT_NAME
from edgecount.detection.onnxruntime_backend import open_session
from edgecount.types import Floats, Image

LEVELS = 64
"""Each way from zero: without VNNI, x86 sums of full 8-bit products saturate."""
FRAMES = 32
DAMPING = 0.01
MAX_CHANNELS = 1024


def round_weights(model: onnx.ModelProto, layers: Sequence[str], frames: Sequence[Image]) -> None:
    """Put the weights of these convolutions on their INT8 grids, in place.

    Inputs go together, so one weight's error is made up for in those not yet rounded (Frantar et al. 2023), and what
    is left of it on average in the bias (Nagel et al. 2019).
    """
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    uses = [name for node in model.graph.node for name in node.input]
    nodes = [
        node
        for node in model.graph.node
        if node.name in layers
        and node.op_type == "Conv"
        and len(node.input) == 3
        and all(name in tensors and uses.count(name) == 1 for name in node.input[1:])
    ]
    moments = _moments(model, sorted({node.input[0] for node in nodes}), frames[:: max(1, len(frames) // FRAMES)])
    for node in nodes:
        weights, bias = (numpy_helper.to_array(tensors[name]).astype(np.float64) for name in node.input[1:])
        mean, covariance = moments[node.input[0]]
        flat = weights.reshape(*weights.shape[:2], -1)
        groups = len(mean) // flat.shape[1]
        rounded = _round(flat, covariance if groups == 1 else None)
        means = np.repeat(mean.reshape(groups, -1), len(flat) // groups, 0)
        bias -= ((rounded - flat).sum(2) * means).sum(1)
        for name, values in zip(node.input[1:], (rounded.reshape(weights.shape), bias), strict=True):
            tensors[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))


def _moments(model: onnx.ModelProto, names: list[str], frames: Sequence[Image]) -> dict[str, tuple[Floats, Floats]]:
    """The mean and the covariance of each map's channels."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    del probed.graph.output[:]
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, means, squares = open_session(probed.SerializeToString()), [0.0] * len(names), [0.0] * len(names)
    for frame in frames if names else ():
        for index, values in enumerate(session.run(None, {INPUT_NAME: frame[None]})):
            cells = values[0].reshape(values.shape[1], -1).astype(np.float64)
            means[index] += cells.mean(1) / len(frames)
            squares[index] += cells @ cells.T / (cells.shape[1] * len(frames))
    return {
        name: (np.asarray(mean), square - np.outer(mean, mean))
        for name, mean, square in zip(names, means, squares, strict=True)
    }


def _round(weights: Floats, covariance: Floats | None) -> Floats:
    """Outputs x inputs x taps. Each output's largest weight sets its grid, so that one stays as it is."""
    step = np.maximum(np.abs(weights).max((1, 2), keepdims=True), 1e-12) / LEVELS
    levels = weights / step
    if covariance is None or len(covariance) > MAX_CHANNELS:
        return np.asarray(levels.round() * step)
    damped = covariance + np.eye(len(covariance)) * (DAMPING * np.diag(covariance).mean() + 1e-6)
    factor, largest = np.linalg.cholesky(np.linalg.inv(damped)).T, np.abs(levels) > LEVELS - 1e-6
    plain = levels.round()
    for index in range(len(factor)):
        chosen = np.where(largest[:, index], plain[:, index], levels[:, index].round().clip(-LEVELS, LEVELS))
        error = (levels[:, index] - chosen) / factor[index, index]
        levels[:, index] = chosen
        levels[:, index + 1 :] -= error[:, None] * factor[index, index + 1 :, None]
    return np.asarray(levels * step)
