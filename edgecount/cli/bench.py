"""`edgecount bench`."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgecount.cli.common import Classes, Conf, Json, Layout, Model, choice, parse_size, say
from edgecount.cli.sources import Camera, Fps, HardwareDecode, Rule, Sources, Threads, Topic, choose_source
from edgecount.errors import EdgecountError, refuse_if_file, refuse_to_overwrite
from edgecount.options import RunOptions

if TYPE_CHECKING:
    from edgecount.bench.comparing import Comparison
    from edgecount.bench.measuring import Benchmark

DEFAULT_PARENT = Path("bench")
STAGE_NAMES = ("Decoding", "Pre-processing", "Inference", "Post-processing", "Tracking", "Counting", "Output")


def bench(
    source: Sources = None,
    camera: Camera = None,
    model: Model = "cotton",
    backend: Annotated[str, choice("NAME", "As for run. With --compare, a list.")] = "auto",
    precision: Annotated[str, choice("NAME", "As for run. With --compare, a list.")] = "auto",
    input_size: Annotated[str, choice("PX", "The longest side to run at. With --compare, a list.")] = "auto",
    budget_ms: Annotated[float, typer.Option(metavar="MS", help="What p99 latency may be.")] = RunOptions.budget_ms,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="The most that a pass lasts.  [default: 10, or 3 with --compare]")
    ] = None,
    comparing: Annotated[
        bool, typer.Option("--compare", help="Set back ends, precisions and input sizes side by side.")
    ] = False,
    labels: Annotated[
        Path | None, typer.Option("--labels", "--data", metavar="DATA", help="Score each on these labelled photos.")
    ] = None,
    conf: Conf = None,
    classes: Classes = None,
    layout: Layout = None,
    rule: Rule = "map",
    size: Annotated[str | None, typer.Option(metavar="WxH", help="For a camera.")] = None,
    fps: Fps = None,
    topic: Topic = None,
    hardware_decode: HardwareDecode = False,
    threads: Threads = None,
    record: Annotated[bool, typer.Option("--record", help="Time it while recording the stream.")] = False,
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help="Time it while sending to this broker.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the JSON and the plot.  [default: bench/001, ...]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time each stage of the real loop against the frame budget. With no source it renders a row."""
    backends, precisions, sides = (
        [word for word in text.replace(",", " ").split() if word != "auto"] for text in (backend, precision, input_size)
    )
    if not all(side.isdecimal() for side in sides):
        raise EdgecountError(f"--input-size takes pixels, as in 512, not {input_size}.")
    if not comparing and (labels or max(map(len, (backends, precisions, sides))) > 1):
        raise EdgecountError("--labels, and lists of settings, are for --compare. Add it.")
    sizes, chosen = list(map(int, sides)), choose_source(source, camera)
    options = RunOptions(
        model=model,
        backend=(backends or ["auto"])[0],
        precision=(precisions or ["auto"])[0],
        input_size=sizes[0] if sizes else None,
        budget_ms=budget_ms,
        conf=conf,
        classes=classes or (),
        layout=layout,
        rule=rule,
        size=None if size is None else parse_size(size),
        fps=fps,
        topic=topic,
        hardware_decode=hardware_decode,
        threads=threads,
        record=record,
        mqtt=mqtt,
    )
    from edgecount.bench import plot
    from edgecount.bench.comparing import Comparison, compare
    from edgecount.bench.measuring import benchmark, context
    from edgecount.cli.progress import Bar
    from edgecount.demo import render_demo
    from edgecount.detection.model import open_model
    from edgecount.outputs.folder import next_folder

    folder = out or next_folder(DEFAULT_PARENT)
    refuse_if_file(folder)
    refuse_to_overwrite(figures := folder / "bench.json", picture := folder / "latency.png")
    open_model(model, layout)  # a bad model should fail before the rendering, not after
    length = {} if seconds is None else {"seconds": seconds}
    with tempfile.TemporaryDirectory() as work, Bar("Rendering a row") as bar:
        if chosen is None:
            render_demo(Path(chosen := f"{work}/demo.mp4"), on_frame=bar.show)
        result: Benchmark | Comparison = (
            compare(
                chosen,
                options,
                backends=backends,
                precisions=precisions,
                sizes=sizes,
                labels=labels,
                on_progress=bar.show,
                **length,
            )
            if comparing
            else benchmark(chosen, options, on_progress=bar.show, **length)
        )
    described = result.as_dict() | context()
    folder.mkdir(parents=True, exist_ok=True)
    figures.write_text(json.dumps(described, indent=1) + "\n")
    if isinstance(result, Comparison):
        plot.plot_comparison(result, picture)
        lines = _compared(result)
    else:
        plot.plot_benchmark(result, picture)
        lines = _timed(result)
    hardware = described["hardware"]
    parts = hardware["jetson"] or hardware["cpu"], f"{hardware['cores']} cores", hardware["gpu"], hardware["power_mode"]
    print(json.dumps(described) if as_json else "\n".join([", ".join(filter(None, parts)), *lines]))
    say(f"Saved in {folder}")
    if not described["passed"]:
        raise typer.Exit(1)


def _timed(result: "Benchmark") -> list[str]:
    passes = {name: timing for name, timing in (("Paced", result.paced), ("Flat out", result.flat_out)) if timing}
    rows = [[*timing.stages_ms.values(), timing.latency_ms] for timing in passes.values()]
    lines = [
        "{model} on {backend}, {precision}, {input_size} px, from {size[0]}x{size[1]} at {fps:.0f} frames/s".format(
            **result.setting
        ),
        "",
        "ms".ljust(18) + "".join(f"{name:>14}{'':18}" for name in passes),
        " " * 18 + "".join(f"{name:>7}" for name in rows[0][0]).ljust(32) * len(passes),
    ]
    for name, *cells in zip((*STAGE_NAMES, "Arrival to count"), *rows, strict=True):
        lines.append(name.ljust(18) + "    ".join("".join(f"{ms:7.1f}" for ms in cell.values()) for cell in cells))
    lines.append("")
    for name, timing in passes.items():
        energy = f", {timing.joules_per_frame:.3f} J a frame" if timing.joules_per_frame else ""
        heat = f", up to {timing.temperature_c:.0f} C" if timing.temperature_c else ""
        lines.append(
            f"{name}: {timing.frames} frames at {timing.fps:.0f} a second, {timing.dropped} dropped, first count after "
            f"{timing.cold_start_s:.2f} s, {timing.peak_memory_mb:.0f} MB{energy}{heat}"
        )
    verdict = "within" if result.passed else "MISSES"
    return [
        *map(str.rstrip, lines),
        f"Paced p99 is {result.paced.latency_ms['p99']:.1f} ms: {verdict} the budget of {result.budget_ms:g} ms",
    ]


def _compared(comparison: "Comparison") -> list[str]:
    scored, best = comparison.candidates[0].ap50 is not None, comparison.best
    lines = [
        "",
        "Back end     Precision  Size  p50 ms  p99 ms  Dropped  Frames/s     MB  Fits" + "   AP50    MAE" * scored,
    ]
    for timed, ap50, mae in comparison.candidates:
        paced = timed.paced
        lines.append(
            "{backend:<13}{precision:<9}{input_size:>6}".format(**timed.setting)
            + f"{paced.latency_ms['p50']:8.1f}{paced.latency_ms['p99']:8.1f}{paced.dropped:9d}"
            + f"{(timed.flat_out or paced).fps:10.0f}{paced.peak_memory_mb:7.0f}{'yes' if timed.passed else 'no':>6}"
            + (f"{100 * (ap50 or 0):7.1f}{mae:7.2f}" if scored else "")
        )
    lines += ["", *(f"Left out: {reason}" for reason in comparison.left_out)]
    budget = f"{comparison.candidates[0].benchmark.budget_ms:g} ms"
    if not best:
        return [*lines, f"No setting fits {budget}. Try a smaller --input-size."]
    if scored:
        return [*lines, f"Most accurate within {budget}: {best.flags}"]
    return [
        *lines,
        f"Nearest to the trained model within {budget}: {best.flags}",
        "Add --labels DATA to measure accuracy.",
    ]
