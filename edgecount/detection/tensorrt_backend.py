"""TensorRT on an NVIDIA GPU."""

from edgecount.detection.model import Model
from edgecount.engine.builder import engine_for
from edgecount.engine.gpu import open_gpu
from edgecount.engine.runner import Runner
from edgecount.types import OnProgress, Size


class TensorRtBackend:
    name = "tensorrt"

    def __init__(self, model: Model, on_progress: OnProgress, precision: str) -> None:
        self.precision = self._asked = precision
        self._model, self._on_progress, self._gpu = model, on_progress, open_gpu(on_progress)

    def compile(self, size: Size) -> Runner:
        """Builds the engine, if the cache has none."""
        engine = engine_for(self._model, size, self._on_progress, self._asked)
        self.precision = engine.key.precision
        return Runner(self._gpu, engine.path.read_bytes())
