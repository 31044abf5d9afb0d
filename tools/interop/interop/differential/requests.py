"""Builds requests, valid or not. Each prints as the call that built it."""

import base64
import hashlib
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import ParamSpec

from interop.differential.protocol import (
    ALL,
    AUTH_XID,
    PING_XID,
    SET_WATCHES_XID,
    Acl,
    Mode,
    Op,
    Text,
    Watch,
    buffer,
    i32,
    i64,
    named,
    vector,
)

P = ParamSpec("P")
Acls = Sequence[Acl] | None
Paths = Sequence[Text] | None

OPEN = (Acl(ALL, "world", "anyone"),)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxlist = _brief.maxtuple = 100
_brief.maxother = 400


@dataclass(frozen=True)
class Request:
    op: int
    body: bytes = b""
    xid: int | None = None
    """Set for those that have a fixed one."""
    since: int | None = None
    """A zxid of stock's that goes before the body, translated for the other server."""
    makes: object = None
    """The kind of node or watch that it makes if it succeeds."""
    text: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return self.text


def _described(build: Callable[P, Request]) -> Callable[P, Request]:
    @wraps(build)
    def described(*args: P.args, **kwargs: P.kwargs) -> Request:
        words = [*map(_brief.repr, args), *(f"{k}={_brief.repr(v)}" for k, v in kwargs.items())]
        return replace(build(*args, **kwargs), text=f"{build.__name__}({', '.join(words)})")

    return described


def anyone(perms: int) -> Acl:
    return Acl(perms, "world", "anyone")


def user(credentials: str, perms: int = ALL) -> Acl:
    """The digest entry for `name:password`."""
    digest = base64.b64encode(hashlib.sha1(credentials.encode()).digest()).decode()
    return Acl(perms, "digest", f"{credentials.partition(':')[0]}:{digest}")


def _acls(acl: Acls) -> bytes:
    return vector(acl, lambda entry: i32(entry.perms) + buffer(entry.scheme) + buffer(entry.id))


@_described
def raw(op: int, body: bytes = b"") -> Request:
    return Request(op, body)


@_described
def create(
    path: Text,
    data: Text = b"",
    mode: int = Mode.PERSISTENT,
    *,
    acl: Acls = OPEN,
    ttl: int = 3_600_000,
    op: Op | None = None,
) -> Request:
    """Unless `op` is given, it is the one that suits `mode` and returns a Stat."""
    suitable: dict[int, Op] = {
        Mode.CONTAINER: Op.CREATE_CONTAINER,
        Mode.TTL: Op.CREATE_TTL,
        Mode.TTL_SEQUENTIAL: Op.CREATE_TTL,
    }
    op = op or suitable.get(mode, Op.CREATE2)
    body = buffer(path) + buffer(data) + _acls(acl) + i32(mode)
    return Request(op, body + i64(ttl) * (op is Op.CREATE_TTL), makes=named(Mode, mode))


@_described
def delete(path: Text, version: int = -1) -> Request:
    return Request(Op.DELETE, buffer(path) + i32(version))


@_described
def check(path: Text, version: int = -1) -> Request:
    return Request(Op.CHECK, buffer(path) + i32(version))


@_described
def set_data(path: Text, data: Text = b"", version: int = -1) -> Request:
    return Request(Op.SET_DATA, buffer(path) + buffer(data) + i32(version))


@_described
def set_acl(path: Text, acl: Acls, version: int = -1) -> Request:
    return Request(Op.SET_ACL, buffer(path) + _acls(acl) + i32(version))


def _read(op: Op, path: Text, watch: bool, kind: Watch) -> Request:
    return Request(op, buffer(path) + bytes([watch]), makes=kind if watch else None)


@_described
def exists(path: Text, watch: bool = False) -> Request:
    return _read(Op.EXISTS, path, watch, Watch.DATA)


@_described
def get_data(path: Text, watch: bool = False) -> Request:
    return _read(Op.GET_DATA, path, watch, Watch.DATA)


@_described
def get_children(path: Text, watch: bool = False) -> Request:
    return _read(Op.GET_CHILDREN, path, watch, Watch.CHILDREN)


@_described
def get_children2(path: Text, watch: bool = False) -> Request:
    return _read(Op.GET_CHILDREN2, path, watch, Watch.CHILDREN)


@_described
def get_acl(path: Text) -> Request:
    return Request(Op.GET_ACL, buffer(path))


@_described
def get_ephemerals(prefix: Text) -> Request:
    return Request(Op.GET_EPHEMERALS, buffer(prefix))


@_described
def count_descendants(path: Text) -> Request:
    return Request(Op.GET_ALL_CHILDREN_NUMBER, buffer(path))


@_described
def sync(path: Text = "/") -> Request:
    return Request(Op.SYNC, buffer(path))


def _bundle(parts: Sequence[Request]) -> bytes:
    headed = (i32(part.op) + b"\0" + i32(-1) + part.body for part in parts)
    return b"".join(headed) + i32(-1) + b"\1" + i32(-1)


@_described
def multi(*parts: Request) -> Request:
    return Request(Op.MULTI, _bundle(parts))


@_described
def multi_read(*parts: Request) -> Request:
    return Request(Op.MULTI_READ, _bundle(parts))


@_described
def add_watch(path: Text, recursive: int = False) -> Request:
    kind = Watch.RECURSIVE if recursive else Watch.PERSISTENT
    return Request(Op.ADD_WATCH, buffer(path) + i32(recursive), makes=kind)


@_described
def check_watches(path: Text, kind: int) -> Request:
    return Request(Op.CHECK_WATCHES, buffer(path) + i32(kind))


@_described
def remove_watches(path: Text, kind: int) -> Request:
    return Request(Op.REMOVE_WATCHES, buffer(path) + i32(kind))


@_described
def set_watches(since: int, data: Paths = (), exist: Paths = (), child: Paths = ()) -> Request:
    body = b"".join(vector(paths, buffer) for paths in (data, exist, child))
    return Request(Op.SET_WATCHES, body, SET_WATCHES_XID, since)


@_described
def set_watches2(
    since: int,
    data: Paths = (),
    exist: Paths = (),
    child: Paths = (),
    persistent: Paths = (),
    recursive: Paths = (),
) -> Request:
    body = b"".join(vector(paths, buffer) for paths in (data, exist, child, persistent, recursive))
    return Request(Op.SET_WATCHES2, body, SET_WATCHES_XID, since)


@_described
def auth(credentials: Text, scheme: Text = "digest") -> Request:
    return Request(Op.AUTH, i32(0) + buffer(scheme) + buffer(credentials), AUTH_XID)


@_described
def who_am_i() -> Request:
    return Request(Op.WHO_AM_I)


@_described
def ping() -> Request:
    return Request(Op.PING, xid=PING_XID)


@_described
def reconfig(
    leaving: Text = None, joining: Text = None, members: Text = None, version: int = -1
) -> Request:
    return Request(Op.RECONFIG, buffer(joining) + buffer(leaving) + buffer(members) + i64(version))


@_described
def close_session() -> Request:
    return Request(Op.CLOSE_SESSION)


def reads(path: Text, watch: bool = False) -> list[Request]:
    """Every way to read one node."""
    watching = [read(path, watch) for read in (exists, get_data, get_children, get_children2)]
    return [*watching, get_acl(path), count_descendants(path)]
