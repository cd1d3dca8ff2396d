"""From a model file to the fastest engine that gives the same detections."""

import logging
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgecount.detection.backend import open_backend
from edgecount.detection.model import Model, open_model
from edgecount.detection.processing import NMS_IOU, padded
from edgecount.engine.cache import digest, only_builder
from edgecount.engine.compiler import compile_engine
from edgecount.engine.gpu import Gpu, open_gpu
from edgecount.engine.native import source_version
from edgecount.engine.proof import prove
from edgecount.engine.runner import Runner
from edgecount.engine.samples import calibration_frames, photo_frames, rendered_frames
from edgecount.engine.store import Engine, Key, Store
from edgecount.errors import EdgecountError
from edgecount.graphs.deformable import has_deformable, rewrite_deformable
from edgecount.graphs.graph import Graph, is_quantised, with_opset
from edgecount.options import DEFORM_FORMS, BuildOptions
from edgecount.types import Image, OnProgress, Size, no_progress

HALF_QDQ_OPSET = 19
WARM_UP_RUNS = 30
TIMED_RUNS = 100

_log = logging.getLogger(__name__)


def build_engine(
    model: str | Path | Model = "cotton",
    options: BuildOptions = BuildOptions(),
    on_progress: OnProgress = no_progress,
) -> Engine:
    """Build the engine, or find it in the cache. Runs of this model at this size take it from then on."""
    opened = open_model(model)
    size = padded(opened.info.scaled(Size(*options.size)))
    return _build(open_gpu(on_progress), opened, size, options, on_progress)


def engine_for(model: Model, size: Size, on_progress: OnProgress, precision: str = "auto") -> Engine:
    """The engine last built for this input size, or a new one. Another `precision` leaves that choice alone."""
    gpu, store, options = open_gpu(on_progress), Store(model, size), BuildOptions()
    chosen = store.chosen()
    if precision not in ("auto", chosen and chosen.precision):
        if precision == "int8":
            raise EdgecountError(
                "An INT8 engine needs photos. Run: edgecount build --precision int8 --calibration PHOTOS"
            )
        other = _build(gpu, model, size, replace(options, precision=precision), on_progress)
        store.choose(chosen or replace(other.key, precision=options.precision))
        return other
    if chosen:
        wanted = _key(gpu, chosen.precision, chosen.calibration, chosen.deform)
        if engine := store.find(wanted):
            return engine
        if chosen.precision != "int8":  # the calibration photos are not kept
            options = replace(options, precision=chosen.precision)
        _log.warning(f"{_why_stale(chosen, wanted)} Building it again, in {options.precision.upper()}.")
    else:
        _log.warning(f"Building the engine for {model.name} at {size.width}x{size.height}. It takes minutes, once.")
    return _build(gpu, model, size, options, on_progress)


def typed_graphs(model: Model, size: Size, precision: str, calibration: Sequence[Image]) -> Callable[[str], Graph]:
    """Gives the model in this precision, for each form of deformable convolution."""
    # This imports ONNX Runtime, which a run from the cache does without.
    from edgecount.graphs.precision import measure_ranges, to_half, to_int8

    source, ranges = model.graph(), None
    if precision == "int8":
        source = with_opset(source, HALF_QDQ_OPSET)
        runnable = Graph(source, size)
        rewrite_deformable(runnable, "gridsample")
        ranges = measure_ranges(Graph(source, size), runnable, calibration)

    def in_form(form: str) -> Graph:
        graph = Graph(source, size)
        if ranges:
            to_int8(graph, ranges)
        if precision != "fp32":
            to_half(graph)
        rewrite_deformable(graph, form)
        return graph

    return in_form


def _key(gpu: Gpu, precision: str, calibration: str, deform: str) -> Key:
    plugin = "" if gpu.why_no_plugin else source_version()
    return Key(precision, calibration, deform, f"{gpu.name} (sm_{gpu.architecture})", gpu.tensorrt_version, plugin)


def _why_stale(built: Key, wanted: Key) -> str:
    if (built.gpu, built.tensorrt) != (wanted.gpu, wanted.tensorrt):
        return (
            f"The engine is for TensorRT {built.tensorrt} on {built.gpu}, "
            f"and this is TensorRT {wanted.tensorrt} on {wanted.gpu}."
        )
    return (
        "The engine is missing or damaged." if built == wanted else "The engine is for another version of the plugin."
    )


def _build(gpu: Gpu, model: Model, size: Size, options: BuildOptions, on_progress: OnProgress) -> Engine:
    if is_quantised(model.graph()):
        raise EdgecountError(f"{model.path} is quantised for the CPU. Give the float model, with --precision int8.")
    calibration, kept_back = calibration_frames(options.calibration, size) if options.calibration else ([], [])
    key = _key(gpu, options.precision, digest(*(frame.tobytes() for frame in calibration)), options.deform)
    samples = kept_back + (photo_frames(options.samples, size) if options.samples else [])
    store = Store(model, size)
    with only_builder():
        engine = store.find(key)
        if not engine or options.samples:
            trial = _Trial(gpu, model, size, options.precision, samples or rendered_frames(size))
            if engine:  # new samples are a new check
                report = {**engine.report, **trial.check(engine.path.read_bytes())}
                engine = store.add(key, engine.path.read_bytes(), report)
            else:
                on_progress(0, None, "Preparing the graph")
                graphs = typed_graphs(model, size, options.precision, calibration)
                engine = store.add(key, *_fastest(gpu, graphs, _forms(model, options), trial, on_progress))
        store.choose(key)
    return engine


def _forms(model: Model, options: BuildOptions) -> Sequence[str]:
    if not has_deformable(model.graph()):
        return ["none"]
    return DEFORM_FORMS if options.deform == "auto" else [options.deform]


class _Trial:
    def __init__(self, gpu: Gpu, model: Model, size: Size, precision: str, samples: list[Image]) -> None:
        backend = open_backend("onnxruntime", model)
        self._gpu, self._size, self.precision, self._samples = gpu, size, precision, samples
        self._reference, self._threshold = backend.compile(size), model.info.threshold

    def check(self, engine: bytes) -> dict[str, Any]:
        """Prove the engine, and then time it from a frame in host memory to its final boxes."""
        with closing(Runner(self._gpu, engine)) as runner:
            proof = prove(runner, self._reference, self._samples, self._threshold, self.precision)
            times_ms = []
            for _ in range(WARM_UP_RUNS + TIMED_RUNS):
                start_s = time.perf_counter()
                runner.run(self._samples[0], self._size, self._threshold, NMS_IOU)
                times_ms.append(1000 * (time.perf_counter() - start_s))
        return {
            "input": list(self._size),
            "ms": round(statistics.median(times_ms[WARM_UP_RUNS:]), 3),
            **proof._asdict(),
        }


def _fastest(
    gpu: Gpu, graphs: Callable[[str], Graph], forms: Sequence[str], trial: _Trial, on_progress: OnProgress
) -> tuple[bytes, dict[str, Any]]:
    built, refused = {}, {}
    for form in forms:
        try:
            if form == "plugin" and gpu.why_no_plugin:
                raise EdgecountError(gpu.why_no_plugin)
            label = "Building the engine" + (f" ({form})" if form in DEFORM_FORMS else "")
            engine = compile_engine(gpu, graphs(form).serialise(), label, on_progress)
            on_progress(0, None, "Checking the engine")
            built[form] = engine, trial.check(engine)
        except EdgecountError as error:
            refused[form] = str(error)
    if not built:
        reasons = " ".join(f"{form}: {reason}" if len(forms) > 1 else reason for form, reason in refused.items())
        finer = {"int8": " Try more calibration photos, or --precision fp16.", "fp16": " Try --precision fp32."}
        raise EdgecountError(
            f"No engine was kept. {reasons}{finer.get(trial.precision, '') if 'differ' in reasons else ''}"
        )
    best = min(built, key=lambda form: built[form][1]["ms"])
    engine, report = built[best]
    timed = {form: checked["ms"] for form, (_, checked) in built.items()}
    return engine, {**report, "deform": best, "timed_ms": timed, "refused": refused}
