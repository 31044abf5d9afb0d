"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from interop import programs

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab."""

    def __init__(self, profile: Path) -> None:
        self.events: list[Any] = []
        """All that the tab has reported, such as requests and errors."""
        # It refuses to run as root otherwise.
        flags = _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        on_its_descriptors = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"]
        command = [*on_its_descriptors, "chromium", *flags, f"--user-data-dir={profile}"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(programs.TETHER + command, stdin=pipe, stdout=pipe)
        self._unread = b""
        self._tab: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ["Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()

    def call(self, method: str, **params: object) -> Any:
        assert self._process.stdin
        request = {"id": 1, "method": method, "params": params, **self._tab}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (message := self._receive()):
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def _receive(self) -> Any:
        assert self._process.stdout
        while b"\0" not in self._unread:
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "the browser has ended"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def visit(self, url: str, width: int = 1280, scheme: str = "light") -> None:
        screen = {"width": width, "height": 1180, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        colours = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[colours])
        self.call("Page.navigate", url=url)

    def evaluate(self, script: str) -> Any:
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get(
            "value"
        )

    def texts(self, selector: str) -> list[str]:
        found = f"[...document.querySelectorAll({selector!r})].map(one => one.innerText)"
        return list(self.evaluate(found) or [])

    def screenshot(self, file: Path) -> None:
        file.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
