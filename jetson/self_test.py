"""Builds, checks and times everything on this device, and writes a report.

    ~/.local/share/edgecount/bin/python jetson/self_test.py [--camera 0] [--out self-test]

The exit status is 1 if any step fails or misses its target. Stop the service first: it holds the camera and the GPU.
"""

import argparse
import json
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import edgecount
from edgecount.cli.progress import Bar
from edgecount.demo import render_demo
from edgecount.doctor import examine
from edgecount.errors import refuse_to_overwrite

P99_TARGET_MS = {"cotton": 8.0, "cotton-dcn": 33.0}
"""For an Orin Nano, from a frame's arrival to its count."""
COUNT_TOLERANCE = 0.05
CAMERA_S = 20.0


class Step(NamedTuple):
    name: str
    passed: bool
    result: str
    details: dict[str, Any]


Outcome = tuple[bool, str, dict[str, Any]]


def build(model: str, options: edgecount.BuildOptions) -> Outcome:
    with Bar("Building") as bar:
        report = edgecount.build_engine(model, options, bar.show).report
    times = ", ".join(f"{form} {ms:.2f} ms" for form, ms in report["timed_ms"].items()).removeprefix("none ")
    refusals = "".join(f" Not used, {form}: {reason}" for form, reason in report["refused"].items())
    return not refusals, f"{times}. {report['agreement']:.1%} of boxes agree.{refusals}", report


def count(model: str, video: Path) -> Outcome:
    on_cpu, on_gpu = (
        edgecount.run(video, edgecount.RunOptions(model, backend), out=tempfile.mkdtemp(dir=video.parent)).summary
        for backend in ("onnxruntime", "tensorrt")
    )
    passed = abs(on_gpu.count - on_cpu.count) <= max(1, COUNT_TOLERANCE * on_cpu.count)
    result = f"{on_gpu.count}, and {on_cpu.count} on the CPU. {on_gpu.frames / on_gpu.seconds:.0f} frames/s flat out."
    return passed, result, json.loads(on_gpu.to_json())


def latency(model: str, source: Path | str | int, work: Path, *, hardware_decode: bool = False) -> Outcome:
    stop = threading.Event()
    summary = edgecount.run(
        source,
        edgecount.RunOptions(
            model, "tensorrt", realtime=isinstance(source, Path), hardware_decode=hardware_decode, give_up=0
        ),
        out=tempfile.mkdtemp(dir=work),
        on_step=lambda step: stop.set() if step.frame.time_s > CAMERA_S else None,
        stop=stop,
    ).summary
    p99_ms, problems = (
        summary.latency_ms["p99"],
        [e["message"] for e in summary.events if e["kind"] in ("source", "gap")],
    )
    result = f"p99 {p99_ms:.1f} ms of {P99_TARGET_MS[model]:g}. {summary.frames} frames, {summary.dropped} dropped."
    passed = summary.frames > 0 and p99_ms <= P99_TARGET_MS[model] and not problems
    return passed, " ".join([result, *problems]), json.loads(summary.to_json())


def plan(work: Path, camera: str | None, photos: list[str]) -> dict[str, Callable[[], Outcome]]:
    video = work / "row.mp4"
    render_demo(video)
    steps: dict[str, Callable[[], Outcome]] = {}
    for model in P99_TARGET_MS:
        # FP16 comes last, since runs take the engine that was built last.
        for precision in ("fp32", *(["int8"] if photos else []), "fp16"):
            options = edgecount.BuildOptions(precision=precision, calibration=photos if precision == "int8" else ())
            steps[f"{model}: {precision} engine"] = partial(build, model, options)
        steps[f"{model}: count of the demo row"] = partial(count, model, video)
        steps[f"{model}: 720p video at its own pace"] = partial(latency, model, video, work)
        if camera:
            steps[f"{model}: camera"] = partial(latency, model, int(camera) if camera.isdecimal() else camera, work)
    steps["cotton: hardware decoding"] = partial(latency, "cotton", video, work, hardware_decode=True)
    return steps


def self_test(out: Path, camera: str | None, photos: list[str]) -> bool:
    files = out / "report.md", out / "report.json"
    refuse_to_overwrite(*files)
    out.mkdir(parents=True, exist_ok=True)
    steps = [Step(name, status != "problem", f"{detail}. {fix}".strip(), {}) for name, status, detail, fix in examine()]
    with tempfile.TemporaryDirectory() as work:
        for name, attempt in plan(Path(work), camera, photos).items():
            try:
                steps.append(Step(name, *attempt()))
            except edgecount.EdgecountError as error:
                steps.append(Step(name, False, str(error), {}))
            print(f"{'ok' if steps[-1].passed else 'FAILED':6}  {name}: {steps[-1].result}", flush=True)
            # After each step, so that a crash in a driver leaves all that came before it.
            rows = [f"| {step.name} | {'ok' if step.passed else '**FAILED**'} | {step.result} |\n" for step in steps]
            files[0].write_text("".join(["# edgecount self-test\n\n| Step | | Result |\n|---|---|---|\n", *rows]))
            files[1].write_text(json.dumps([step._asdict() for step in steps], indent=1))
    print(f"Report: {files[0]}")
    return all(step.passed for step in steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("self-test"), help="where the report goes")
    parser.add_argument("--camera", help="also time this camera, such as 0 or csi:0")
    parser.add_argument("--calibration", action="append", default=[], help="photos of cotton, to test INT8 too")
    arguments = parser.parse_args()
    try:
        sys.exit(not self_test(arguments.out, arguments.camera, arguments.calibration))
    except edgecount.EdgecountError as error:
        sys.exit(f"Error: {error}")
