"""Options and messages that several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from edgecount.errors import EdgecountError

Model = Annotated[str, typer.Option(metavar="NAME|FILE", help="A bundled model, or an ONNX file.")]
Backend = Annotated[str, typer.Option(metavar="NAME", help="auto, openvino or onnxruntime.")]
Conf = Annotated[
    float | None, typer.Option(metavar="X", help="The score from which a box counts.  [default: the model's own]")
]
RunFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Where the results go.  [default: runs/001, runs/002, ...]")
]
SaveVideo = Annotated[bool, typer.Option("--save-video", help="Also write DIR/annotated.mp4.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def say(message: str) -> None:
    """To standard error, which keeps standard output for results."""
    print(message, file=sys.stderr)


@contextmanager
def train_extra() -> Iterator[None]:
    """Around imports that need the `train` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EdgecountError(
            f"This command needs {error.name}. "
            "In edgecount's folder, install the training extra: pip install '.[train]'"
        ) from None
