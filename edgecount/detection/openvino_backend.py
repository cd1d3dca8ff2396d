"""OpenVINO on the CPU."""

import io
import sys
import threading
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecount.detection.backend import CpuSession
from edgecount.detection.cores import CpuPlan
from edgecount.detection.model import Model
from edgecount.detection.model_file import cannot_run
from edgecount.engine.cache import cache_folder, digest
from edgecount.errors import EdgecountError
from edgecount.files import write_whole
from edgecount.types import Image, Size

# Importing openvino imports its model converter, which reports usage to Intel. It does without the converter
# if that cannot be imported, and None in sys.modules makes it so.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]

import openvino  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]


class OpenVinoBackend:
    name = "openvino"

    def __init__(self, model: Model, plan: CpuPlan) -> None:
        self._core, self._path, self._plan = openvino.Core(), model.path, plan
        has_bf16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if plan.precision == "bf16" and not has_bf16:
            raise EdgecountError("This CPU has no bfloat16. Give another --precision.")
        self.precision = "int8" if model.is_int8 else "bf16" if has_bf16 and plan.precision != "fp32" else "fp32"
        self._content, self._model = model.content, None if plan.cached else self._read(model.content)

    def compile(self, size: Size) -> CpuSession:
        plan = self._plan
        # Pinned threads would be stuck behind the decoder on a small machine.
        config: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        if plan.threads:
            config |= {"NUM_STREAMS": str(plan.workers), "INFERENCE_NUM_THREADS": plan.workers * plan.threads}
        if self.precision != "bf16":
            config["INFERENCE_PRECISION_HINT"] = "f32"
        compiled = self._from_cache(size, config) if plan.cached else self._compile(size, config)
        own = threading.local()

        def infer(image: Image) -> NDArray[Any]:
            if not hasattr(own, "request"):
                own.request = compiled.create_infer_request()
                own.pixels = own.request.get_input_tensor().data[0]
            np.copyto(own.pixels, image)
            own.request.infer(share_outputs=True)
            return np.asarray(own.request.get_output_tensor().data[0])

        return CpuSession(infer)

    def _read(self, content: bytes) -> Any:
        try:
            # Only the ONNX reader is offered the file. The others print errors of their own.
            reader = openvino.frontend.FrontEndManager().load_by_framework("onnx")
            return reader.convert(reader.load(io.BytesIO(content)))
        except Exception as error:  # its errors share no narrower base class
            raise cannot_run(self._path, "OpenVINO", error) from error

    def _compile(self, size: Size, config: dict[str, Any]) -> Any:
        model = self._model.clone() if self._model else self._read(self._content)
        try:
            model.reshape([1, size.height, size.width, 3])
            return self._core.compile_model(model, "CPU", config)
        except RuntimeError as error:
            raise cannot_run(self._path, "OpenVINO", error) from error

    def _from_cache(self, size: Size, config: dict[str, Any]) -> Any:
        """Compiling takes as long as all the rest of a run's start. The hash shows a file that a power cut spoilt."""
        cpu = [self._core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        name = digest(self._content, size, config, cpu, openvino.__version__)
        with suppress(OSError, RuntimeError):
            check, _, saved = (cache_folder("openvino") / name).read_bytes().partition(b"\n")
            if check.decode("latin-1") == digest(saved):
                return self._core.import_model(saved, "CPU", config)
        compiled = self._compile(size, config)
        with suppress(OSError, RuntimeError):
            saved = compiled.export_model().getvalue()
            write_whole(cache_folder("openvino") / name, b"%s\n%s" % (digest(saved).encode(), saved))
        return compiled
