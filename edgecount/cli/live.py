"""A run as the terminal sees it: the status line, and events as they come."""

import io
import sys
from pathlib import Path

from edgecount.cli.progress import Bar
from edgecount.cli.report import print_summary
from edgecount.cli.signals import Signals
from edgecount.errors import EdgecountError
from edgecount.options import RunOptions
from edgecount.outputs.messages import Message, is_total
from edgecount.running import RunResult, UnsavedError, run
from edgecount.sources.opening import Named
from edgecount.sources.source import Source


class _Terminal:
    def __init__(self, bar: Bar, signals: Signals) -> None:
        self._bar, self._signals = bar, signals
        self._frame_count: int | None = None

    def start(self, source: Source) -> None:
        self._frame_count = source.frame_count
        self._signals.stop_gently()

    def serve(self, links: list[str]) -> None:
        if "token=" in links[0]:
            import segno

            code = io.StringIO()
            segno.make_qr(links[0], error="L").terminal(code, compact=True, border=2)
            self._bar.say(code.getvalue().rstrip("\n"))
        self._bar.say("\n".join(f"Live page: {link}" for link in links))

    def show(self, message: Message) -> None:
        if not is_total(message):
            self._bar.say(f"Frame {message['frame']}: {message['message']}")
            return
        parts = [
            f"Count {message['count']}",
            f"segment {message['segment']}: {message['segment_count']}" if message["segment"] > 1 else "",
            f"{message['fps']:.0f} frames/s",
            f"latency {message['latency_ms']:.1f} ms",
            f"{message['dropped']} dropped" if message["dropped"] else "",
            *(problem.replace("_", " ").upper() for problem in message["problems"]),
        ]
        self._bar.show(message["frame"], self._frame_count, "  ".join(filter(None, parts)))


def run_live(
    source: Named | None, options: RunOptions, out: Path | None, signals: Signals, *, as_json: bool
) -> RunResult:
    try:
        with Bar("Starting") as bar:
            terminal = _Terminal(bar, signals)
            return run(
                source,
                options,
                out=out,
                on_start=terminal.start,
                on_message=terminal.show,
                on_serve=terminal.serve,
                on_progress=bar.show,
                stop=signals.stop,
                next_segment=signals.next_segment,
            )
    except UnsavedError as error:
        print_summary(error.result.summary, as_json=as_json)
        sys.stdout.flush()
        raise
    except EdgecountError:
        if signals.stop.is_set():  # it broke into the opening of a stream
            sys.exit()
        raise
