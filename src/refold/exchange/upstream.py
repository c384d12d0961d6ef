"""One pass: sending a request upstream and reading its response, relaying a stream as it arrives."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import msgspec

from refold.exchange.effects import ClientLeft, Emit, Head, Receive, Send, Steps, receive_all
from refold.exchange.engine import logger
from refold.exchange.options import SESSION_HEADER
from refold.wire.blame import Blame, blame
from refold.wire.dialect import MALFORMED, DecodedReply, Dialect, ModelReply, Refusal, Relay, Request
from refold.wire.mending import read_mended
from refold.wire.message import ToolCall
from refold.wire.sse import Event, EventSplitter

_UNREADABLE = "refold could not read a reply, and passed it on as it was."
_EVENT_FIELDS = (b"event:", b"data:", b"id:", b"retry:", b":")

# A pass without usage: one that cost nothing, or one that the provider may have run and billed.
Unbilled = Literal["refused", "unreported"]


@dataclass
class Response:
    head: Head
    content: bytes = b""  # of a plain response; of a stream, what has not been relayed
    decoded: DecodedReply | None = None
    whole: bool = False
    gave_error: bool = False  # within its stream
    refusal: Refusal | None = None
    blame: Blame = "other"

    @property
    def is_refused(self) -> bool:
        """In a way that another request may cure."""
        return self.refusal is not None or self.blame != "other"

    @property
    def overflowed(self) -> bool:
        return self.refusal is not None and self.refusal.kind != "stale_thinking"


class Upstream:
    """Reads the passes of one exchange. Relayed streams reach the client as one."""

    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        hidden: Collection[str],
        unbilled: Callable[[Unbilled], None],
        session: str,
        *,
        relays: bool,
    ) -> None:
        self._dialect, self._unbilled, self._may_stream = dialect, unbilled, request.stream
        self._new_relay: Callable[[], Relay] = lambda: dialect.relay(request, hidden)
        self._hidden, self._relays = hidden, relays
        self.relay: Relay | None = None
        self._session = session
        self.responding = False  # the client has been given a head
        self._in_stream = self._hides = False

    def call(self, send: Send) -> Steps[Response]:
        try:
            head: Head = yield from self._send(send)
        except Exception as error:
            # A kept-alive connection may have just closed, and a client cannot retry a stream that has begun.
            # After a timeout, though, the provider is probably still at work on the first one.
            if not self.responding or isinstance(error, ClientLeft) or "Timeout" in type(error).__name__:
                raise
            head = yield from self._send(send)
        try:
            response = yield from self._read(head)
        except Exception as error:
            if not isinstance(error, ClientLeft) and not (self.relay and self._in_stream):
                self._unbilled("unreported" if head.status == 200 else "refused")
            raise
        if not (response.decoded and response.decoded.reply.usage):
            self._unbilled("refused" if head.status != 200 or response.is_refused else "unreported")
        return response

    def _send(self, send: Send) -> Steps[Head]:
        try:
            head: Head = yield send
        except Exception as error:
            # By name, since each HTTP library and SDK has errors of its own.
            name = type(error).__name__
            was_at_work = "Timeout" in name and not name.startswith(("Connect", "Pool"))
            if not isinstance(error, ClientLeft):
                self._unbilled("unreported" if was_at_work else "refused")
            raise
        return head

    def _read(self, head: Head) -> Steps[Response]:
        is_stream, opening = head.get("content-type").startswith("text/event-stream"), b""
        if head.status == 200 and self._may_stream and not is_stream:  # ChatGPT's backend names no type
            while len(opening.lstrip()) < len(b"event:") and (chunk := (yield Receive())) is not None:
                opening += chunk
            is_stream = opening.lstrip().startswith(_EVENT_FIELDS)
        if head.status == 200 and is_stream:
            return (yield from self._stream(head, opening))
        content = opening + (yield from receive_all())
        if head.status == 200:
            with suppress(*MALFORMED):
                reply = read_mended(self._dialect.reply, content)
                return Response(head, content, self._readable(reply), whole=True)
        response = self._judged(head, content, content)
        if head.status == 200 and not response.is_refused:
            logger.warning(_UNREADABLE)
        return response

    def _judged(self, head: Head, content: bytes, error: bytes) -> Response:
        refusal = self._dialect.refusal(head.status, error)
        return Response(head, content, refusal=refusal, blame=blame(head.status, error))

    def partial_reply(self) -> DecodedReply | None:
        """What had arrived of a stream that was cut off."""
        try:
            return self._billable(self.relay.end_pass()[0]) if self._in_stream and self.relay else None
        except MALFORMED:
            return None

    def _billable(self, unfinished: ModelReply) -> DecodedReply:
        try:
            return self._readable(unfinished)
        except MALFORMED:
            return DecodedReply(msgspec.structs.replace(unfinished, messages=[]), [], [])

    def _readable(self, reply: ModelReply) -> DecodedReply:
        """Raises one of `MALFORMED` now, while the reply can still be passed on as it is."""
        decoded = self._dialect.decoded(reply)
        self._hides |= any(call.name in self._hidden for call in decoded.of(ToolCall))
        if self._hides:
            self._dialect.shown([reply], self._hidden)
        return decoded

    def _stream(self, head: Head, opening: bytes) -> Steps[Response]:
        relay = self.relay = self.relay if self.responding and self.relay else self._new_relay()
        splitter, response = EventSplitter(), Response(head)
        held: list[Event] = []  # until the provider has shown that it takes the request
        accepted, self._in_stream, unsent = False, True, bytearray()
        while True:
            chunk, opening = opening or (yield Receive()), b""
            new = splitter.flush() if chunk is None else splitter.feed(chunk)
            held += new
            if not accepted:
                for event in filter(relay.reports_error, takewhile(lambda each: not relay.opens(each), new)):
                    raw = b"".join(each.raw for each in held)
                    if (refused := self._judged(head, raw, msgspec.json.encode(event.data))).is_refused:
                        self._in_stream = False
                        return refused
                accepted = chunk is None or any(map(relay.opens, new))
            if accepted:
                response.gave_error |= any(map(relay.reports_error, held))
                content, held = b"".join(_relayed(relay, event) for event in held), []
                if not self._relays:
                    unsent += content
                elif content or not self.responding:
                    yield from self.emit(head, content)
            if chunk is None:
                self._in_stream, response.content = False, bytes(unsent)
                return self._ended(relay, response)

    def _ended(self, relay: Relay, response: Response) -> Response:
        try:
            reply, whole = relay.end_pass()
            response.decoded, response.whole = (self._readable if whole else self._billable)(reply), whole
        except MALFORMED:
            logger.warning(_UNREADABLE)
            unread = self._dialect.error(502, "The upstream broke off an answer that refold cannot read.")
            response.content += relay.finish(None) or relay.fail(unread)
        return response

    def emit(self, head: Head, content: bytes) -> Steps[None]:
        if not self.responding:
            self.responding = True
            others = [pair for pair in head.headers if pair[0].lower() != SESSION_HEADER]
            yield Head(head.status, [*others, (SESSION_HEADER, self._session)])
        yield Emit(content)


def _relayed(relay: Relay, event: Event) -> bytes:
    try:
        return relay.feed(event)
    except MALFORMED:
        return event.raw
