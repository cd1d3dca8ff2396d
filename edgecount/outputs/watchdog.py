"""systemd's notification socket: see sd_notify(3)."""

import os
import socket
import time
from contextlib import suppress

from edgecount.outputs.messages import Message, is_total

BEAT_EVERY_S = 0.25
ENDING_S = 600
"""The files of a day's run take minutes to derive."""


class Watchdog:
    """Outside a service it does nothing."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._beaten_s = -BEAT_EVERY_S
        self._send("READY=1")

    def beat(self) -> None:
        """Call it from the loop, with or without a frame."""
        if self._address and time.monotonic() - self._beaten_s >= BEAT_EVERY_S:
            self._beaten_s = time.monotonic()
            self._send("WATCHDOG=1")

    def write(self, message: Message) -> None:
        if is_total(message):
            self._send(" ".join([f"STATUS=Count {message['count']}", *message["problems"]]))

    def close(self) -> None:
        self._send(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={ENDING_S * 1_000_000}")

    def _send(self, text: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(text.encode(), socket.MSG_DONTWAIT, self._address)
