"""The totals and events that a run sends to the rest of the robot. docs/robot.md lists their fields."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Message = dict[str, Any]


def is_total(message: Message) -> bool:
    """Totals are absolute, so only the latest matters."""
    return bool(message["type"] == "total")


class Callback:
    def __init__(self, write: Callable[[Message], None]) -> None:
        self._write = write

    def write(self, message: Message) -> None:
        self._write(message)

    def close(self) -> None:
        pass


class JsonLines:
    def __init__(self, path: str | Path) -> None:
        """`-` is standard output. A file is added to."""
        if str(path) == "-":
            self._file = os.dup(sys.stdout.fileno())
        else:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            # Opened for reading too, a named pipe neither waits for its reader nor breaks when that goes.
            self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
            if (size := os.fstat(self._file).st_size) and os.pread(self._file, 1, size - 1) != b"\n":
                os.write(self._file, b"\n")  # a power cut left half a line

    def write(self, message: Message) -> None:
        line = json.dumps(message).encode() + b"\n"
        while line:
            line = line[os.write(self._file, line) :]

    def close(self) -> None:
        os.close(self._file)
