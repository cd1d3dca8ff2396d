"""ONNX Runtime on the CPU."""

import os

from edgecount.detection.backend import CpuSession
from edgecount.detection.cores import CpuPlan
from edgecount.detection.model import Model
from edgecount.detection.model_file import INPUT_NAME, cannot_run
from edgecount.types import Size

# Its official builds upload usage events, on Linux too, unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

NO_SUCH_OPERATOR = errors.NotImplemented


def open_session(model: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4
    # Threads may spin between a frame's layers, but not between frames, when the decoder needs the core.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, model: Model, plan: CpuPlan) -> None:
        self._model, self._session, self.precision = model, None, "int8" if model.is_int8 else "fp32"
        # The workers share one pool, and each works as one of its threads.
        self._threads = plan.threads and plan.workers * (plan.threads - 1) + 1
        try:
            self._session = open_session(model.content, self._threads)
        except Exception as error:  # its errors share no narrower base class
            # 1.23, the last release for Python 3.10, has no DeformConv.
            if not (isinstance(error, NO_SUCH_OPERATOR) and "DeformConv" in str(error)):
                raise cannot_run(model.path, "ONNX Runtime", error) from error

    def compile(self, size: Size) -> CpuSession:
        """One session serves every size, unless the graph has to be rewritten."""
        session = self._session or self._with_grid_sample(size)
        return CpuSession(lambda pixels: session.run(None, {INPUT_NAME: pixels[None]})[0][0])

    def _with_grid_sample(self, size: Size) -> onnxruntime.InferenceSession:
        from edgecount.graphs.deformable import rewrite_deformable
        from edgecount.graphs.graph import Graph

        graph = Graph(self._model.graph(), size)
        rewrite_deformable(graph, "gridsample")
        return open_session(graph.serialise(), self._threads)
