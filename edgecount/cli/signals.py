"""SIGINT and SIGTERM stop a run, and SIGUSR1 starts its next segment."""

import _thread
import signal
import sys
import threading


class Signals:
    def __init__(self) -> None:
        """Until there is something to save, SIGTERM exits at once."""
        self.stop, self.next_segment = threading.Event(), threading.Event()
        signal.signal(signal.SIGTERM, self._exit)
        _set_on(signal.SIGUSR1, self.next_segment)

    def stop_gently(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            _set_on(number, self.stop)

    def _exit(self, *_: object) -> None:
        self.stop.set()  # FFmpeg's callbacks swallow the exception
        sys.exit()


def _set_on(number: int, event: threading.Event) -> None:
    # From another thread, since the code that the signal broke into may hold the event's lock.
    signal.signal(number, lambda *_: _thread.start_new_thread(event.set, ()))
