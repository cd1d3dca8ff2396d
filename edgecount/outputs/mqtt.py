"""Totals and events over MQTT."""

import json
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgecount.errors import EdgecountError
from edgecount.outputs.messages import Message, is_total
from edgecount.text import without_secrets
from edgecount.types import Alarm

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEP_ALIVE_S = 5
MAX_RETRY_S = 2
MAX_QUEUED_EVENTS = 1000
CLOSE_S = 2.0


class Mqtt:
    """Through an outage events wait, and the latest total is sent again."""

    def __init__(self, url: str, alarm: Alarm) -> None:
        url = url.strip() if "://" in url else f"mqtt://{url.strip()}"
        try:
            parts = urlsplit(url)
            host, port, topic = parts.hostname, parts.port or PORTS[parts.scheme], unquote(parts.path).strip("/")
            if not host or parts.scheme not in PORTS or parts.query or set("+#@") & set(topic + "#" * ("#" in url)):
                raise ValueError
        except (KeyError, ValueError):
            raise EdgecountError(
                "--mqtt takes mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/TOPIC], with no + or # in the topic. "
                "In a password, write / ? # @ as %2F %3F %23 %40."
            ) from None
        self._name, self._topic, self._alarm = without_secrets(url), topic or "edgecount", alarm
        self._total: Message | None = None
        self._is_down, self._settled, self._lock = False, threading.Event(), threading.Lock()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self._topic}/status", "offline", qos=1, retain=True)
        client.max_queued_messages_set(MAX_QUEUED_EVENTS)
        client.reconnect_delay_set(1, MAX_RETRY_S)
        client.on_connect = self._connected
        client.on_connect_fail = lambda *_: self._lost("it does not answer")
        client.on_disconnect = lambda *_: self._lost("the connection broke")
        client.connect_async(host, port, KEEP_ALIVE_S)
        client.loop_start()

    def write(self, message: Message) -> None:
        if is_total(message):
            self._total = message
            self._send_total()
        else:
            self._client.publish(f"{self._topic}/event", json.dumps(message), qos=1)

    def close(self) -> None:
        self._settled.wait(CLOSE_S)  # a short run may end before the broker answers
        if self._client.is_connected():
            with suppress(RuntimeError, ValueError):
                self._client.publish(f"{self._topic}/status", "offline", qos=1, retain=True).wait_for_publish(CLOSE_S)
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _send_total(self) -> None:
        with self._lock:
            if self._total and self._client.is_connected():
                self._client.publish(f"{self._topic}/total", json.dumps(self._total), retain=True)

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._lost(f"it answers: {reason}")
            return
        client.publish(f"{self._topic}/status", "online", qos=1, retain=True)
        self._send_total()
        self._settled.set()
        if self._is_down:
            self._is_down = False
            self._alarm("mqtt_recovered", f"Connected to {self._name}.")

    def _lost(self, cause: str) -> None:
        self._settled.set()
        if not self._is_down:
            self._is_down = True
            self._alarm("mqtt", f"Cannot reach {self._name}: {cause}. Counting goes on, and it is tried again.")
