"""Decides whether two servers said the same, allowing only for what must differ."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

from interop.differential.connection import Event, Frame, Reply
from interop.differential.protocol import Code, Stat

REFUSED_UNORDERED = (Code.MARSHALLING_ERROR, Code.RECONFIG_DISABLED)
"""Stock spends a zxid on some of the requests that it refuses with these, and Zabra on none."""
_STARTED_MS = time.time() * 1000


class Different(Exception):
    pass


class ZxidMap:
    """Pairs stock's zxids with the subject's, one to one and in order."""

    def __init__(self) -> None:
        self._stock = [-1, 0]
        self._subject = [-1, 0]

    def translate(self, stock: int) -> int:
        return self._subject[self._stock.index(stock)]

    def pair(self, what: str, stock: int, subject: int) -> None:
        at = bisect_left(self._stock, stock)
        if self._stock[at : at + 1] == [stock]:
            if self._subject[at] != subject:
                raise Different(f"{what} is {subject}, but stock's {stock} was {self._subject[at]}")
        elif at != bisect_left(self._subject, subject) or self._subject[at : at + 1] == [subject]:
            near = slice(max(at - 2, 0), at + 2)
            known = list(zip(self._stock[near], self._subject[near], strict=True))
            raise Different(f"{what} pairs {stock} with {subject}, which does not fit {known}")
        else:
            self._stock.insert(at, stock)
            self._subject.insert(at, subject)


class Comparison:
    def __init__(self) -> None:
        self.zxids = ZxidMap()
        self.sessions = {0: 0}
        """Stock's session ids, and the subject's for the same sessions."""
        self.session_ends: set[int] = set()
        """Stock's zxids of the transactions that closed a session."""
        self.compare_reply_zxids = True
        """Cannot hold while the servers write by themselves, each at its own time."""
        self._times: dict[int, int] = {}

    def frames(self, stock: Sequence[Frame], subject: Sequence[Frame]) -> None:
        if [type(frame) for frame in stock] != [type(frame) for frame in subject]:
            raise Different("not the same sequence of replies, events and hang-ups")
        for _, run in groupby(range(len(stock)), lambda at: self._session_end(stock[at]) or -at):
            places = list(run)
            expected, found = [stock[at] for at in places], [subject[at] for at in places]
            for left, right in zip(sorted(expected), sorted(found), strict=True):
                self._frame(left, right)

    def _session_end(self, frame: Frame) -> int | None:
        """A session's nodes go in no fixed order, and so do the events that tell of them."""
        return frame.zxid if isinstance(frame, Event) and frame.zxid in self.session_ends else None

    def _frame(self, stock: Frame, subject: Frame) -> None:
        if isinstance(stock, Event) and isinstance(subject, Event):
            self._value(stock[1:], subject[1:])
            self.zxids.pair("an event's zxid", stock.zxid, subject.zxid)
        elif isinstance(stock, Reply) and isinstance(subject, Reply):
            self._value(stock._replace(zxid=0), subject._replace(zxid=0))
            if self.compare_reply_zxids and stock.code not in REFUSED_UNORDERED:
                self.zxids.pair(f"the zxid of reply {stock.xid}", stock.zxid, subject.zxid)

    def _value(self, stock: object, subject: object) -> None:
        if isinstance(stock, Stat) and isinstance(subject, Stat):
            self._stat(stock, subject)
        elif isinstance(stock, list | tuple) and isinstance(subject, list | tuple):
            if len(stock) != len(subject):
                raise Different(f"{len(subject)} items where stock has {len(stock)}")
            for left, right in zip(stock, subject, strict=True):
                self._value(left, right)
        elif stock != subject:
            raise Different(f"{subject!r:.200} where stock has {stock!r:.200}")

    def _stat(self, stock: Stat, subject: Stat) -> None:
        for name, left, right in zip(Stat._fields, stock, subject, strict=True):
            if name.endswith("zxid"):
                self.zxids.pair(name, left, right)
            elif name.endswith("time") and left:
                self._time(name, right, subject.czxid if name == "ctime" else subject.mzxid)
            elif right != (self.sessions.get(left) if name == "owner" else left):
                raise Different(f"{name} is {right} where stock has {left}")

    def _time(self, name: str, ms: int, zxid: int) -> None:
        if not _STARTED_MS - 1000 < ms < time.time() * 1000 + 1000:
            raise Different(f"{name} {ms} is not a time during this run")
        if self._times.setdefault(zxid, ms) != ms:
            raise Different(f"{name} is {ms}, but zxid {zxid} had the time {self._times[zxid]}")
