"""The `edgecount` command."""

import sys
from typing import Annotated

import typer

from edgecount import __version__
from edgecount.cli import batch, bench, build, count, demo, doctor, evaluate, explain, export, report, run, train
from edgecount.cli.settings import RunCommand
from edgecount.errors import EdgecountError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(cls=RunCommand)(run.run)
app.command()(demo.demo)
app.command()(count.count)
app.command()(report.report)
app.command()(batch.batch)
app.command()(bench.bench)
app.command("eval")(evaluate.evaluate)
app.command()(train.train)
app.command()(export.export)
app.command()(explain.explain)
app.command()(build.build)
app.command()(doctor.doctor)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"edgecount {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Detect, track and count crops from a field robot's camera."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # a path may hold what the terminal's encoding lacks
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="edgecount")
    except EdgecountError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {where}{error.strerror or error}. Check the path, its permissions and the free space.")
