"""One timed run, in a process of its own so that its start and its memory are those of a real one."""

import json
import resource
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from edgecount.engine.machine import read_text
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions

if TYPE_CHECKING:
    from edgecount.outputs.output import Step
    from edgecount.sources.opening import Named

STAGES = ("decode", "preprocess", "inference", "postprocess", "tracking", "counting", "output")
MAX_FRAMES = 1_000_000


def run_trial(source: "Named | None", options: RunOptions, seconds: float) -> dict[str, Any]:
    """`frames` has a row for each: its number, its arrival, its latency, and each stage's time. All are seconds."""
    order = json.dumps([source, asdict(options), seconds], default=str)
    launched_s = time.monotonic()
    done = subprocess.run([sys.executable, "-m", __name__], input=order, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise EdgecountError(f"The timed run ended with status {done.returncode}. Try the same with `edgecount run`.")
    result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    if "error" in result:
        raise EdgecountError(result["error"])
    return result | {"launched_s": launched_s}


def _time_run(source: "Named | None", options: RunOptions, seconds: float) -> dict[str, Any]:
    from edgecount.outputs.report import Record
    from edgecount.running import run

    frames: list[tuple[int, float, float, dict[str, float]]] = []
    stop = threading.Event()
    timer = threading.Timer(seconds, stop.set)

    def note(step: "Step") -> None:
        if not frames:
            timer.start()
        frames.append((step.frame.number, step.frame.arrival_s, step.latency_s, step.frame.spent_s))
        if len(frames) >= MAX_FRAMES:
            stop.set()

    try:
        with tempfile.TemporaryDirectory() as folder:
            result = run(source, options, out=folder, on_step=note, stop=stop)
            with Record(folder) as record:
                description = record.description
    finally:
        timer.cancel()
    if not frames:
        raise EdgecountError("No frame came, so there is nothing to time. Check the source.")
    rows = [[*first, *(spent_s.get(stage, 0) for stage in STAGES)] for *first, spent_s in frames]
    return {"frames": rows, "count": result.summary.count, "run": description, "peak_memory_mb": _peak_memory_mb()}


def _peak_memory_mb() -> float:
    """On Linux, getrusage would count the parent's too."""
    peak = read_text("proc/self/status").partition("VmHWM:")[2].split()
    return int(peak[0]) / 1024 if peak else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20)


if __name__ == "__main__":
    _source, _options, _seconds = json.load(sys.stdin)
    try:
        print(json.dumps(_time_run(_source, RunOptions(**_options), _seconds)))
    except (EdgecountError, OSError) as error:
        print(json.dumps({"error": str(error)}))
    except KeyboardInterrupt:
        sys.exit(130)
