"""`edgecount eval`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Backend, Conf, Json, Layout, SoftNms, choice, say
from edgecount.errors import EdgecountError, extra


def evaluate(
    subject: Annotated[
        Path,
        typer.Argument(
            metavar="DATA|TRACKS", help="Labelled photos. With --truth, a run's folder or a MOT-format file of tracks."
        ),
    ],
    truth: Annotated[
        Path | None, typer.Option("--truth", "--gt", metavar="FILE", help="The true tracks, in MOT format.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="NAME|FILE", help="Repeat it to compare.  [default: cotton]")
    ] = None,
    split: Annotated[
        str | None, choice("NAME", "train, held_out, val or test.  [default: val, if there is one]")
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar="FILE|folder", help="Also score by the groups in a CSV file, or by folder.")
    ] = None,
    layout: Layout = None,
    backend: Backend = "auto",
    conf: Conf = None,
    soft_nms: SoftNms = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the table and the plots here.")] = None,
    as_json: Json = False,
) -> None:
    """Score models on labelled photos, or tracks against true tracks."""
    if truth:
        if models or groups or conf or soft_nms or out:
            raise EdgecountError("--truth scores finished tracks, and takes no option but --json.")
        _score_tracks(subject, truth, as_json=as_json)
        return
    if subject.suffix.lower() in (".txt", ".csv") or (subject / "run.db").exists():
        raise EdgecountError(f"To score the tracks in {subject}, give the true ones with --truth FILE.")
    from edgecount.cli.progress import Bar

    with extra("eval"), Bar("Scoring") as bar:
        from edgecount.detection.model import open_model
        from edgecount.evaluation import comparison

        results = comparison.evaluate(
            subject,
            [open_model(model, layout) for model in models or ["cotton"]],
            split=split and split.replace("-", "_"),
            groups=groups,
            conf=conf,
            backend=backend,
            soft_nms=soft_nms,
            out=out,
            on_photo=bar.show,
        )
    scores = {"models": [result.as_dict() for result in results]}
    print(json.dumps(scores) if as_json else comparison.comparison_table(results))
    say(f"Saved in {out}" if out else "Add --out DIR for the plots.")


def _score_tracks(tracks: Path, truth: Path, *, as_json: bool) -> None:
    from edgecount.evaluation.files import score_files

    scores = score_files(tracks, truth)
    if as_json:
        print(json.dumps(asdict(scores)))
        return
    print(f"Count: {scores.count} of {scores.true_count} ({scores.count_error:+.1%})")
    print(f"Objects: {scores.missed} missed, {scores.doubled} doubled, {scores.false} false")
    print(f"HOTA {scores.hota:.3f}, IDF1 {scores.idf1:.3f}, MOTA {scores.mota:.3f}")
