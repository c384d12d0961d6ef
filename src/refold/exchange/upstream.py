"""One pass: sending a request upstream and reading its response, relaying a stream as it arrives."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec

from refold.exchange.effects import ClientLeft, Emit, Head, Receive, Send, Steps, receive_all
from refold.exchange.engine import logger
from refold.wire.dialect import MALFORMED, DecodedReply, Dialect, ModelReply, Refusal, Relay, Request
from refold.wire.message import ToolCall
from refold.wire.sse import Event, EventSplitter

_UNREADABLE = "refold could not read a reply, and passed it on as it was."


@dataclass
class Response:
    head: Head
    content: bytes = b""  # of a plain response; of a stream, what has not been relayed
    decoded: DecodedReply | None = None
    whole: bool = False
    gave_error: bool = False  # within its stream
    refusal: Refusal | None = None


class Upstream:
    """Reads the passes of one exchange. Relayed streams reach the client as one."""

    def __init__(self, dialect: Dialect, request: Request, hidden: Collection[str], *, relays: bool) -> None:
        self._dialect = dialect
        self._new_relay: Callable[[], Relay] = lambda: dialect.relay(request, hidden)
        self._hidden, self._relays = hidden, relays
        self.relay: Relay | None = None
        self.responding = False  # the client has been given a head
        self._in_stream = self._hides = False

    def call(self, send: Send) -> Steps[Response]:
        try:
            head: Head = yield send
        except Exception as error:
            # A kept-alive connection may have just closed, and a client cannot retry a stream that has begun.
            if not self.responding or isinstance(error, ClientLeft):
                raise
            head = yield send
        if head.status == 200 and head.get("content-type").startswith("text/event-stream"):
            return (yield from self._stream(head))
        content = yield from receive_all()
        if head.status != 200:
            return Response(head, content, refusal=self._dialect.refusal(head.status, content))
        try:
            return Response(head, content, self._readable(self._dialect.reply(content)), whole=True)
        except MALFORMED:
            logger.warning(_UNREADABLE)
            return Response(head, content)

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

    def _stream(self, head: Head) -> Steps[Response]:
        relay = self.relay = self.relay if self.responding and self.relay else self._new_relay()
        splitter, response = EventSplitter(), Response(head)
        held: list[Event] = []  # until the provider has shown that it takes the request
        accepted, self._in_stream = False, True
        while True:
            chunk = yield Receive()
            held += splitter.flush() if chunk is None else splitter.feed(chunk)
            if not accepted:
                refusals = (self._dialect.refusal(200, msgspec.json.encode(event.data)) for event in held)
                if refusal := next(filter(None, refusals), None):
                    self._in_stream = False
                    return Response(head, b"".join(event.raw for event in held), refusal=refusal)
                accepted = chunk is None or any(map(relay.opens, held))
            if accepted:
                response.gave_error |= any(map(relay.reports_error, held))
                content, held = b"".join(_relayed(relay, event) for event in held), []
                if not self._relays:
                    response.content += content
                elif content or not self.responding:
                    yield from self.emit(head, content)
            if chunk is None:
                self._in_stream = False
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
            yield head
        yield Emit(content)


def _relayed(relay: Relay, event: Event) -> bytes:
    try:
        return relay.feed(event)
    except MALFORMED:
        return event.raw
