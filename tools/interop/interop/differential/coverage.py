"""Keeps count of which parts of the protocol have been compared."""

from collections.abc import Sequence

from interop.differential.connection import Event, Frame, Reply
from interop.differential.protocol import Change, Code, Mode, Named, Op, Watch, named
from interop.differential.requests import Request


def _label(item: Named) -> str:
    return f"{type(item).__name__}.{item.name}"


class Coverage:
    def __init__(self) -> None:
        self._seen: set[str] = set()

    def record(self, requests: Sequence[Request], frames: Sequence[Frame]) -> None:
        seen: list[object] = [frame.change for frame in frames if isinstance(frame, Event)]
        replies = [frame for frame in frames if isinstance(frame, Reply)]
        for request, reply in zip(requests, replies, strict=False):
            seen += [named(Op, request.op), reply.code]
            if reply.code == Code.OK:
                seen.append(request.makes)
                if request.op == Op.MULTI:
                    seen += [result.code for result in reply.body]
        self._seen |= {_label(item) for item in seen if isinstance(item, Named)}

    def missing(self) -> set[str]:
        """Opcodes, error codes, node kinds, watch kinds and event types that never came up."""
        wanted: list[Named] = [*Op, *Code, *Mode, *Watch, *Change]
        return set(map(_label, wanted)) - {_label(Watch.ANY)} - self._seen
