"""One client connection, and the frames that arrive on it."""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from interop.differential.protocol import (
    EVENT_XID,
    Change,
    Code,
    Op,
    Reader,
    buffer,
    i32,
    i64,
    named,
)
from interop.differential.requests import Request
from interop.servers import HOST, PATIENCE


class Reply(NamedTuple):
    xid: int
    zxid: int
    code: int
    body: Any


class Event(NamedTuple):
    zxid: int
    change: int
    path: str | None
    state: int
    code: int


class Closed(NamedTuple):
    """The server ended the connection."""


class Result(NamedTuple):
    """Of one operation in a multi."""

    op: int
    code: int
    body: Any


class Greeting(NamedTuple):
    protocol: int
    timeout_ms: int
    session_id: int
    password: bytes | None
    rest: bytes


Frame = Reply | Event | Closed


def _names(reader: Reader) -> object:
    names = reader.vector(reader.string)
    return names and sorted(names, key=str)


def _results(reader: Reader) -> list[Result]:
    results: list[Result] = []
    while True:
        op, done, code = reader.i32(), reader.integer(1), reader.i32()
        if done:
            if (op, done, code) != (-1, 1, -1):
                raise ValueError(f"a multi ends with {(op, done, code)}")
            return results
        body = named(Code, reader.i32()) if op == -1 else _body(op, reader)
        results.append(Result(named(Op, op), named(Code, code), body))


_BODIES: dict[int, Callable[[Reader], object]] = {
    **dict.fromkeys([Op.CREATE, Op.SYNC], Reader.string),
    **dict.fromkeys([Op.EXISTS, Op.SET_DATA, Op.SET_ACL], Reader.stat),
    **dict.fromkeys([Op.GET_ALL_CHILDREN_NUMBER, Op.ADD_WATCH], Reader.i32),
    **dict.fromkeys([Op.GET_CHILDREN, Op.GET_EPHEMERALS], _names),
    **dict.fromkeys([Op.MULTI, Op.MULTI_READ], _results),
    **dict.fromkeys(
        [Op.CREATE2, Op.CREATE_CONTAINER, Op.CREATE_TTL], lambda r: (r.string(), r.stat())
    ),
    **dict.fromkeys([Op.GET_DATA, Op.RECONFIG], lambda r: (r.buffer(), r.stat())),
    Op.GET_ACL: lambda r: (r.vector(r.acl), r.stat()),
    Op.GET_CHILDREN2: lambda r: (_names(r), r.stat()),
    # Stock keeps a connection's identities in a hash set.
    Op.WHO_AM_I: lambda r: sorted(r.vector(lambda: (r.string(), r.string())) or [], key=str),
}


def _body(op: int, reader: Reader) -> object:
    return _BODIES[op](reader) if op in _BODIES else None


def _decode(frame: bytes, op: int) -> Reply | Event:
    reader = Reader(frame)
    xid, zxid, code = reader.i32(), reader.i64(), named(Code, reader.i32())
    decoded: Reply | Event
    if xid == EVENT_XID:
        change, state = named(Change, reader.i32()), reader.i32()
        decoded = Event(zxid, change, reader.string(), state, code)
    else:
        decoded = Reply(xid, zxid, code, None if code else _body(op, reader))
    # Stock sends an empty list of results after the error of a multi that it could not take in.
    if reader.rest and not (op in (Op.MULTI, Op.MULTI_READ) and code == Code.MARSHALLING_ERROR):
        raise ValueError(f"{len(reader.rest)} bytes follow {decoded}")
    return decoded


def ends_connection(request: Request, reply: Reply) -> bool:
    refused = reply.code in (Code.AUTH_FAILED, Code.SESSION_CLOSED_REQUIRE_AUTH)
    unknown = reply.code == Code.UNIMPLEMENTED and reply.zxid == -1
    return refused or unknown or request.op == Op.CLOSE_SESSION


class Connection:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((HOST, port), PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")
        self._xid = 0

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def send(self, data: bytes) -> None:
        # If the server has hung up, the next read says so.
        with suppress(ConnectionError):
            self._socket.sendall(data)

    def _next_frame(self) -> bytes | None:
        try:
            length = self._stream.read(4)
            return self._stream.read(Reader(length).i32()) if length else None
        except ConnectionResetError:
            return None

    def receive(self, op: int = Op.PING) -> Frame:
        """`op` is that of the oldest request without a reply."""
        if (frame := self._next_frame()) is None:
            return Closed()
        try:
            return _decode(frame, op)
        except ValueError as error:
            raise ValueError(f"{error}, in the frame {frame[:300].hex()}") from None

    def greet(
        self,
        timeout_ms: int,
        session_id: int = 0,
        password: bytes | None = bytes(16),
        last_zxid: int = 0,
        read_only: bytes = b"\0",
    ) -> Greeting | None:
        """`None` if the server hangs up instead of answering."""
        fields = i32(0) + i64(last_zxid) + i32(timeout_ms) + i64(session_id) + buffer(password)
        self.send(buffer(fields + read_only))
        if (frame := self._next_frame()) is None:
            return None
        reader = Reader(frame)
        return Greeting(reader.i32(), reader.i32(), reader.i64(), reader.buffer(), reader.rest)

    def exchange(self, requests: Sequence[Request], translate: Callable[[int], int]) -> list[Frame]:
        """Sends all at once, and returns everything up to the last reply or the hang-up."""
        self.send(b"".join(self._encode(request, translate) for request in requests))
        frames: list[Frame] = []
        for request in requests:
            while isinstance(frame := self.receive(request.op), Event):
                frames.append(frame)
            frames.append(frame)
            if isinstance(frame, Closed):
                break
            if ends_connection(request, frame):
                return [*frames, self.receive()]
        return frames

    def _encode(self, request: Request, translate: Callable[[int], int]) -> bytes:
        self._xid += request.xid is None
        since = b"" if request.since is None else i64(translate(request.since))
        return buffer(i32(request.xid or self._xid) + i32(request.op) + since + request.body)
