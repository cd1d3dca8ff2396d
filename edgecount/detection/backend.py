"""The one interface that every inference runtime sits behind."""

import platform
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from edgecount.errors import EdgecountError
from edgecount.types import Image, Size

Infer = Callable[[Image], NDArray[Any]]
"""Padded pixels to rows of x1, y1, x2, y2, score, class. The rows are valid until the next call."""


class Backend(Protocol):
    name: str
    metadata: Mapping[str, str]

    def compile(self, size: Size) -> Infer:
        """Fix the model's input to this size."""
        ...


def open_backend(name: str, model: Path) -> Backend:
    """Imports only the runtime that it opens."""
    if name == "auto":
        # On x86 OpenVINO is the faster (docs/benchmarks.md). Elsewhere edgecount does not install it.
        name = (
            "openvino" if find_spec("openvino") and platform.machine().lower() in ("x86_64", "amd64") else "onnxruntime"
        )
    if name == "tensorrt":
        raise EdgecountError("This release has no TensorRT back end. Use --backend auto, which runs on the CPU.")
    if name not in ("openvino", "onnxruntime"):
        raise EdgecountError(f"There is no back end {name}. Choose auto, openvino or onnxruntime.")
    if not find_spec(name):
        raise EdgecountError(f"{name} is not installed. Run `pip install {name}`, or use --backend auto.")
    if name == "openvino":
        from edgecount.detection.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(model)
    from edgecount.detection.onnxruntime_backend import OnnxRuntimeBackend

    return OnnxRuntimeBackend(model)
