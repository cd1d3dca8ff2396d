"""Sets up a run from its options, runs the loop, and saves the results."""

import itertools
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from edgecount import __version__
from edgecount.counting.identities import IdentityCounter
from edgecount.counting.landmarks import MapCounter
from edgecount.counting.line import LineCounter
from edgecount.counting.results import Counter
from edgecount.detection.cores import return_freed_memory
from edgecount.errors import EdgecountError, extra
from edgecount.finders import FileBoxes, ModelBoxes
from edgecount.options import RunOptions
from edgecount.outputs.folder import VIDEO_NAME, claim_new, refuse_if_used
from edgecount.outputs.listeners import open_listeners
from edgecount.outputs.messages import Message
from edgecount.outputs.output import Background, Step
from edgecount.outputs.record import RecordWriter, create_record
from edgecount.outputs.recording import Recorder
from edgecount.outputs.report import DERIVED_FILES, Record, Summary
from edgecount.outputs.schema import RECORD_NAME
from edgecount.outputs.video import AnnotatedVideo, VideoWriter
from edgecount.pipeline import count_frames
from edgecount.recounting import Original
from edgecount.resuming import Progress, Sitting, fingerprint, resume
from edgecount.sources.feed import Feed
from edgecount.sources.kept import RECORDING_NAME
from edgecount.sources.mot import MotFile
from edgecount.sources.opening import Named, open_source, recordings
from edgecount.sources.source import BlankSource, Source
from edgecount.supervisor import Alarms, Supervisor
from edgecount.tracking.bytetrack import ByteTracker, TrackerSettings
from edgecount.tracking.flow import FlowMeter
from edgecount.types import Frame, OnProgress, Positions, Size, no_progress

LINE_REACH = 2.5
"""On a fast belt an object may never overlap its last box."""
LIVE_PATIENCE_S = 5.0
RECORDING_BACKLOG = {True: 300, False: 30}
"""Frames, by whether they are compressed."""


@dataclass(frozen=True)
class RunResult:
    summary: Summary
    folder: Path


class UnsavedError(EdgecountError):
    """The run was counted to its end, but the disk did not take all of it."""

    def __init__(self, message: str, result: RunResult) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)


def run(
    source: Named | None,
    options: RunOptions = RunOptions(),
    *,
    out: str | Path | None = None,
    on_start: Callable[[Source], None] = lambda source: None,
    on_step: Callable[[Step], None] = lambda step: None,
    on_message: Callable[[Message], None] | None = None,
    on_serve: Callable[[list[str]], None] = lambda links: None,
    on_progress: OnProgress = no_progress,
    stop: threading.Event | None = None,
    next_segment: threading.Event | None = None,
) -> RunResult:
    """Count along a row, and save the results in `out`, by default a new folder under runs/.

    `source` is a video, a folder of frames, a ROS bag, a list of one recording's parts, a camera's number, `csi:N`,
    an RTSP URL, `gst:PIPELINE`, or None with `options.detections`.
    `on_step` is called in the loop, and `on_message` with totals and events on a thread of its own. `on_serve` gets the
    live page's links, and `on_progress` follows the building of an engine.
    Setting `stop` ends the run cleanly, and setting `next_segment` starts the next row.
    """
    out, stop = None if out is None else Path(out), stop or threading.Event()
    alarms, ended = Alarms(), threading.Event()
    if out and not (options.resume and (out / RECORD_NAME).is_file()):
        refuse_if_used(out)
    original = Original(recordings(source))
    options = original.complete(options)
    boxes = None if options.detections is None else MotFile(options.detections)
    with ExitStack() as stack:
        # The loop's pictures are too small for OpenCV's threads, which would spin on the network's cores.
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        opened = stack.enter_context(closing(_open_source(source, options, boxes, alarms, ended)))
        gps = stack.enter_context(closing(_open_gps(source, opened, options, alarms))) if options.gps else None
        page, listeners = open_listeners(options, on_message, alarms, stack)
        finder = (
            FileBoxes(boxes, opened.size, options)
            if boxes
            else stack.enter_context(closing(ModelBoxes(opened, options, on_progress)))
        )
        description = original.description | _describe(opened, finder, options) | (gps.description if gps else {})
        folder, progress, counter = _begin(out, source, description, options, alarms, stack)
        record = RecordWriter(folder / RECORD_NAME, alarms, live=opened.live, elapsed_s=progress.elapsed_s)
        record.describe(progress.described())
        record.add("fixes", original.fixes)
        pressed = next_segment or threading.Event()
        supervisor = Supervisor(opened, counter, record, options, progress, alarms, listeners, pressed, gps)
        ending = "failed"
        try:
            if page:
                page.start(supervisor.state, supervisor.picture, supervisor.press)
                on_serve(page.links)
            on_start(opened)
            with ExitStack() as loop:
                frames = _frames(opened, finder, options, progress, folder, alarms, loop)
                if isinstance(opened, BlankSource):  # with nothing to decode, a thread would only slow it
                    frames = itertools.takewhile(lambda _: not stop.is_set(), frames)
                else:
                    feed = partial(Feed, live=opened.live, stop=stop, ended=ended, ahead=finder.ahead)
                    frames = loop.enter_context(feed(iter(frames), on_idle=supervisor.idle))
                outputs = [supervisor.write, on_step]
                if options.save_video:
                    outputs.append(loop.enter_context(closing(_annotate(opened, counter, folder, alarms))).write)
                count_frames(frames, finder.detect, *_trackers(finder.threshold, options.rule), counter, outputs)
            ending = "stopped" if stop.is_set() else "end"
        except KeyboardInterrupt:
            ending = "stopped"
            raise
        finally:
            supervisor.finish(ending, opened.problems)
            result = _save(folder, record)
    return result


def _open_source(
    source: Named | None, options: RunOptions, boxes: MotFile | None, alarms: Alarms, ended: threading.Event
) -> Source:
    if source is not None:
        return open_source(source, options, alarms, ended)
    if boxes is None:
        raise EdgecountError("Nothing to count. Give a video file or --camera 0, or try `edgecount demo`.")
    if not (options.size and options.fps):
        raise EdgecountError(
            "--detections with no video needs the picture's size and rate, as in --size 1280x720 --fps 30."
        )
    if options.save_video or options.record:
        raise EdgecountError("--save-video and --record need pictures. Give the video as well as --detections.")
    return BlankSource(Size(*options.size), options.fps, int(boxes.frames.max(initial=0)), realtime=options.realtime)


def _open_gps(source: Named | None, opened: Source, options: RunOptions, alarms: Alarms) -> Positions:
    with extra("survey"):
        from edgecount.survey.gps import open_gps

    paths, duration_s = recordings(source), opened.frame_count / opened.fps if opened.frame_count else None
    return open_gps(options, paths, duration_s, source is not None and not paths, alarms)


def _describe(source: Source, finder: ModelBoxes | FileBoxes, options: RunOptions) -> dict[str, Any]:
    return {
        "version": __version__,
        "started": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
        "source": source.name,
        "size": source.size,
        "fps": source.fps,
        "threshold": finder.threshold,
        "rule": options.rule,
        "rows": options.rows,
        "line": options.line,
        "classes": options.classes,
        "settings": options.public(),
        **finder.description,
    }


def _begin(
    out: Path | None,
    source: Named | None,
    description: dict[str, Any],
    options: RunOptions,
    alarms: Alarms,
    stack: ExitStack,
) -> tuple[Path, Progress, Counter]:
    """Take a folder, with a new record in it or one to carry on."""
    counted_from = [Path(options.detections)] if source is None and options.detections else recordings(source)
    sitting = Sitting(description["started"], fingerprint(counted_from))
    if options.resume:
        try:
            if resumed := resume(out, description, sitting, counter := _counter(description, options)):
                folder = stack.enter_context(closing(resumed[0])).folder
                for name in DERIVED_FILES:
                    (folder / name).unlink(missing_ok=True)
                alarms("resumed", f"Carrying on {folder}, from a count of {counter.total}.")
                return folder, resumed[1], counter
        except (EdgecountError, OSError, sqlite3.Error) as error:
            if out:
                raise
            alarms("not_resumed", f"{str(error).partition('. ')[0].rstrip('.')}, so this is a new run.")
    counter, progress = _counter(description, options), Progress([sitting])
    folder = stack.enter_context(closing(claim_new(out))).folder
    try:
        create_record(folder / RECORD_NAME, description | progress.described())
    except (EdgecountError, OSError):
        with suppress(OSError):
            folder.rmdir()  # a service would leave one at each try
        raise
    return folder, progress, counter


def _counter(description: dict[str, Any], options: RunOptions) -> Counter:
    size, threshold = description["size"], description["threshold"]
    if options.rule == "map":
        return MapCounter(size, threshold, all_rows=options.rows == "all")
    return LineCounter(size, threshold, options.line) if options.rule == "line" else IdentityCounter(threshold)


def _trackers(threshold: float, rule: str) -> tuple[FlowMeter | None, ByteTracker]:
    settings = TrackerSettings.for_threshold(threshold, reach=LINE_REACH * (rule == "line"))
    return FlowMeter() if rule == "map" else None, ByteTracker(settings)


def _frames(
    source: Source,
    finder: ModelBoxes | FileBoxes,
    options: RunOptions,
    progress: Progress,
    folder: Path,
    alarms: Alarms,
    stack: ExitStack,
) -> Iterable[Frame]:
    """All that happens on the source's thread. The recording thus has the frames that the loop drops too."""
    full = options.save_video or (options.record and not source.coded)
    frames = progress.follow_on(source, finder.longest_side, full=full)
    if options.record:
        recorder = Recorder(folder / RECORDING_NAME, source.fps, options.record_limit * 1e9, alarms)
        backlog, patience_s = RECORDING_BACKLOG[source.coded], LIVE_PATIENCE_S if source.live else None
        keep = stack.enter_context(
            closing(Background(recorder, "The recording", alarms, backlog, patience_s=patience_s))
        )
        frames = _copied(frames, keep.write)
    if isinstance(finder, FileBoxes):
        finder.number_from(progress.sittings[-1].frame_shift)
        return frames
    return map(finder.send_ahead, frames)


def _copied(frames: Iterable[Frame], keep: Callable[[Frame], None]) -> Iterator[Frame]:
    for frame in frames:
        keep(replace(frame, image=None, full_image=None if frame.coded else frame.full_image))
        yield frame


def _annotate(source: Source, counter: Counter, folder: Path, alarms: Alarms) -> Background[Step]:
    line = (lambda: counter.line) if isinstance(counter, LineCounter) else None
    video = AnnotatedVideo(VideoWriter(folder / VIDEO_NAME, source.size, source.fps), line)
    return Background(video, VIDEO_NAME, alarms, 4, patience_s=LIVE_PATIENCE_S if source.live else None)


def _save(folder: Path, record: RecordWriter) -> RunResult:
    rescued = record.close()
    return_freed_memory()
    with Record(folder, rescued) as saved:
        result = RunResult(saved.summary(), folder)
        if rescued:
            raise UnsavedError(
                f"The end of the run is NOT SAVED in {saved.path}: {record.failure}. Note the count, "
                f"{result.summary.count}, and free some space.",
                result,
            )
        try:
            saved.write_files(replace=True)
        except (OSError, sqlite3.OperationalError) as error:
            cause = getattr(error, "strerror", None) or error
            raise UnsavedError(
                f"{saved.path} is whole, but not the files beside it: {cause}. Free some space, then run: "
                f"edgecount report {folder}",
                result,
            ) from None
    return result
