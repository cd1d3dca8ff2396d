"""Timing one setting, paced and flat out."""

from dataclasses import dataclass, replace
from typing import Any

from edgecount import __version__
from edgecount.bench.hardware import Sensors, describe_hardware
from edgecount.bench.timing import Timing, sum_up
from edgecount.bench.trial import run_trial
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions
from edgecount.sources.opening import Named, recordings
from edgecount.types import OnProgress, no_progress

MAX_SECONDS = 86400
SETTING = ("model", "backend", "precision", "input_size", "source", "size", "fps", "rule")


@dataclass(frozen=True)
class Benchmark:
    setting: dict[str, Any]
    """What ran, with every `auto` settled."""
    budget_ms: float
    paced: Timing
    flat_out: Timing | None
    """None for a camera, which sets its own pace."""

    @property
    def passed(self) -> bool:
        return self.paced.latency_ms["p99"] <= self.budget_ms

    def as_dict(self) -> dict[str, Any]:
        timings = {"paced": self.paced.as_dict(), "flat_out": self.flat_out and self.flat_out.as_dict()}
        return {**self.setting, "budget_ms": self.budget_ms, "passed": self.passed, **timings}


def benchmark(
    source: Named | None,
    options: RunOptions = RunOptions(),
    *,
    seconds: float = 10,
    on_progress: OnProgress = no_progress,
) -> Benchmark:
    """Time `edgecount.run` with these options, against their `budget_ms`. Each pass lasts at most `seconds`."""
    if not 0 < seconds <= MAX_SECONDS:
        raise EdgecountError(f"--seconds must be above 0 and at most {MAX_SECONDS}.")
    timings = {}
    passes = (False, True) if source is None or recordings(source) else (True,)
    for done, paced in enumerate(passes):
        on_progress(done, len(passes), "Paced like a camera" if paced else "Flat out")
        with Sensors() as sensors:
            trial = run_trial(source, replace(options, realtime=paced), seconds)
        timings[paced] = sum_up(trial, sensors.readings, paced=paced)
    setting = {key: trial["run"].get(key) for key in SETTING}
    return Benchmark(setting, options.budget_ms, timings[True], timings.get(False))


def context() -> dict[str, Any]:
    return {"version": __version__, "hardware": describe_hardware()}
