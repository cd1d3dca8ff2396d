"""What every output takes, and the thread that keeps a slow one out of the loop."""

import queue
import threading
from typing import NamedTuple, Protocol

from edgecount.counting.results import Counts
from edgecount.types import Frame, Tracks


class Step(NamedTuple):
    """One frame, counted."""

    frame: Frame
    tracks: Tracks
    counts: Counts
    latency_s: float


class Output(Protocol):
    def write(self, step: Step) -> None: ...


class Background:
    """Writes to an output on a thread of its own. The output's error is raised by the next call."""

    def __init__(self, output: Output, backlog: int, *, may_skip: bool = False) -> None:
        """With `backlog` steps waiting, `write` waits too, or with `may_skip` leaves the step out."""
        self._output, self._may_skip = output, may_skip
        self._steps: queue.Queue[Step | None] = queue.Queue(backlog)
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._drain, name="edgecount-output", daemon=True)
        self._thread.start()

    def write(self, step: Step) -> None:
        if self._error:
            raise self._error
        if not (self._may_skip and self._steps.full()):
            self._steps.put(step)

    def close(self) -> None:
        self._steps.put(None)
        self._thread.join()
        if self._error:
            raise self._error

    def _drain(self) -> None:
        while (step := self._steps.get()) is not None:
            try:
                if not self._error:
                    self._output.write(step)
            except Exception as error:
                self._error = error
