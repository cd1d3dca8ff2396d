"""What every output takes, and the thread that keeps a slow one out of the loop."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from edgecount.counting.results import Counts
from edgecount.types import Alarm, Flow, Frame, Tracks

Item = TypeVar("Item")
Taken = TypeVar("Taken", contravariant=True)
ALARM_EVERY_S = 30.0


class Step(NamedTuple):
    """One frame, counted."""

    frame: Frame
    tracks: Tracks
    counts: Counts
    latency_s: float
    flow: Flow | None = None


class Output(Protocol[Taken]):
    def write(self, item: Taken, /) -> None: ...

    def close(self) -> None: ...


class Background(Generic[Item]):
    """Writes to an output on a thread of its own. One that fails or falls behind is reported, and stops nothing."""

    def __init__(
        self,
        output: Output[Item],
        name: str,
        alarm: Alarm,
        backlog: int,
        *,
        patience_s: float | None,
        is_passing: Callable[[Item], bool] = lambda item: False,
    ) -> None:
        """With `backlog` items waiting, the oldest is dropped, and `close` waits for at most `patience_s`.

        With no `patience_s`, both wait for the output. A passing item gives way to the next of its kind.
        """
        self._output, self._name, self._alarm, self._backlog = output, name, alarm, backlog
        self._patience_s, self._is_passing = patience_s, is_passing
        self._items: deque[Item] = deque()
        self._changed, self._closed, self._alarmed_s = threading.Condition(), False, -ALARM_EVERY_S
        self._thread = threading.Thread(target=self._drain, name="edgecount-output", daemon=True)
        self._thread.start()

    def write(self, item: Item) -> None:
        with self._changed:
            if self._items and self._is_passing(item) and self._is_passing(self._items[-1]):
                self._items.pop()
            if self._patience_s is None:
                self._changed.wait_for(lambda: len(self._items) < self._backlog)
            elif len(self._items) >= self._backlog:
                self._items.popleft()
                self._sound("is too slow, and misses part of the run")
            self._items.append(item)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(self._patience_s)
        if self._thread.is_alive():
            self._sound("is too slow, and misses the end of the run")

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    break
                item = self._items.popleft()
                self._changed.notify_all()
            self._attempt(self._output.write, item)
        self._attempt(self._output.close)

    def _attempt(self, action: Callable[..., None], *arguments: Item) -> None:
        try:
            action(*arguments)
        except Exception as error:
            self._sound(f"failed: {getattr(error, 'strerror', None) or repr(error)}")

    def _sound(self, problem: str) -> None:
        if time.monotonic() - self._alarmed_s >= ALARM_EVERY_S:
            self._alarmed_s = time.monotonic()
            self._alarm("output", f"{self._name} {problem}. Counting goes on.")
