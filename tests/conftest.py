import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from edgecount.evaluation.render import Renderer, true_bolls
from edgecount.evaluation.scene import DEMO
from edgecount.outputs.video import VideoWriter
from edgecount.types import Size

COMMAND = [sys.executable, "-m", "edgecount"]


@pytest.fixture(scope="session")
def data():
    """Real photos and tracks. Only an unset variable skips: a wrong one fails."""
    if "EDGECOUNT_DATA" not in os.environ:
        pytest.skip("EDGECOUNT_DATA is not set")
    folder = Path(os.environ["EDGECOUNT_DATA"]).absolute()
    assert (folder / "cotton").is_dir(), f"EDGECOUNT_DATA={folder} holds no data"
    return folder


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Clip:
    def __init__(self, path):
        self.path, self.views = path, list(Renderer(replace(DEMO, seed=3, size=Size(640, 360), length_m=1.2)))
        self.true_count = len(true_bolls(view.bolls for view in self.views))
        with closing(VideoWriter(path, Size(640, 360), 30, quality=18)) as video:
            for view in self.views:
                video.add(view.image, view.time_s)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return Clip(tmp_path_factory.mktemp("clip") / "row: \u00e9 \u68c9.mp4")


class Cli:
    command = COMMAND

    def __call__(self, *arguments, **options):
        return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)

    def json(self, *arguments, **options):
        done = self(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def error(self, *arguments):
        """The message of a command that must fail cleanly."""
        done = self(*arguments)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        assert done.stderr.startswith("Error: ") and len(done.stderr.splitlines()) <= 2, done.stderr
        return done.stderr


@pytest.fixture(scope="session")
def cli():
    return Cli()
