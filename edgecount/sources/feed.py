"""Reads a source on a thread of its own, so that decoding overlaps inference."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator

from edgecount.types import Frame

POLL_S = 0.1


class Feed:
    """From a live source it gives the newest frame, and drops any that went stale. From a file it gives them all."""

    def __init__(
        self,
        frames: Iterator[Frame],
        *,
        live: bool,
        stop: threading.Event,
        ended: threading.Event | None = None,
        on_idle: Callable[[], None] = lambda: None,
        ahead: int = 1,
    ) -> None:
        """It sets `ended` once no more frames are wanted. While none comes, the reader's thread calls `on_idle`.

        A file is read `ahead` by this many frames.
        """
        self._frames, self._live, self._stop, self._on_idle = frames, live, stop, on_idle
        self._waiting: deque[Frame] = deque(maxlen=1 if live else ahead)
        self._changed = threading.Condition()
        self._ended = ended or threading.Event()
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
                ready = self._changed.wait_for(lambda: self._waiting or self._ended.is_set(), POLL_S)
                frame = self._waiting.popleft() if self._waiting else None
                self._changed.notify()
            if frame:
                yield frame
            elif ready:
                break
            else:
                self._on_idle()
        if self._error:
            raise self._error

    def _read(self) -> None:
        try:
            for frame in self._frames:
                with self._changed:
                    self._waiting.append(frame)
                    self._changed.notify()
                    # The next frame is decoded once there is room. Any sooner, and it would only wait.
                    self._changed.wait_for(
                        lambda: self._live or len(self._waiting) != self._waiting.maxlen or self._ended.is_set()
                    )
                    if self._ended.is_set():
                        return
        except Exception as error:
            self._error = error
        finally:
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended.set()
            self._changed.notify_all()
