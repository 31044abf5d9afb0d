"""The recipes' client, played by kazoo."""

from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from kazoo import exceptions
from kazoo.client import KazooClient
from kazoo.protocol.states import WatchedEvent

from interop.recipes.client import (
    SESSION_TIMEOUT_MS,
    BadVersion,
    Client,
    ConnectionLoss,
    NodeExists,
    NoNode,
    Value,
)
from interop.servers import PATIENCE


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except exceptions.ConnectionLoss as error:
        raise ConnectionLoss from error
    except exceptions.NoNodeError as error:
        raise NoNode from error
    except exceptions.NodeExistsError as error:
        raise NodeExists from error
    except exceptions.BadVersionError as error:
        raise BadVersion from error


class Kazoo(Client):
    def __init__(self, hosts: str) -> None:
        self._events: SimpleQueue[str | None] = SimpleQueue()
        self._zk = KazooClient(
            hosts,
            timeout=SESSION_TIMEOUT_MS / 1000,
            randomize_hosts=False,
            connection_retry={"max_tries": -1, "max_delay": 0.2},
        )
        self._zk.start(PATIENCE)

    def _fired(self, event: WatchedEvent) -> None:
        self._events.put(event.path)

    @_translated()
    def create(
        self, path: str, data: str = "x", *, ephemeral: bool = False, sequential: bool = False
    ) -> str:
        return str(self._zk.create(path, data.encode(), ephemeral=ephemeral, sequence=sequential))

    @_translated()
    def delete(self, path: str) -> None:
        self._zk.delete(path)

    @_translated()
    def exists(self, path: str, *, watch: bool = False) -> bool:
        return self._zk.exists(path, self._fired if watch else None) is not None

    @_translated()
    def get(self, path: str, *, watch: bool = False) -> Value:
        data, stat = self._zk.get(path, self._fired if watch else None)
        return Value(data.decode(), stat.version)

    @_translated()
    def set(self, path: str, data: str, version: int = -1) -> None:
        self._zk.set(path, data.encode(), version)

    @_translated()
    def children(self, path: str, *, watch: bool = False) -> list[str]:
        return list(self._zk.get_children(path, self._fired if watch else None))

    @_translated()
    def sync(self) -> None:
        self._zk.sync("/")

    def next_event(self) -> str | None:
        return self._events.get(timeout=PATIENCE)

    def close(self) -> None:
        self._zk.stop()
        self._zk.close()
