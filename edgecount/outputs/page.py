"""The live page. It works only when asked, from the latest frame that the loop left for it."""

import hashlib
import hmac
import ipaddress
import json
import re
import secrets
import socket
import threading
from base64 import b64encode
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from edgecount.errors import EdgecountError
from edgecount.options import DEFAULT_ADDRESS

MAX_CONNECTIONS = 64
IDLE_S = 10
POLL_S = 0.25
BUTTON_HEADER = "X-Edgecount-Row"
"""No form can send a header, and no script on another site may."""
NO_CONTENT = HTTPStatus.NO_CONTENT, "text/plain", b""
Answer = tuple[HTTPStatus, str, bytes]


class Page:
    def __init__(self, address: str, token: str | None) -> None:
        """It takes its port at once, and answers once it is started."""
        host, port = _split(address)
        try:
            family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)[0]
            self._server = _Server(family, place, self)
        except (OSError, OverflowError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "it is no address"
            raise EdgecountError(f"Cannot serve on {address}: {cause}. Give --serve another HOST:PORT.") from None
        bound, port = ipaddress.ip_address(self._server.socket.getsockname()[0]), self._server.socket.getsockname()[1]
        self._token = token or (None if bound.is_loopback else secrets.token_urlsafe(16))
        hosts = _own_addresses() if bound.is_unspecified else [str(bound)]
        query = f"?token={quote(self._token, safe='')}" if self._token else ""
        self.links = [f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}" for host in hosts]
        self._html = Path(__file__).with_name("page.html").read_bytes()
        script = b64encode(hashlib.sha256(re.findall(rb"(?s)<script>(.*)</script>", self._html)[0]).digest()).decode()
        self.headers = {
            "Cache-Control": "no-store",
            "Content-Security-Policy": f"default-src 'none'; script-src 'sha256-{script}'; style-src 'unsafe-inline'; "
            "img-src blob: data:; connect-src 'self'; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        self._is_started = False

    def start(
        self, state: Callable[[], dict[str, Any]], picture: Callable[[], bytes | None], press: Callable[[int], None]
    ) -> None:
        """`press` is given the row that the page was showing."""
        self._state, self._picture, self._press, self._is_started = state, picture, press, True
        threading.Thread(target=self._server.serve_forever, args=[POLL_S], name="edgecount-page", daemon=True).start()

    def close(self) -> None:
        if self._is_started:
            self._server.shutdown()
        self._server.server_close()
        self._is_started = False

    def answer(self, method: str, target: str, header: Callable[[str], str | None]) -> Answer:
        path, _, query = target.partition("?")
        if refusal := self._refusal(method, path, parse_qs(query).get("token", [""])[0], header):
            return HTTPStatus.FORBIDDEN, "text/plain", refusal.encode()
        if not self._is_started:
            return HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", b"The run has ended."
        match method, path:
            case "GET", "/":
                return HTTPStatus.OK, "text/html; charset=utf-8", self._html
            case "GET", "/state":
                return HTTPStatus.OK, "application/json", json.dumps(self._state()).encode()
            case "GET", "/picture.jpg":
                return (HTTPStatus.OK, "image/jpeg", jpeg) if (jpeg := self._picture()) else NO_CONTENT
            case "POST", "/next-row":
                self._press(int(header(BUTTON_HEADER) or 0))
                return NO_CONTENT
        return HTTPStatus.NOT_FOUND, "text/plain", b"There is no such page."

    def _refusal(self, method: str, path: str, token: str, header: Callable[[str], str | None]) -> str | None:
        if self._token and not hmac.compare_digest(token.encode(errors="replace"), self._token.encode()):
            return "Open the link that edgecount printed, with its token."
        # A site can point a name of its own at this machine, and would then be its own origin here.
        if not self._token and not _is_local(header("Host") or ""):
            return "Open this page as localhost."
        foreign = header("Sec-Fetch-Site") not in (None, "same-origin", "none") and path != "/"
        if foreign or (header("Origin") or "null").partition("://")[2] not in ("", header("Host")):
            return "Other sites may not use this page."
        if method == "POST" and not re.fullmatch(r"[0-9]{1,9}", header(BUTTON_HEADER) or ""):
            return f"Send the present row's number in the header {BUTTON_HEADER}."
        return None


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    block_on_close = False

    def __init__(self, family: socket.AddressFamily, place: Any, page: Page) -> None:
        self.address_family, self.page, self._room = family, page, threading.Semaphore(MAX_CONNECTIONS)
        super().__init__(place, _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:  # the phone went out of range
            pass
        finally:
            self._room.release()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", IDLE_S, True

    def do_GET(self) -> None:
        status, kind, body = self.server.page.answer(self.command, self.path, self.headers.get)
        self.send_response_only(status)
        headers = {**self.server.page.headers, "Content-Type": kind, "Content-Length": str(len(body))}
        if self.command == "POST" or status != HTTPStatus.OK:
            headers["Connection"] = "close"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_: Any, **__: Any) -> None:
        """A request's line holds the token."""


def _split(address: str) -> tuple[str, int]:
    """From PORT, HOST or HOST:PORT."""
    default_host, _, default_port = DEFAULT_ADDRESS.partition(":")
    parts = re.fullmatch(r"(?:http://)?(?:(\d{1,5})|(\[[^\]]+\]|[^:/]*)(?::(\d{1,5}))?)/?", address.strip())
    if not parts or int(parts[1] or parts[3] or 0) > 0xFFFF:
        raise EdgecountError(f"--serve takes PORT, HOST or HOST:PORT, as in 0.0.0.0:{default_port}, not {address}.")
    return (parts[2] or default_host).strip("[]"), int(parts[1] or parts[3] or default_port)


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _own_addresses() -> list[str]:
    """Those that a phone could reach, Wi-Fi's first. It asks the kernel, and no network."""
    import ifaddr

    adapters = sorted(ifaddr.get_adapters(), key=lambda adapter: not adapter.nice_name.startswith("w"))
    found = [ip.ip for adapter in adapters for ip in adapter.ips if isinstance(ip.ip, str)]
    return [address for address in found if not ipaddress.ip_address(address).is_loopback] or ["127.0.0.1"]
