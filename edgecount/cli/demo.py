"""`edgecount demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Backend, Conf, Json, Model, RunFolder, SaveVideo, say
from edgecount.cli.report import print_summary
from edgecount.cli.signals import Signals
from edgecount.options import RunOptions


def demo(
    model: Model = "cotton",
    backend: Backend = "auto",
    conf: Conf = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Each seed grows another row.")] = 0,
    save_video: SaveVideo = False,
    out: RunFolder = None,
    as_json: Json = False,
) -> None:
    """Count a synthetic cotton row whose true count is known."""
    from edgecount.cli.live import run_live
    from edgecount.cli.progress import Bar
    from edgecount.demo import render_demo
    from edgecount.detection.backend import open_backend
    from edgecount.detection.model import open_model
    from edgecount.outputs.folder import refuse_if_used

    signals = Signals()
    options = RunOptions(model=model, backend=backend, conf=conf, save_video=save_video)
    if out:
        refuse_if_used(out)
    open_backend(backend, open_model(model))  # a bad model should fail before the rendering, not after
    say("This row is synthetic. The bundled model has seen rendered soil, sky and leaves, but never a rendered boll.")
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder) / "row.mp4"
        with Bar("Rendering the row") as bar:
            true_count = render_demo(video, seed, bar.show)
        result = run_live(video, options, out, signals, as_json=as_json)
    print_summary(result.summary, as_json=as_json, true_count=true_count)
    say(
        f"Saved in {result.folder}. "
        + ("Play annotated.mp4 there." if save_video else "Add --save-video to see the row.")
    )
