"""`--compare`: back ends, precisions and input sizes side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from edgecount.bench.measuring import Benchmark, benchmark
from edgecount.detection.backend import PRECISIONS
from edgecount.detection.cores import CpuPlan
from edgecount.detection.detector import Detector
from edgecount.detection.model import open_model
from edgecount.detection.processing import STRIDE
from edgecount.engine.machine import has_nvidia_gpu
from edgecount.errors import EdgecountError, extra
from edgecount.options import RunOptions
from edgecount.sources.opening import Named
from edgecount.types import OnProgress, no_progress

SIZE_SHARES = (0.75, 1.25)
FINEST_FIRST = ("fp32", "fp16", "bf16", "int8")
SAME_AP = 0.001
"""Settings that score within this of the best are as good, and the quickest of them is named."""


class Candidate(NamedTuple):
    benchmark: Benchmark
    ap50: float | None = None
    count_mae: float | None = None

    @property
    def flags(self) -> str:
        return "--backend {backend} --precision {precision} --input-size {input_size}".format(**self.benchmark.setting)

    def as_dict(self) -> dict[str, Any]:
        return self.benchmark.as_dict() | {"ap50": self.ap50, "count_mae": self.count_mae, "flags": self.flags}


@dataclass(frozen=True)
class Comparison:
    candidates: list[Candidate]
    best: Candidate | None
    """The most accurate that fits the budget. With no labels, the nearest to the model as it was trained."""
    left_out: list[str]
    """Why each other setting could not run."""

    def as_dict(self) -> dict[str, Any]:
        settings, best = [candidate.as_dict() for candidate in self.candidates], self.best and self.best.as_dict()
        return {"passed": bool(best), "best": best, "settings": settings, "left_out": self.left_out}


def compare(
    source: Named,
    options: RunOptions = RunOptions(),
    *,
    backends: Sequence[str] = (),
    precisions: Sequence[str] = (),
    sizes: Sequence[int] = (),
    labels: str | Path | None = None,
    seconds: float = 3,
    on_progress: OnProgress = no_progress,
) -> Comparison:
    """By default every installed back end in each of its precisions, at the model's size and one on either side."""
    model, candidates, left_out = open_model(options.model, options.layout), [], []
    own = model.info.size
    sizes = sizes or ([own] if model.info.frame else sorted({own, *(_rounded(own * share) for share in SIZE_SHARES)}))
    settings = [(*pair, model.at_size(size)) for pair in _pairs(backends, precisions) for size in sizes]
    if labels is not None:
        with extra("eval"):
            from edgecount.evaluation.comparison import evaluate
        from edgecount.datasets.loading import load_dataset

        load_dataset(labels)  # a mistake should show now, not after the timing
    failed: set[tuple[str, str]] = set()
    for done, (backend, precision, sized) in enumerate(settings):
        if (backend, precision) in failed:
            continue
        on_progress(done, len(settings), f"{backend}, {precision}, {sized.info.size} px")
        chosen = replace(options, backend=backend, precision=precision, input_size=sized.info.size)
        try:
            timed = benchmark(source, chosen, seconds=seconds)
        except EdgecountError as error:
            failed.add((backend, precision))
            left_out.append(f"{backend}, {precision}: {error}")
            continue
        candidate = Candidate(timed)
        if labels is not None:
            detector = Detector(sized, backend, plan=CpuPlan(precision=precision))
            scores = evaluate(labels, [detector], conf=options.conf)[0].scores
            candidate = Candidate(timed, scores.ap50, scores.mae)
        candidates.append(candidate)
    if not candidates:
        raise EdgecountError(left_out[0].partition(": ")[2] if left_out else "No back end has that precision.")
    return Comparison(candidates, _choose(candidates, own), left_out)


def _pairs(backends: Sequence[str], precisions: Sequence[str]) -> Iterator[tuple[str, str]]:
    for given, known in ((backends, PRECISIONS), (precisions, FINEST_FIRST)):
        if unknown := set(given) - set(known):
            raise EdgecountError(f"--compare cannot try {min(unknown)}. Choose from: {', '.join(known)}.")
    installed = [name for name in PRECISIONS if (has_nvidia_gpu() if name == "tensorrt" else find_spec(name))]
    for backend in backends or installed:
        yield from (
            (backend, precision) for precision in PRECISIONS[backend] if precision in (precisions or FINEST_FIRST)
        )


def _rounded(side: float) -> int:
    return max(1, round(side / STRIDE)) * STRIDE


def _choose(candidates: list[Candidate], own_size: int) -> Candidate | None:
    fitting = [candidate for candidate in candidates if candidate.benchmark.passed]
    best_ap = max((candidate.ap50 or 0 for candidate in fitting), default=0)

    def cost(candidate: Candidate) -> tuple[float, ...]:
        setting, p99_ms = candidate.benchmark.setting, candidate.benchmark.paced.latency_ms["p99"]
        if candidate.ap50 is not None:
            return candidate.ap50 < best_ap - SAME_AP, p99_ms
        return abs(setting["input_size"] - own_size), FINEST_FIRST.index(setting["precision"]), p99_ms

    return min(fitting, key=cost, default=None)
