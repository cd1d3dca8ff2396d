"""How a model uses the CPU."""

import ctypes
import os
import platform
from contextlib import suppress
from typing import NamedTuple

MAX_WORKERS = 4
"""One thread decodes and one counts, and these keep up with no more."""


class CpuPlan(NamedTuple):
    """The defaults give one picture its answer soonest."""

    workers: int = 1
    """How many threads run pictures at the same time."""
    threads: int | None = None
    """For each of them. By default every core."""
    precision: str = "auto"
    cached: bool = False
    """Keep the compiled model on the disk. It suits a run, which has one size."""

    @classmethod
    def for_throughput(cls, cores: int | None = None, precision: str = "auto") -> "CpuPlan":
        """A small network's threads spend much of their time waiting for each other. Pictures side by side do not."""
        cores = min(cores or usable_cores(), usable_cores())
        return cls(min(cores, MAX_WORKERS), cores // min(cores, MAX_WORKERS), precision)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def return_freed_memory() -> None:
    """Each thread has a heap of its own, so what loading a model or the loop has freed is of no use to the others."""
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
