"""Which runs a report is about. It needs no extra."""

from collections.abc import Sequence
from pathlib import Path

from edgecount.errors import EdgecountError
from edgecount.outputs.schema import RECORD_NAME
from edgecount.sources.listing import in_meant_order, natural_order


def find_runs(paths: Sequence[str | Path]) -> list[Path]:
    """A folder of runs, such as a batch's, stands for them all."""
    found = []
    for path in map(Path, in_meant_order(paths)):
        inside = [] if (path / RECORD_NAME).exists() else [file.parent for file in path.glob(f"*/{RECORD_NAME}")]
        found += sorted(inside, key=natural_order) or [
            path.parent if path.name == RECORD_NAME and path.is_file() else path
        ]
    if not found:
        raise EdgecountError("Nothing to report. Give the folders that `edgecount run` wrote.")
    if len({path.resolve() for path in found}) < len(found):
        raise EdgecountError("A run is named twice. Name each once.")
    return found
