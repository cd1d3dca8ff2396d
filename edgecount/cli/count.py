"""`edgecount count`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from edgecount.cli.common import Backend, Classes, Conf, Json, Layout, Model, SoftNms, choice


def count(
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTOS...", help="Photos, or folders of them.")],
    model: Model = "cotton",
    backend: Backend = "auto",
    conf: Conf = None,
    classes: Classes = None,
    layout: Layout = None,
    soft_nms: SoftNms = False,
    tile: Annotated[
        int | None,
        typer.Option(
            metavar="PX", help="Detect in tiles of this side, or with 0 never.  [default: if objects are tiny]"
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save annotated copies here.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the photos and their boxes here, as a dataset.")
    ] = None,
    label_format: Annotated[str, choice("yolo|voc|coco", "The format of --labels.", "--format")] = "yolo",
    as_json: Json = False,
) -> None:
    """Count in still photos."""
    from edgecount.cli.progress import Bar
    from edgecount.detection.detector import Detector
    from edgecount.detection.model import open_model
    from edgecount.sources.listing import find_photos
    from edgecount.stills import count_photos

    paths, detector = find_photos(photos), Detector(open_model(model, layout), backend, classes=classes or ())
    counted = count_photos(
        paths, detector, conf=conf, soft_nms=soft_nms, tile=tile, out=out, labels=labels, label_format=label_format
    )
    total, read, unread = 0, 0, list[str]()
    with Bar("Counting") as bar:
        # Each photo is printed as it is done, in JSON too, so memory stays flat.
        for path, found, error in counted:
            bar.show(read + len(unread), len(paths), f"Count {total}")
            if error:
                unread.append(str(path))
                bar.say(f"Error: {error}")
                continue
            if as_json:
                rows = zip(
                    found.boxes.round(1).tolist(), found.scores.round(4).tolist(), found.classes.tolist(), strict=True
                )
                image = {"file": str(path), "count": len(found), "boxes": [[*box, *rest] for box, *rest in rows]}
                bar.result((", " if read else '{"images": [') + json.dumps(image), end="\n" * sys.stdout.isatty())
            else:
                bar.result(f"{len(found):6d}  {path}")
            total, read = total + len(found), read + 1
    if as_json and read:
        print(f'], "count": {total}, "unread": {json.dumps(unread)}}}')
    elif read > 1:
        print(f"{total:6d}  in {read} photos")
    if unread:
        raise typer.Exit(1)
