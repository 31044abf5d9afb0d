"""A session whose requests are expected to succeed."""

from typing import Self

from interop.differential.connection import Connection, Event, Reply
from interop.differential.protocol import Code, buffer, i32
from interop.differential.requests import Request
from interop.servers import Server


class Session(Connection):
    """Leaving a `with` drops the connection, and leaves the session to expire."""

    def __init__(self, server: Server, timeout_ms: int = 120_000, resumes: Self | None = None):
        super().__init__(server.port)
        known = (resumes.id, resumes.password) if resumes else (0, bytes(16))
        greeting = self.greet(timeout_ms, *known)
        if not greeting or not greeting.timeout_ms:
            self.close()
            raise ConnectionError(f"server {server.myid} gave no session")
        self.id: int = greeting.session_id
        self.password: bytes | None = greeting.password
        self.events = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, op: int, body: bytes) -> None:
        """Sends a request, and leaves its reply to be received."""
        self.send(buffer(i32(1) + i32(op) + body))

    def skip_reply(self) -> None:
        """For a load that decoding would slow down."""
        if self._next_frame() is None:
            raise ConnectionError("the server hung up")

    def __call__(self, *requests: Request, allow: Code = Code.OK) -> list[Reply]:
        """Sends all at once, and returns their replies."""
        frames = self.exchange(requests, int)
        self.events += sum(isinstance(frame, Event) for frame in frames)
        replies = [frame for frame in frames if isinstance(frame, Reply)]
        if len(replies) < len(requests):
            raise ConnectionError(f"the server hung up on {requests[len(replies)]}")
        for request, reply in zip(requests, replies, strict=True):
            assert reply.code in (Code.OK, allow), f"{request} gave {reply}"
        return replies
