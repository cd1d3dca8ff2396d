"""`--config`: a command's options from a TOML file."""

import difflib
import re
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from edgecount.errors import EdgecountError
from edgecount.options import DEFAULT_ADDRESS

MAX_BYTES = 1 << 20
ADDRESS = re.compile(r"\d+|[\d.]+|localhost|(http://)?[\w.:\[\]-]*:\d+/?|\[.*\]")
PATHS = ("source", "model", "detections", "out", "jsonl", "gps")
"""One that is relative, and is there or is to be written, starts at the file's folder."""


class RunCommand(TyperCommand):
    """Lets `--serve` stand with no address."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        follows = [*args[1:], ""]
        bare = [
            word == "--serve" and (not ADDRESS.fullmatch(after) or after.startswith("csi:"))
            for word, after in zip(args, follows, strict=False)
        ]
        return super().parse_args(
            ctx, [f"--serve={DEFAULT_ADDRESS}" if alone else word for word, alone in zip(args, bare, strict=True)]
        )


def load_settings(context: typer.Context, path: Path | None) -> Path | None:
    """They become the options' defaults, so flags win."""
    if path is None:
        return None
    import tomli

    if path.stat().st_size > MAX_BYTES:
        raise EdgecountError(f"{path} is over 1 MB, so it is no settings file. Check the path.")
    try:
        table = tomli.loads(path.read_text("utf-8-sig"))
    except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
        cause = error if isinstance(error, tomli.TOMLDecodeError) else "it is not UTF-8"
        raise EdgecountError(f'{path} is not valid TOML: {cause}. Write lines such as: model = "cotton"') from None
    known = {
        flag.lstrip("-").replace("-", "_").lower(): parameter
        for parameter in context.command.params
        for flag in parameter.opts
        if parameter.name != "config"
    }
    defaults: dict[str, Any] = {}
    # Headings such as [run] or [camera] only group lines.
    for key, value in [
        pair for entry in table.items() for pair in (entry[1].items() if isinstance(entry[1], dict) else [entry])
    ]:
        name = re.sub(r"[- ]", "_", key.strip("- ").lower())
        if name not in known:
            guesses = difflib.get_close_matches(name, known, 1)
            fix = f"Did you mean {guesses[0]}?" if guesses else "`edgecount run --help` lists them."
            raise EdgecountError(f"{path}: there is no setting {key}. {fix}")
        parameter = known[name]
        if parameter.name in defaults:
            raise EdgecountError(f"{path} sets {name} twice. Keep one.")
        if name == "serve" and isinstance(value, bool):
            value = DEFAULT_ADDRESS if value else ""
        words = [_placed(name, str(word), path.parent) for word in (value if isinstance(value, list) else [value])]
        defaults[str(parameter.name)] = words if parameter.multiple or parameter.nargs < 0 else ",".join(words)
    context.default_map = defaults
    return path


def _placed(name: str, value: str, folder: Path) -> str:
    if name not in PATHS or value == "-" or re.match(r"\w+:", value):
        return value
    placed = folder / Path(value).expanduser()
    return str(placed) if name in ("out", "jsonl") or placed.exists() else value
