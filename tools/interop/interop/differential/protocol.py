"""The numbers and primitive encodings of ZooKeeper's client protocol."""

import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Text = str | bytes | None
"""Bytes stand for text that may not be UTF-8, and `None` for Java's null."""

EVENT_XID, PING_XID, AUTH_XID, SET_WATCHES_XID = -1, -2, -4, -8
READ, WRITE, CREATE, DELETE, ADMIN, ALL = 1, 2, 4, 8, 16, 31


class Named(IntEnum):
    def __repr__(self) -> str:
        return self.name


class Op(Named):
    CREATE = 1
    DELETE = 2
    EXISTS = 3
    GET_DATA = 4
    SET_DATA = 5
    GET_ACL = 6
    SET_ACL = 7
    GET_CHILDREN = 8
    SYNC = 9
    PING = 11
    GET_CHILDREN2 = 12
    CHECK = 13
    MULTI = 14
    CREATE2 = 15
    RECONFIG = 16
    CHECK_WATCHES = 17
    REMOVE_WATCHES = 18
    CREATE_CONTAINER = 19
    CREATE_TTL = 21
    MULTI_READ = 22
    AUTH = 100
    SET_WATCHES = 101
    GET_EPHEMERALS = 103
    GET_ALL_CHILDREN_NUMBER = 104
    SET_WATCHES2 = 105
    ADD_WATCH = 106
    WHO_AM_I = 107
    CLOSE_SESSION = -11


class Code(Named):
    """Those that reach a client of a server without local sessions, throttling or reconfig."""

    OK = 0
    RUNTIME_INCONSISTENCY = -2
    MARSHALLING_ERROR = -5
    UNIMPLEMENTED = -6
    BAD_ARGUMENTS = -8
    NO_NODE = -101
    NO_AUTH = -102
    BAD_VERSION = -103
    NO_CHILDREN_FOR_EPHEMERALS = -108
    NODE_EXISTS = -110
    NOT_EMPTY = -111
    INVALID_ACL = -114
    AUTH_FAILED = -115
    NO_WATCHER = -121
    RECONFIG_DISABLED = -123
    SESSION_CLOSED_REQUIRE_AUTH = -124
    QUOTA_EXCEEDED = -125


class Mode(Named):
    PERSISTENT = 0
    EPHEMERAL = 1
    SEQUENTIAL = 2
    EPHEMERAL_SEQUENTIAL = 3
    CONTAINER = 4
    TTL = 5
    TTL_SEQUENTIAL = 6


class Watch(Named):
    CHILDREN = 1
    DATA = 2
    ANY = 3
    PERSISTENT = 4
    RECURSIVE = 5


class Change(Named):
    CREATED = 1
    DELETED = 2
    DATA_CHANGED = 3
    CHILDREN_CHANGED = 4


def named(kind: type[Named], number: int) -> int:
    """The member with that number, for readable reports; the number itself if there is none."""
    return next((member for member in kind if member == number), number)


class Acl(NamedTuple):
    perms: int
    scheme: Text
    id: Text


class Stat(NamedTuple):
    czxid: int
    mzxid: int
    ctime: int
    mtime: int
    version: int
    cversion: int
    aversion: int
    owner: int
    data_length: int
    children: int
    pzxid: int


def i32(value: int) -> bytes:
    return struct.pack(">i", value)


def i64(value: int) -> bytes:
    return struct.pack(">q", value)


def buffer(value: Text) -> bytes:
    if value is None:
        return i32(-1)
    raw = value.encode() if isinstance(value, str) else value
    return i32(len(raw)) + raw


def vector(items: Sequence[T] | None, encode: Callable[[T], bytes]) -> bytes:
    return i32(-1) if items is None else i32(len(items)) + b"".join(map(encode, items))


class Reader:
    def __init__(self, frame: bytes) -> None:
        self.rest = frame

    def _take(self, length: int) -> bytes:
        if not 0 <= length <= len(self.rest):
            raise ValueError(f"{length} bytes wanted, {len(self.rest)} left")
        taken, self.rest = self.rest[:length], self.rest[length:]
        return taken

    def integer(self, size: int) -> int:
        return int.from_bytes(self._take(size), "big", signed=True)

    def i32(self) -> int:
        return self.integer(4)

    def i64(self) -> int:
        return self.integer(8)

    def buffer(self) -> bytes | None:
        length = self.i32()
        return None if length == -1 else self._take(length)

    def string(self) -> str | None:
        raw = self.buffer()
        return None if raw is None else raw.decode(errors="surrogateescape")

    def vector(self, item: Callable[[], T]) -> list[T] | None:
        count = self.i32()
        return None if count == -1 else [item() for _ in range(count)]

    def acl(self) -> Acl:
        return Acl(self.i32(), self.string(), self.string())

    def stat(self) -> Stat:
        return Stat(*struct.unpack(">qqqqiiiqiiq", self._take(68)))
