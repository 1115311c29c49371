"""Headless Chromium, driven through its debugging pipe."""

import base64
import itertools
import json
import os
import shutil
import subprocess
from contextlib import suppress

from tests.support.waiting import eventually

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe"
)


class Browser:
    def __init__(self, profile):
        flags = [*_FLAGS.split(), f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        # It reads commands from descriptor 3, and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null', CHROMIUM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.events, self._unread, self._ids, self._session = [], b"", itertools.count(1), {}
        page = self("Target.createTarget", url="about:blank")["targetId"]
        self._session = self("Target.attachToTarget", targetId=page, flatten=True)
        for domain in ("Network", "Runtime", "Log"):
            self(f"{domain}.enable")

    def __call__(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (frame := self._read()).get("id") != request["id"]:
            self.events.append(frame)
        assert "error" not in frame, frame
        return frame["result"]

    def _read(self):
        while b"\0" not in self._unread:
            if not (data := self._process.stdout.read1()):
                raise ConnectionError("Chromium has ended")
            self._unread += data
        frame, _, self._unread = self._unread.partition(b"\0")
        return json.loads(frame)

    def open(self, page):
        """Load a file or a URL."""
        url = page if isinstance(page, str) else page.as_uri()
        self("Page.navigate", url=url)
        eventually(lambda: self.value("document.readyState + location.href") == f"complete{url}")

    def look(self, scheme, width, height):
        self(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self("Emulation.setDeviceMetricsOverride", **size)

    def value(self, expression):
        found = self(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def type(self, selector, text):
        """In place of what the field holds."""
        self.value(f"(e => (e.focus(), e.select()))(document.querySelector({selector!r}))")
        self("Input.insertText", text=text)

    def screenshot(self):
        return base64.b64decode(self("Page.captureScreenshot")["data"])

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def close(self):
        self._session = {}
        with suppress(ConnectionError):
            self("Browser.close")
        try:
            self._process.communicate(timeout=20)
        finally:
            self._process.kill()
