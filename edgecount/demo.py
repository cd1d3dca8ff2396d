"""A run on a synthetic row whose true count is known."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from edgecount.evaluation.render import Renderer, true_bolls
from edgecount.evaluation.scene import DEMO
from edgecount.outputs.video import VideoWriter


def render_demo(path: Path, seed: int = 0, on_frame: Callable[[int, int], None] = lambda done, total: None) -> int:
    """Write a video of a synthetic cotton row, and return the number of bolls that show in it."""
    renderer, bolls = Renderer(replace(DEMO, seed=seed)), []
    with closing(VideoWriter(path, DEMO.size, DEMO.fps, quality=20)) as video:
        for view in renderer:
            video.add(view.image, view.time_s)
            bolls.append(view.bolls)
            on_frame(len(bolls), len(renderer))
    return len(true_bolls(bolls))
