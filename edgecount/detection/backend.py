"""The one interface that every inference runtime sits behind."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Protocol

from numpy.typing import NDArray

from edgecount.detection.cores import CpuPlan, is_x86
from edgecount.detection.model import Model
from edgecount.detection.processing import letterbox
from edgecount.errors import EdgecountError
from edgecount.types import Image, OnProgress, Size, no_progress

BACKENDS = ("auto", "tensorrt", "openvino", "onnxruntime")
PRECISIONS = {
    "tensorrt": ("fp32", "fp16", "int8"),
    "openvino": ("fp32", "bf16", "int8"),
    "onnxruntime": ("fp32", "int8"),
}


class Session(Protocol):
    """A model at one input size."""

    def upload(self, image: Image, scaled: Size) -> None:
        """Start to move a picture that `run` will get next. Another thread may call it while `run` works."""
        ...

    def run(self, image: Image, scaled: Size, min_score: float = 0, max_iou: float = 1) -> NDArray[Any]:
        """Rows of x1, y1, x2, y2, score, class in the picture at `scaled`, best first.

        They hold until the thread's next call. It may leave out the rows that the threshold or NMS would.
        """
        ...


class Backend(Protocol):
    name: str
    precision: str
    """What it works in, once it has compiled."""

    def compile(self, size: Size) -> Session:
        """Fix the model's input to this size."""
        ...


class CpuSession:
    def __init__(self, infer: Callable[[Image], NDArray[Any]]) -> None:
        """`infer` takes padded pixels."""
        self._infer = infer

    def upload(self, image: Image, scaled: Size) -> None:
        """The picture is in the CPU's memory already."""

    def run(self, image: Image, scaled: Size, min_score: float = 0, max_iou: float = 1) -> NDArray[Any]:
        return self._infer(letterbox(image, scaled))


def cpu_backend() -> str:
    """On x86 OpenVINO is the faster. Elsewhere edgecount does not install it."""
    return "openvino" if is_x86() and find_spec("openvino") else "onnxruntime"


def open_backend(name: str, model: Model, on_progress: OnProgress = no_progress, plan: CpuPlan = CpuPlan()) -> Backend:
    """Imports only the runtime that it opens. Here `auto` is the CPU's best."""
    name = cpu_backend() if name == "auto" else name
    if name not in BACKENDS:
        raise EdgecountError(f"There is no back end {name}. Choose from: {', '.join(BACKENDS)}.")
    if plan.precision not in ("auto", *PRECISIONS[name]):
        raise EdgecountError(f"{name} has no {plan.precision}. Give --precision one of: {', '.join(PRECISIONS[name])}.")
    if name == "tensorrt":
        from edgecount.detection.tensorrt_backend import TensorRtBackend

        return TensorRtBackend(model, on_progress, plan.precision)
    if plan.precision not in ("auto", "int8") and model.is_int8:
        raise EdgecountError(
            f"{model.name} is an INT8 model. For {plan.precision}, give the one that it was made from."
        )
    if not find_spec(name):
        raise EdgecountError(f"{name} is not installed. Run `pip install {name}`, or use --backend auto.")
    if name == "openvino":
        from edgecount.detection.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(model, plan)
    from edgecount.detection.onnxruntime_backend import OnnxRuntimeBackend

    return OnnxRuntimeBackend(model, plan)
