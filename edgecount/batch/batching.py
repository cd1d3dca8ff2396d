"""Many recordings, each a run of its own, on this machine's cores or a Dask cluster's."""

import csv
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from edgecount.batch.folders import TABLE_NAME, TICKET_NAME, Folders, Outcome, finished
from edgecount.batch.workers import here, on_cluster
from edgecount.detection.cores import usable_cores
from edgecount.errors import EdgecountError, extra, refuse_if_file
from edgecount.files import replacing
from edgecount.options import RunOptions
from edgecount.outputs.folder import Claim
from edgecount.outputs.schema import RECORD_NAME
from edgecount.sources.listing import VIDEO_SUFFIXES, find_bag, natural_order, visible_files
from edgecount.text import inert, one_line, without_secrets
from edgecount.types import OnProgress, no_progress

MAX_VIDEOS = 100_000
LOCK_WAIT_S = 30.0
"""A worker that the scheduler has given up on may still hold its run's folder for a moment."""


def run_batch(
    videos: Sequence[str | Path],
    out: str | Path,
    options: RunOptions = RunOptions(),
    *,
    workers: int | None = None,
    cluster: str | None = None,
    on_progress: OnProgress = no_progress,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Count each video into a folder of its own under `out`, and return the outcomes in the videos' order.

    A folder stands for the videos in it. `cluster` is the address of a Dask scheduler. Without it the work is done in
    new processes, so a script must call this under `if __name__ == "__main__":`.
    """
    if workers is not None and (workers < 1 or cluster):
        raise EdgecountError("--workers takes 1 or more, and is for this machine. A cluster has its own.")
    paths, out, options = _find_videos(videos), Path(out), _checked(options)
    refuse_if_file(out)
    out.mkdir(parents=True, exist_ok=True)
    with closing(Claim(out)):
        _refuse_another_table(out / TABLE_NAME)
        folders = Folders(out, options)
        outcomes = dict(zip(paths, folders.plan(paths), strict=True))
        waiting = [path for path, outcome in outcomes.items() if outcome.status == "waiting"]
        for outcome in outcomes.values():
            if outcome.status != "waiting":
                on_outcome(outcome)
        if waiting:
            cores = usable_cores()
            workers = min(workers or cores, len(waiting))
            options = replace(options, resume=True, threads=1 if cluster else max(1, cores // workers))
            with on_cluster(cluster) if cluster else here(workers) as (executor, describe):
                jobs = {
                    executor.submit(_count, path.absolute(), (out / str(outcomes[path].run)).absolute(), options): path
                    for path in waiting
                }
                for job in _as_they_end(
                    list(jobs), lambda left: on_progress(len(paths) - left, len(paths), describe())
                ):
                    outcomes[jobs[job]] = outcome = _outcome(job, outcomes[jobs[job]], out)
                    on_outcome(outcome)
        _write_table(out / TABLE_NAME, [*folders.others(), *outcomes.values()])
    return list(outcomes.values())


def _count(video: Path, folder: Path, options: RunOptions) -> str | None:
    """The job, wherever it runs. It carries on from where an earlier try was cut off, and returns what went wrong."""
    from edgecount.running import run

    if not (folder / TICKET_NAME).is_file():
        return f"The worker does not see {folder}. Put the videos and --out on a disk that all machines share."
    try:
        deadline_s = time.monotonic() + LOCK_WAIT_S
        while time.monotonic() < deadline_s and _is_claimed(folder):
            time.sleep(0.2)
        run(video, options, out=folder)
    except (EdgecountError, OSError) as error:
        return str(error)
    return None


def _is_claimed(folder: Path) -> bool:
    with suppress(EdgecountError), closing(Claim(folder)):
        return False
    return True


def _find_videos(named: Sequence[str | Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for given, path in zip(named, map(Path, named), strict=True):
        if "://" in str(given) or str(given).startswith(("csi:", "gst:", "/dev/")):
            raise EdgecountError("A batch takes recordings. For a camera or a stream, use `edgecount run`.")
        inside = [] if not path.is_dir() or find_bag(path) else list(visible_files(path))
        bags = {bag for file in inside if (bag := find_bag(file))}
        runs = {file.parent for file in inside if file.name == RECORD_NAME}  # with their annotated videos
        videos = bags | {file for file in inside if file.suffix.lower() in VIDEO_SUFFIXES}
        wholes = bags | runs
        for video in sorted((one for one in videos if wholes.isdisjoint(one.parents)), key=natural_order) or [path]:
            found.setdefault(video.resolve(), video)
    if not 0 < len(found) <= MAX_VIDEOS:
        raise EdgecountError(f"A batch takes 1 to {MAX_VIDEOS:,} videos, not {len(found):,}.")
    return list(found.values())


def _checked(options: RunOptions) -> RunOptions:
    """A mistake that every video would share is told once. Paths become whole, since a worker has its own folder."""
    from edgecount.detection.model import open_model
    from edgecount.options import choose_classes

    for name in ("detections", "start", "segment_at", "save_video", "serve", "jsonl", "mqtt"):
        if getattr(options, name):
            raise EdgecountError(f"--{name.replace('_', '-')} is for one run, not for a batch.")
    choose_classes(options.classes, open_model(options.model, options.layout).info.names)
    if options.gps:
        with extra("survey"):
            from edgecount.survey.logs import read_log
        if not Path(options.gps).is_file():
            raise EdgecountError(f"There is no GPS log {without_secrets(str(options.gps))}. Give NMEA, GPX or CSV.")
        if read_log(Path(options.gps)).clock == "from the start":
            raise EdgecountError(f"{options.gps} counts from one video's start. A batch needs a log with real times.")
    files = {name: Path(value) for name in ("model", "gps") if (value := getattr(options, name))}
    whole: dict[str, Any] = {name: str(path.absolute()) for name, path in files.items() if path.is_file()}
    return replace(options, **whole)


def _outcome(job: Future[str | None], planned: Outcome, out: Path) -> Outcome:
    try:
        problem = job.result()
    except Exception as error:  # one video must not end the batch, whatever it does to its worker
        died = isinstance(error, BrokenProcessPool) or type(error).__name__ == "KilledWorker"
        cause = "Its process died, perhaps for lack of memory" if died else f"{type(error).__name__}: {error}"
        cause = "The cluster gave it up, or its scheduler has gone" if isinstance(error, CancelledError) else cause
        problem = f"{cause}. Run the batch again to carry on."
    if not problem and (done := finished(replace(planned, status="counted"), out)):
        return done
    folder = out / str(planned.run)
    if not (folder / RECORD_NAME).exists():
        with suppress(OSError):
            (folder / TICKET_NAME).unlink()
            folder.rmdir()
        planned = replace(planned, run=None)
    return replace(planned, status="failed", problem=one_line(problem or "It did not finish. Run the batch again."))


def _as_they_end(jobs: list[Future[str | None]], on_wait: Callable[[int], None]) -> Iterator[Future[str | None]]:
    ended: queue.SimpleQueue[Future[str | None]] = queue.SimpleQueue()
    for job in jobs:
        job.add_done_callback(ended.put)
    left = len(jobs)
    while left:
        on_wait(left)
        with suppress(queue.Empty):
            yield ended.get(timeout=1)
            left -= 1


def _refuse_another_table(path: Path) -> None:
    if path.exists() and not path.read_bytes().startswith(",".join(field.name for field in fields(Outcome)).encode()):
        raise EdgecountError(f"{path} is not a batch's table, and is never overwritten. Choose another --out.")


def _write_table(path: Path, outcomes: Sequence[Outcome]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(field.name for field in fields(Outcome))
        for outcome in sorted(outcomes, key=lambda outcome: natural_order(outcome.run or Path(outcome.video).stem)):
            done = outcome if outcome.status == "failed" else replace(outcome, status="counted")
            table.writerow(map(inert, asdict(done).values()))
