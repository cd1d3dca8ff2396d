"""Real programs on loopback, and a run as a child process."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from conftest import COMMAND

PATIENCE_S = 90


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) and "EDGECOUNT_CI" not in os.environ, reason=f"not installed: {missing}")


def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(port, *command):
    """It is killed at the end, as by a power cut."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: listens(port) or process.poll() is not None)
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.kill()


class Running:
    """`edgecount run`, followed through its JSON Lines."""

    def __init__(self, *arguments, **options):
        command = [*COMMAND, "run", *map(str, arguments), "--jsonl", "-"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        self.messages, self.said = [], []
        self._readers = [
            threading.Thread(target=lambda: [self.messages.append(json.loads(line)) for line in self.process.stdout]),
            threading.Thread(target=lambda: [self.said.append(line) for line in self.process.stderr]),
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._wait()

    @property
    def total(self):
        blank = {"count": 0, "frame": 0, "problems": [], "segment": 1}
        return next((message for message in reversed(self.messages) if message.get("type") == "total"), blank)

    def events(self, kind):
        return [message for message in self.messages if message.get("kind") == kind]

    def until(self, condition):
        result = until(lambda: condition() or self.process.poll() is not None)
        assert condition(), "".join(self.said)
        return result

    def finish(self, number=signal.SIGTERM, status=0):
        """Its summary."""
        if number:
            self.process.send_signal(number)
        assert self._wait() == status and "Traceback" not in "".join(self.said), "".join(self.said)
        return self.messages[-1]

    def _wait(self):
        status = self.process.wait(PATIENCE_S)
        for reader in self._readers:
            reader.join()
        self.process.stdout.close()
        self.process.stderr.close()
        return status
