"""What a shell printed, with what must differ between two runs made alike."""

import re
import uuid
from collections.abc import Iterable

from interop.console import Event, Printed

_ALIKE = {
    r"(?m)^([cm]time = )\w{3} \w{3} \d\d \d\d:\d\d:\d\d \S+ 2\d{3}$": r"\1DATE",
    r"(?m)^(ephemeralOwner = )0x[0-9a-f]{2,}$": r"\1SESSION",
    # Stock prompts before it knows whether it has connected, or whether an identity was accepted.
    r"\((CONNECTING|CONNECTED|AUTH_FAILED)\)": "(STATE)",
    r"(?m)^(JLine support is|.*org\.jline\.utils\.Log|WARNING: Unable to create a system).*\n": "",
}
_ZXID = re.compile(r"(?<=Zxid = )0x[0-9a-f]+|(?<=zxid: )\d+")


class Transcript:
    """Of one shell. In its commands, /ROOT is a node of its own and HOSTS is its server."""

    def __init__(self, hosts: str) -> None:
        self._names = {"/ROOT": f"/{uuid.uuid4().hex}", "HOSTS": hosts}
        self._lines: list[str] = []

    def fill_in(self, text: str) -> str:
        for placeholder, name in self._names.items():
            text = text.replace(placeholder, name)
        return text

    def add(self, command: str, printed: Printed, events: Iterable[Event] = ()) -> None:
        self._lines.append(f"> {command}")
        for stream, text in printed._asdict().items():
            for placeholder, name in self._names.items():
                text = text.replace(name, placeholder)
            for pattern, replacement in _ALIKE.items():
                text = re.sub(pattern, replacement, text)
            self._lines += [f"{stream}| {line}" for line in text.split("\n") if text]
        # Each of stock's sessions has its own thread for events, so `connect` prints in any order.
        for state, kind, path, zxid in sorted(events) if "connect" in command else events:
            path = path.replace(self._names["/ROOT"], "/ROOT")
            self._lines.append(f"event| {state} {kind} {path} zxid: {zxid}")

    def __str__(self) -> str:
        """Each zxid is given as its rank among those that were printed."""
        text = "\n".join(self._lines)
        zxids = sorted({int(zxid, 0) for zxid in _ZXID.findall(text)})
        return _ZXID.sub(lambda zxid: f"#{zxids.index(int(zxid[0], 0))}", text)
