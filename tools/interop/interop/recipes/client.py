"""What a recipe needs of a client library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from interop.servers import wait_for

SESSION_TIMEOUT_MS = 20_000
T = TypeVar("T")


class ConnectionLoss(Exception):
    """The request may or may not have taken effect."""


class NoNode(Exception):
    pass


class NodeExists(Exception):
    pass


class BadVersion(Exception):
    pass


class Value(NamedTuple):
    data: str
    version: int


class Client(ABC):
    """One session. Data is always a single word, which a shell can pass and print."""

    @abstractmethod
    def create(
        self, path: str, data: str = "x", *, ephemeral: bool = False, sequential: bool = False
    ) -> str: ...

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def exists(self, path: str, *, watch: bool = False) -> bool: ...

    @abstractmethod
    def get(self, path: str, *, watch: bool = False) -> Value: ...

    @abstractmethod
    def set(self, path: str, data: str, version: int = -1) -> None: ...

    @abstractmethod
    def children(self, path: str, *, watch: bool = False) -> list[str]: ...

    @abstractmethod
    def sync(self) -> None: ...

    @abstractmethod
    def next_event(self) -> str | None:
        """Waits for a watch to fire and returns its path; `None` if the library dropped it."""

    @abstractmethod
    def close(self) -> None: ...

    def retry(self, action: Callable[..., T], *arguments: object, **options: object) -> T:
        """Repeats an idempotent action until the connection lasts through it."""
        while True:
            try:
                return action(*arguments, **options)
            except ConnectionLoss:
                self.catch_up()

    def catch_up(self) -> None:
        """Returns once reads show every earlier write, even one whose reply was lost."""

        def synced() -> bool:
            with suppress(ConnectionLoss):
                self.sync()
                return True
            return False

        wait_for("a connection", synced)

    def watch_until(self, look: Callable[[], object]) -> None:
        """`look` sets a watch. It runs again only when one fires, so a lost event is a timeout."""
        while not self.retry(look):
            self.next_event()

    def ensure(self, path: str, data: str = "x", *, ephemeral: bool = False) -> None:
        with suppress(NodeExists):
            self.retry(self.create, path, data, ephemeral=ephemeral)

    def remove(self, path: str) -> None:
        with suppress(NoNode):
            self.retry(self.delete, path)

    def claim(self, path: str, name: str, *, ephemeral: bool = True) -> bool:
        """Whether `name` got the node. If another has it, the node is left watched."""
        while True:
            try:
                self.retry(self.create, path, name, ephemeral=ephemeral)
                return True
            except NodeExists:
                # It may be this client's own, from an attempt whose reply was lost.
                with suppress(NoNode):
                    return self.retry(self.get, path, watch=ephemeral).data == name

    def release(self, path: str, name: str) -> None:
        """Gives up a claim. Blindly repeating the delete could remove the next holder's."""

        def delete_if_mine() -> None:
            with suppress(NoNode):
                if self.get(path).data == name:
                    self.delete(path)

        self.retry(delete_if_mine)

    def enqueue(self, parent: str, prefix: str, *, ephemeral: bool = False) -> str:
        """Creates exactly one sequential child with a prefix of its own, and returns the name."""
        while True:
            try:
                path = self.create(f"{parent}/{prefix}", ephemeral=ephemeral, sequential=True)
                return path.removeprefix(f"{parent}/")
            except ConnectionLoss:
                self.catch_up()
                for name in self.retry(self.children, parent):
                    if name.startswith(prefix):
                        return name

    def in_order(self, parent: str, *, watch: bool = False) -> list[str]:
        return sorted(self.retry(self.children, parent, watch=watch), key=sequence_number)

    def leave(self) -> None:
        """Closes over a live connection, so that nobody has to wait for the session to expire."""
        self.catch_up()
        self.close()


def sequence_number(name: str) -> int:
    return int(name[-10:])
