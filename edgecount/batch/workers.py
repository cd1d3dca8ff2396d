"""Where a batch's jobs run. Both places give an executor, and a few words on how it is doing."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from edgecount.errors import EdgecountError, extra
from edgecount.text import without_secrets

CONNECT_S = 10
Place = tuple[Executor, Callable[[], str]]
_Result = TypeVar("_Result")


class _Processes(ThreadPoolExecutor):
    """Each thread has a process of its own. In one shared pool, a process that died would take all jobs with it."""

    def __init__(self, count: int, lifeline: Connection) -> None:
        super().__init__(count, "edgecount-batch")
        self._lifeline, self._own = lifeline, threading.local()

    def submit(self, job: Callable[..., _Result], /, *arguments: Any, **named: Any) -> Future[_Result]:
        return super().submit(self._in_process, job, *arguments, **named)

    def _in_process(self, job: Callable[..., _Result], *arguments: Any, **named: Any) -> _Result:
        if not hasattr(self._own, "pool"):
            self._own.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _hold, (self._lifeline,))
        pool: ProcessPoolExecutor = self._own.pool
        try:
            return pool.submit(job, *arguments, **named).result()
        except BrokenProcessPool:
            del self._own.pool
            raise


def _hold(lifeline: Connection) -> None:
    """A worker ends when the batch does, even by a kill. Its run's record survives that, and is carried on later."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def here(workers: int) -> Iterator[Place]:
    theirs, ours = multiprocessing.Pipe(duplex=False)
    with closing(theirs), _Processes(workers, theirs) as executor, closing(ours):
        try:
            yield executor, lambda: f"Counting, {workers} at a time"
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def on_cluster(address: str) -> Iterator[Place]:
    with extra("cluster"):
        from distributed import Client
    try:
        client: Any = Client(address, timeout=CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError):
        raise EdgecountError(
            f"No Dask scheduler answers at {without_secrets(address).rpartition('@')[2]}. "
            "Start one with `dask scheduler`, and give its address, as in tcp://10.0.0.5:8786."
        ) from None

    def describe() -> str:
        try:
            workers = len(client.nthreads())
        except Exception:  # Dask raises several kinds once the scheduler has gone
            raise EdgecountError("Lost the Dask scheduler. Run the batch again to carry on.") from None
        return f"Counting on {workers} worker{'s' * (workers != 1)}" if workers else "Waiting for a worker to join"

    with client:
        yield client.get_executor(pure=False), describe
