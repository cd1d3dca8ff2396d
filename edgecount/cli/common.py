"""Options and messages that several commands share."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from edgecount.errors import EdgecountError


def choice(metavar: str, text: str, *flags: str) -> Any:
    """An option that takes a name, in any letter case."""
    return typer.Option(*flags, metavar=metavar, help=text, parser=str.lower)


Model = Annotated[str, typer.Option(metavar="NAME|FILE", help="A bundled model, or an ONNX file.")]
Backend = Annotated[str, choice("NAME", "auto, tensorrt, openvino or onnxruntime.")]
Precision = Annotated[str, choice("NAME", "auto, fp32, bf16, fp16 or int8.")]
Layout = Annotated[str | None, choice("NAME", "Another tool's output layout, if edgecount asks for it.")]
Classes = Annotated[
    list[str] | None, typer.Option("--classes", metavar="A,B", help="Count only these, by name or number.")
]
Conf = Annotated[
    float | None, typer.Option(metavar="X", help="The score from which a box counts.  [default: the model's own]")
]
RunFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Where the results go.  [default: runs/001, runs/002, ...]")
]
SaveVideo = Annotated[bool, typer.Option("--save-video", help="Also write DIR/annotated.mp4.")]
SoftNms = Annotated[bool, typer.Option("--soft-nms", help="Lower the scores of overlapping boxes, not drop them.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def parse_size(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7*,]\s*(\d{1,9})\s*", text)
    if not parts:
        raise EdgecountError(f"--size takes width x height, as in 1280x720, not {text}.")
    return int(parts[1]), int(parts[2])


def describe_proof(proof: dict[str, Any]) -> str:
    return (
        f"Against FP32 on {proof['frames']} frames: {proof['agreement']:.1%} of boxes agree, "
        f"and it counts {proof['engine_count']} for {proof['reference_count']}"
    )


def say(message: str) -> None:
    """To standard error, which keeps standard output for results."""
    print(message, file=sys.stderr)
