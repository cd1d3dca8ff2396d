"""`edgecount eval`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Json


def evaluate(
    tracks: Annotated[Path, typer.Argument(metavar="TRACKS", help="A run's folder, or a MOT-format file of tracks.")],
    truth: Annotated[Path, typer.Option("--truth", "--gt", metavar="FILE", help="The true tracks, in MOT format.")],
    as_json: Json = False,
) -> None:
    """Score tracks and their count against ground truth."""
    from edgecount.evaluation.files import score_files

    scores = score_files(tracks, truth)
    if as_json:
        print(json.dumps(asdict(scores)))
        return
    print(f"Count: {scores.count} of {scores.true_count} ({scores.count_error:+.1%})")
    print(f"Objects: {scores.missed} missed, {scores.doubled} doubled, {scores.false} false")
    print(f"HOTA {scores.hota:.3f}, IDF1 {scores.idf1:.3f}, MOTA {scores.mota:.3f}")
