"""Reads a source on a thread of its own, so that decoding overlaps inference."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator

from edgecount.types import Frame

POLL_S = 0.1


class Feed:
    """From a live source it gives the newest frame, and drops any that went stale. From a file it gives them all."""

    def __init__(self, frames: Iterator[Frame], *, live: bool, stop: threading.Event) -> None:
        self._frames, self._live, self._stop = frames, live, stop
        self._waiting: deque[Frame] = deque(maxlen=1)
        self._changed = threading.Condition()
        self._ended = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._read, name="edgecount-source", daemon=True)

    def __enter__(self) -> Feed:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        self._thread.join()

    def __iter__(self) -> Iterator[Frame]:
        while not self._stop.is_set():
            with self._changed:
                if not self._changed.wait_for(lambda: self._waiting or self._ended, POLL_S):
                    continue
                if not self._waiting:
                    break
                frame = self._waiting.pop()
                self._changed.notify()
            yield frame
        if self._error:
            raise self._error

    def _read(self) -> None:
        try:
            for frame in self._frames:
                with self._changed:
                    self._waiting.append(frame)
                    self._changed.notify()
                    # The next frame is decoded once this one is taken. Any sooner, and it would only wait.
                    self._changed.wait_for(lambda: self._live or not self._waiting or self._ended)
                    if self._ended:
                        return
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
