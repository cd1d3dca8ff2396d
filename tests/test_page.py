"""The live page, in Chromium."""

import http.client
import re
import shutil
import threading
from contextlib import closing
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from servers import Running, needs

import edgecount
from edgecount.outputs.video import VideoWriter
from edgecount.types import Size

PHONE = {"width": 390, "height": 664}
expect.set_options(60_000)


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as opened,
    ):
        yield opened


@pytest.fixture(scope="module")
def video(clip, tmp_path_factory):
    """The row, and then a dark picture for two minutes."""
    path = tmp_path_factory.mktemp("page") / "row.mp4"
    with closing(VideoWriter(path, Size(640, 360), 30)) as writer:
        for view in clip.views:
            writer.add(view.image, view.time_s)
        for index in range(1, 480):
            writer.add(view.image // 4, view.time_s + index / 4)
    return path


def link_of(run):
    run.until(lambda: "Live page" in "".join(run.said))
    return re.search(r"http://\S+", "".join(run.said))[0]


def status(link, path, method="GET", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(link).port, timeout=60)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse().status


@needs("chromium")
def test_a_phone_sees_the_run_and_starts_the_next_row(browser, video):
    page, asked, errors = browser.new_page(viewport=PHONE), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", errors.append)
    with Running(video, "--realtime", "--serve", 0) as run:
        page.goto(link := link_of(run))
        expect(page.locator("#problems")).to_contain_text("dark")
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", 512)
        expect(page.locator("#latency")).to_contain_text("of 33 ms")
        assert int(page.inner_text("#count")) == pytest.approx(run.total["count"], abs=1) and run.total["count"] > 10
        assert page.locator("#strip div").evaluate_all("bars => bars.filter(bar => bar.offsetHeight).length") >= 3
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        expect(page.locator("#next")).to_be_in_viewport(ratio=1)
        page.dblclick("#next")
        expect(page.locator("#row")).to_have_text("2")
        assert status(link, "/next-row", "POST", X_Edgecount_Row="1") == 204  # the same press, arriving late
        assert len(run.finish()["segments"]) == 2
    expect(page.locator("#problems")).to_contain_text("No connection")
    expect(page.locator("#next")).to_be_disabled()
    assert not errors and all(url.removeprefix("blob:").startswith(link) for url in asked)


@needs("chromium")
def test_another_site_can_neither_read_the_page_nor_press_its_button(browser, video):
    Path("index.html").write_text("another site")
    with (
        HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as other,
        Running(video, "--realtime", "--serve", 0) as run,
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        link, page = link_of(run), browser.new_page()
        run.until(lambda: run.total["frame"])
        page.goto(f"http://localhost:{other.server_port}/")
        script = """async link => {
            const works = attempt => attempt.then(() => true, () => false);
            const frame = Object.assign(document.body.appendChild(document.createElement("iframe")), {src: link});
            await new Promise(loaded => frame.onload = loaded);
            await works(fetch(link + "next-row", {method: "POST", mode: "no-cors"}));
            return [
                await works(fetch(link + "state")),
                await works(fetch(link + "next-row", {method: "POST", headers: {"X-Edgecount-Row": "1"}})),
                await works(Object.assign(new Image(), {src: link + "picture.jpg"}).decode()),
            ];
        }"""
        assert page.evaluate(script, link) == [False] * 3
        assert page.frames[1].locator("#next").count() == 0
        page.close()
        other.shutdown()
        assert [status(link, "/state", Host=host) for host in ("localhost:1", "rebound.example")] == [200, 403]
        assert len(run.finish()["segments"]) == 1


def test_another_address_needs_the_token_in_the_link_and_the_qr_code(cli, video):
    with Running(video, "--realtime", "--serve", "0.0.0.0:0", "--out", "row") as run:
        link = link_of(run)
        token = link.partition("?token=")[2]
        for path in ("/", "/state", "/picture.jpg"):
            assert [status(link, path + query) for query in ("", "?token=%C3%A9", f"?token={token}x")] == [403] * 3
        assert status(link, "/next-row", "POST", X_Edgecount_Row="1") == 403
        assert status(link, f"/state?token={token}", Host="robot.local") == 200
        assert "in use" in cli.error("run", video, "--serve", urlsplit(link).port)
        run.finish()
    halves = {"\u2588": (1, 1), "\u2580": (1, 0), "\u2584": (0, 1), " ": (0, 0)}
    lines = [[halves[mark] for mark in line.rstrip("\n")] for line in run.said if "\u2588" in line or "\u2580" in line]
    code = np.array(lines, np.uint8).transpose(0, 2, 1).reshape(-1, len(lines[0])) * 255
    assert (
        cv2.QRCodeDetector().detectAndDecode(np.pad(code, 4, constant_values=255).repeat(8, 0).repeat(8, 1))[0] == link
    )
    assert len(token) > 20 and token.encode() not in Path("row/run.db").read_bytes()


def test_nothing_is_drawn_while_nobody_watches(clip, monkeypatch):
    calls, links = [], []
    for name in ("annotated_jpeg", "density_strip"):
        monkeypatch.setattr(f"edgecount.supervisor.{name}", lambda *_: calls.append(1))
    edgecount.run(clip.path, edgecount.RunOptions(serve="0"), on_serve=links.extend)
    assert links[0].startswith("http://127.0.0.1:") and not calls
