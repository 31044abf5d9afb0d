"""Random operations over several sessions, from a seed."""

from collections.abc import Callable, Sequence
from random import Random

from interop.differential import requests as r
from interop.differential.protocol import ALL, READ, Acl, Mode, Op, Stat, Watch
from interop.differential.requests import Request
from interop.differential.twin import Session, Twin

_USERS = ["ann:secret", "bob:secret"]
_GUARDED = "g"
"""Only nodes of this name get closed ACLs. Replayed watches avoid them, since Zabra checks the
ACL of a replayed event and stock does not."""
_SESSIONS = 4


class Generator:
    def __init__(self, twin: Twin, seed: int, undecodable: bool) -> None:
        self._twin = twin
        self._random = Random(seed)
        self._undecodable = undecodable
        self._root = twin.root
        self._sessions = [twin.session() for _ in range(_SESSIONS)]
        self._created = [self._root]

        # Quota checks do not count writes in flight, so this subtree is never pipelined.
        self._limited = f"{self._root}/limited"
        quota = f"/zookeeper/quota{self._limited}"
        self._usage = f"{quota}/zookeeper_stats"
        limits = "count=2,bytes=-1=;byteHardLimit=60;countHardLimit=4"
        nodes = [f"/zookeeper/quota{self._root}", quota, self._limited]
        twin.admin.ok(*map(r.create, nodes), r.create(f"{quota}/zookeeper_limits", limits))
        twin.admin.ok(r.create(self._usage))

    def run(self, steps: int) -> None:
        actions: dict[Callable[[int], object], float] = {
            lambda seat: self._send(seat, [self._request()]): 50,
            self._pipeline: 25,
            self._set_acl: 5,
            self._use_quota: 6,
            self._authenticate: 3,
            self._reconnect: 2,
            self._replace: 1,
            self._misbehave: 2,
        }
        for action in self._random.choices(list(actions), list(actions.values()), k=steps):
            action(self._random.randrange(_SESSIONS))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _send(self, seat: int, requests: Sequence[Request]) -> None:
        session = self._sessions[seat]
        for reply in session(*requests):
            match reply.body:
                case (str(path), Stat()) if not path.startswith(self._limited):
                    self._created = [*self._created[-15:], path]
        if not session.connected:
            self._resume(session)

    def _pipeline(self, seat: int) -> None:
        self._send(seat, [self._request() for _ in range(self._random.randint(2, 12))])

    def _set_acl(self, seat: int) -> None:
        """Never pipelined: stock checks later writes against the old ACL while it is in flight."""
        path = f"{self._path(depth=1) if self._chance(0.5) else self._root}/{_GUARDED}"
        self._send(seat, [r.set_acl(path, self._acl(), self._version())])

    def _use_quota(self, seat: int) -> None:
        path = f"{self._limited}/{self._random.choice('abcde')}"
        mode = self._random.choice([Mode.PERSISTENT, Mode.EPHEMERAL])
        writes = [
            r.create(path, self._data(), mode),
            r.set_data(path, self._data()),
            r.delete(path),
        ]
        self._send(seat, self._random.choices(writes, [3, 2, 1]))
        self._send(seat, [r.get_data(self._usage)])

    def _authenticate(self, seat: int) -> None:
        """One user a seat: with several, `auth` entries expand in the order of a hash set."""
        self._send(seat, [r.auth(_USERS[seat % len(_USERS)])])

    def _reconnect(self, seat: int) -> None:
        self._sessions[seat](r.sync())
        self._resume(self._sessions[seat])

    def _resume(self, session: Session) -> None:
        since = session.last_zxid
        session.disconnect()
        self._twin.admin(*(self._write() for _ in range(3)))
        session.resume()

        def paths() -> list[str]:
            candidates = (self._path() for _ in range(self._random.randrange(4)))
            return [path for path in candidates if not path.endswith(_GUARDED)]

        if self._chance(0.5):
            session(r.set_watches(since, paths(), paths(), paths()))
        else:
            session(r.set_watches2(since, paths(), paths(), paths(), paths(), paths()))

    def _replace(self, seat: int) -> None:
        self._sessions[seat](r.close_session())
        self._sessions[seat] = self._twin.session()

    def _misbehave(self, seat: int) -> None:
        whole = self._write()
        choices = [r.raw(999), r.check(self._root), r.auth("x", "nonesuch"), r.reconfig("9")]
        if self._undecodable:
            choices += [r.raw(whole.op, whole.body[: self._random.randrange(len(whole.body))])] * 2
        # Stock may drop an event that is on its way when it hangs up.
        self._sessions[seat](r.sync())
        self._send(seat, [self._random.choice(choices)])

    def _request(self) -> Request:
        path, watch = self._path(), self._chance(0.5)
        kind = self._random.choice(list(Watch))
        parts = range(self._random.randrange(5))
        choices: dict[Callable[[], Request], float] = {
            self._write: 40,
            lambda: self._random.choice(r.reads(path, watch)): 35,
            lambda: r.multi(*(self._multi_part() for _ in parts)): 8,
            lambda: r.multi_read(*(self._multi_read_part() for _ in parts)): 2,
            lambda: r.add_watch(path, recursive=watch): 3,
            lambda: r.check_watches(path, kind): 3,
            lambda: r.remove_watches(path, kind): 4,
            lambda: r.get_ephemerals(path): 2,
            lambda: self._random.choice([r.ping(), r.sync(path), r.who_am_i()]): 3,
        }
        return self._random.choices(list(choices), list(choices.values()))[0]()

    def _multi_part(self) -> Request:
        return r.check(self._path(), self._version()) if self._chance(0.2) else self._write()

    def _multi_read_part(self) -> Request:
        return self._random.choice([r.get_data, r.get_children])(self._path())

    def _write(self) -> Request:
        path, roll = self._path(), self._random.random()
        if roll < 0.3:
            return r.set_data(path, self._data(), self._version())
        if roll < 0.55 and path != self._root:
            return r.delete(path, self._version())
        mode = self._random.choices(list(Mode), [10, 4, 1, 1, 2, 2, 1])[0]
        sequential = mode in (Mode.SEQUENTIAL, Mode.EPHEMERAL_SEQUENTIAL, Mode.TTL_SEQUENTIAL)
        path = f"{path}/{self._name()}" if path == self._root or self._chance(0.2) else path
        acl = self._acl() if path.endswith(_GUARDED) and not sequential else r.OPEN
        op = Op.CREATE if mode < Mode.CONTAINER and self._chance(0.3) else None
        return r.create(path, self._data(), mode, acl=acl, op=op)

    def _name(self) -> str:
        return self._random.choice(["a", "b", "c", _GUARDED])

    def _path(self, depth: int | None = None) -> str:
        if self._chance(0.3):
            return self._random.choice(self._created)
        depth = depth or self._random.choices([0, 1, 2, 3], [1, 10, 8, 2])[0]
        path = "/".join([self._root, *(self._name() for _ in range(depth))])
        if self._chance(0.03):
            path += self._random.choice(["/", "//a", "/.", "/\x01", "/\0", "/é"])
        return path

    def _data(self) -> bytes | None:
        size = self._random.choice([0, 1, 10, 30])
        return None if self._chance(0.1) else self._random.randbytes(size).hex()[:size].encode()

    def _version(self) -> int:
        return self._random.choice([-1, -1, -1, 0, 0, 1, 2])

    def _acl(self) -> list[Acl]:
        perms = self._random.choice([ALL, READ, ALL - READ, self._random.randrange(ALL)])
        entries = [r.anyone(perms), r.anyone(READ), *(r.user(name) for name in _USERS)]
        entries += [Acl(perms, "auth", ""), Acl(perms, "ip", "127.0.0.0/8"), Acl(ALL, "ip", "::2")]
        return self._random.choices(entries, k=self._random.choice([0, 1, 1, 2, 2, 2, 3, 3]))
