"""Runs a recipe's actors side by side, and kills the leader under them."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from interop.recipes.client import Client
from interop.servers import PATIENCE, Cluster

Actor = Callable[[Client], None]


class Stage:
    def __init__(self, cluster: Cluster, root: str, connect: Callable[[int, str], Client]) -> None:
        """`connect` takes a seat and a list of hosts. A seat has one session at a time."""
        self.root = root
        self._cluster = cluster
        self._connect = connect
        self._sessions: list[Client] = []
        self._midway = threading.Lock()
        self.director = self._session()
        """The test's own session, which sets the scene and inspects the outcome."""
        self.director.create(root)

    def _session(self) -> Client:
        # Clients that take the hosts in order are spread over all members.
        seat = len(self._sessions)
        hosts = [member.address for member in self._cluster.members]
        first = seat % len(hosts)
        self._sessions.append(self._connect(seat, ",".join(hosts[first:] + hosts[:first])))
        return self._sessions[-1]

    def node(self, name: str, data: str = "x") -> str:
        return self.director.create(f"{self.root}/{name}", data)

    def midway(self) -> None:
        """The first call kills an ensemble's leader, while the other actors carry on."""
        if self._midway.acquire(blocking=False) and self._cluster.replicated:
            self._cluster.kill_leader()

    def play(self, *actors: Actor) -> None:
        """Each actor has a thread and a session, which is closed when the actor returns."""
        outcomes: SimpleQueue[Exception | None] = SimpleQueue()

        def act(actor: Actor, client: Client) -> None:
            try:
                client.catch_up()
                actor(client)
                client.leave()
                outcomes.put(None)
            except Exception as failure:
                outcomes.put(failure)

        for actor, client in [(actor, self._session()) for actor in actors]:
            threading.Thread(target=act, args=(actor, client), daemon=True).start()
        for _ in actors:
            if failure := outcomes.get(timeout=2 * PATIENCE):
                raise failure
        assert self._midway.locked(), "no actor called midway()"
        self.director.catch_up()

    def close(self) -> None:
        for client in self._sessions:
            client.close()
