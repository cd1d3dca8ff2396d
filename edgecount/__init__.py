"""Detect, track and count crops along a row. docs/python.md shows this API in use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from edgecount.batch.batching import run_batch as run_batch
    from edgecount.bench.comparing import compare as compare
    from edgecount.bench.measuring import benchmark as benchmark
    from edgecount.counting.identities import IdentityCounter as IdentityCounter
    from edgecount.counting.landmarks import MapCounter as MapCounter
    from edgecount.counting.line import LineCounter as LineCounter
    from edgecount.detection.detector import Detector as Detector
    from edgecount.detection.model import open_model as open_model
    from edgecount.engine.builder import build_engine as build_engine
    from edgecount.errors import EdgecountError as EdgecountError
    from edgecount.evaluation.comparison import evaluate as evaluate
    from edgecount.graphs.cpu_int8 import export_int8 as export_int8
    from edgecount.options import BuildOptions as BuildOptions
    from edgecount.options import RunOptions as RunOptions
    from edgecount.outputs.report import Record as Record
    from edgecount.running import run as run
    from edgecount.stills import count_photos as count_photos
    from edgecount.survey.exports import write_survey as write_survey
    from edgecount.survey.options import SurveyOptions as SurveyOptions
    from edgecount.survey.surveying import survey_plots as survey_plots
    from edgecount.tracking.bytetrack import ByteTracker as ByteTracker
    from edgecount.tracking.bytetrack import TrackerSettings as TrackerSettings
    from edgecount.types import Detections as Detections

# Each name is imported on first use, which keeps `edgecount --help` quick.
_HOMES = {
    "BuildOptions": "options",
    "ByteTracker": "tracking.bytetrack",
    "Detections": "types",
    "Detector": "detection.detector",
    "EdgecountError": "errors",
    "IdentityCounter": "counting.identities",
    "LineCounter": "counting.line",
    "MapCounter": "counting.landmarks",
    "Record": "outputs.report",
    "RunOptions": "options",
    "SurveyOptions": "survey.options",
    "TrackerSettings": "tracking.bytetrack",
    "benchmark": "bench.measuring",
    "build_engine": "engine.builder",
    "compare": "bench.comparing",
    "count_photos": "stills",
    "evaluate": "evaluation.comparison",
    "export_int8": "graphs.cpu_int8",
    "open_model": "detection.model",
    "run": "running",
    "run_batch": "batch.batching",
    "survey_plots": "survey.surveying",
    "write_survey": "survey.exports",
}
__all__ = [name for name in _HOMES if name not in ("evaluate", "survey_plots", "write_survey")]  # those need extras


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgecount' has no attribute {name!r}")
    return getattr(import_module(f"edgecount.{_HOMES[name]}"), name)
