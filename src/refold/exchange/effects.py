"""What an exchange asks of whoever drives it. The exchange itself touches no socket and never blocks."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

import msgspec

from refold import forking

Headers = list[tuple[str, str]]


class Work(msgspec.Struct, frozen=True):
    """Call this where blocking does no harm, and answer with its result."""

    job: Callable[[], Any]


class Send(msgspec.Struct, frozen=True):
    """Close any earlier upstream response, send this request and answer with its `Head`."""

    content: bytes
    headers: Headers
    path_suffix: str = ""
    timeout: float | None = None

    @property
    def header_values(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.headers}


class Receive(msgspec.Struct, frozen=True):
    """Answer with the next decoded chunk of the upstream body, or None at its end."""


class Head(msgspec.Struct, frozen=True):
    """A response's status and headers. As an effect: begin the client's response."""

    status: int
    headers: Headers

    def get(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")


JSON_HEADERS = [("content-type", "application/json")]
TRY_AGAIN = Head(503, [*JSON_HEADERS, ("retry-after", "2")])


class Emit(msgspec.Struct, frozen=True):
    content: bytes


class ClientLeft(Exception):
    """Thrown into an exchange whose client has gone. It may ask for nothing but `Work` after that."""


Effect = Work | Send | Receive | Head | Emit
T = TypeVar("T")
Steps = Generator[Effect, Any, T]


def work(job: Callable[[], T]) -> Steps[T]:
    def before_any_fork() -> T:
        with forking.deferred():
            return job()

    result: T = yield Work(before_any_fork)
    return result


def receive_all() -> Steps[bytes]:
    chunks = []
    while (chunk := (yield Receive())) is not None:
        chunks.append(chunk)
    return b"".join(chunks)


def respond(head: Head, content: bytes) -> Steps[None]:
    yield head
    yield Emit(content)


def relay(send: Send) -> Steps[None]:
    yield from relay_body((yield send))


def relay_body(head: Head) -> Steps[None]:
    yield head
    while (chunk := (yield Receive())) is not None:
        yield Emit(chunk)
