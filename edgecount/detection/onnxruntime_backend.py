"""ONNX Runtime on the CPU."""

import os
from pathlib import Path

from edgecount.detection.backend import Infer
from edgecount.detection.model_file import INPUT_NAME, not_a_model
from edgecount.types import Size

# Its official builds upload usage events, on Linux too, unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Threads may spin between a frame's layers, but not between frames, when the decoder needs the core.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base class
            raise not_a_model(model) from error
        self.metadata = self._session.get_modelmeta().custom_metadata_map

    def compile(self, size: Size) -> Infer:
        """One session serves every size: it plans its memory on the first run of each."""
        return lambda pixels: self._session.run(None, {INPUT_NAME: pixels[None]})[0][0]
