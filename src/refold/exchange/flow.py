"""The exchange: a managed request's passes, up to its reply. Written once, for every driver."""

from functools import partial

import msgspec

from refold.exchange.accounts import Accounts
from refold.exchange.attempts import Attempts
from refold.exchange.effects import TRY_AGAIN, ClientLeft, Send, Steps, relay_body, work
from refold.exchange.engine import logger
from refold.exchange.outgoing import in_place_of
from refold.exchange.planner import Planner
from refold.exchange.session.links import response_key
from refold.exchange.turn import Turn
from refold.exchange.upstream import Response, Upstream
from refold.window.view import Sequel
from refold.wire.dialect import (
    DecodedReply,
    ModelReply,
    Piece,
    SideCall,
)
from refold.wire.mending import with_numbers_restored
from refold.wire.message import ToolCall

SIDE_CALL_SECONDS = 180.0
_CLIENT_LEFT, _UPSTREAM_FAILED = 499, 502


class Exchange:
    def __init__(self, planner: Planner, original: Send) -> None:
        """Of a planner that has been prepared."""
        self._planner, self._original, turn = planner, original, planner.turn
        self._accounts = Accounts(original.header_values, planner.arm, planner.spans)
        self._attempts = Attempts(planner, original)
        self._own = frozenset(() if turn.engine.policy.shadow else (tool.name for tool in turn.tools))
        # Text from a hidden pass would corrupt a structured reply, and a stream cannot take text back.
        self._last_pass_only = turn.request.structured and bool(self._own)
        self._upstream = self._new_upstream(self._own, relays=not self._last_pass_only)

    @property
    def _turn(self) -> Turn:
        return self._planner.turn

    def _new_upstream(self, hidden: frozenset[str], *, relays: bool) -> Upstream:
        turn, unbilled = self._turn, self._accounts.add_unbilled
        return Upstream(
            turn.dialect, turn.request, hidden, unbilled, turn.session.name or turn.session.id, relays=relays
        )

    def count(self) -> Steps[None]:
        """For an endpoint that only counts tokens. Nothing is recorded, or learnt."""
        head = yield self._attempts.current.send
        if head.status in (400, 422) and (self._own or self._turn.is_altered):
            yield from work(self._attempts.take_clients_own)
            head = yield self._attempts.current.send
        yield from relay_body(head)

    def steps(self) -> Steps[None]:
        try:
            while call := self._planner.side_call:
                yield from self._call_aside(call)
            yield from self._converse()
        except Exception as error:
            if not self._accounts.closed:
                status = _CLIENT_LEFT if isinstance(error, ClientLeft) else _UPSTREAM_FAILED
                yield from work(partial(self._abandon, status))
            raise

    def _call_aside(self, call: SideCall) -> Steps[None]:
        """Whatever becomes of it, the client's own request goes on."""
        turn, reply, refused = self._turn, None, False
        send = in_place_of(self._original, call.content, call.headers)
        send = msgspec.structs.replace(send, path_suffix=call.path_suffix, timeout=SIDE_CALL_SECONDS)
        try:
            response = yield from self._new_upstream(frozenset(), relays=False).call(send)
        except ClientLeft:
            raise
        except Exception as error:
            logger.warning("refold's %s call failed: %s", call.purpose, type(error).__name__)
        else:
            reply, refused = response.decoded if response.whole else None, response.head.status in (400, 404)
            if response.decoded:
                self._planner.see(self._accounts.add(turn, response.decoded, call.purpose))
        yield from work(partial(self._conclude, reply, refused))

    def _converse(self) -> Steps[None]:
        passes: list[ModelReply] = []
        while True:
            response = yield from self._pass()
            decoded = response.decoded
            if decoded is None or not response.whole:
                return (yield from self._fail(response))
            reply, calls = decoded.reply, decoded.of(ToolCall)
            own = [call for call in calls if call.name in self._own and not call.by_server]
            for_client = any(not call.by_server and call.name not in self._own for call in calls)
            answers = bool(own) and reply.awaits_results and not self._planner.out_of_turns
            passes = [reply] if self._last_pass_only else [*passes, reply]
            self._count(decoded, "hidden" if answers and not for_client else "message")
            if answers:
                yield from work(partial(self._answer, decoded, own, go_again=not for_client))
            if not answers or for_client:
                return (yield from self._finish(response, passes, answered=answers, hid=bool(own)))

    def _pass(self) -> Steps[Response]:
        """Call upstream, and again with another request for as long as that may cure a refusal."""
        attempts = self._attempts
        may_retry = not (self._turn.engine.policy.shadow or self._planner.arm.held_out)
        response = yield from self._upstream.call(attempts.current.send)
        while (
            may_retry and response.is_refused and (yield from work(partial(attempts.find_another, response)))
        ):
            response = yield from self._upstream.call(attempts.current.send)
        if not response.whole:
            attempts.go_back()
            return attempts.error_to_pass_on(response)
        if may_retry and attempts.has_news:
            yield from work(attempts.accept)
        return response

    def _finish(
        self, response: Response, passes: list[ModelReply], *, answered: bool, hid: bool
    ) -> Steps[None]:
        turn, dialect, relay = self._turn, self._turn.dialect, self._upstream.relay
        altered = hid or bool(self._planner.hidden_turns)
        assert response.decoded
        shown = dialect.decoded(dialect.shown(passes, self._own)) if altered else response.decoded
        sent = list(turn.hidden) or None
        if sent and not answered:
            sent += (
                map(dialect.piece, dialect.shown(passes[-1:], self._own).messages)
                if hid
                else response.decoded.pieces
            )
        if turn.request.is_stored or turn.request.in_conversation:
            self._note_stored_ids(passes, streamed=relay is not None, answered=answered)
        # Recorded first: the client may send its next request as soon as it has the last byte.
        yield from work(partial(self._close, 200, shown, sent))
        if relay:
            content = response.content + relay.finish(shown.reply if altered else None)
        else:
            content = (
                with_numbers_restored(msgspec.json.encode(shown.reply.body)) if altered else response.content
            )
        yield from self._upstream.emit(response.head, content)

    def _note_stored_ids(self, passes: list[ModelReply], *, streamed: bool, answered: bool) -> None:
        """A stream keeps the id of its first pass, but the provider holds the whole turn under the last."""
        turn = self._turn
        known, last = (str(reply.body.get("id")) for reply in (passes[0 if streamed else -1], passes[-1]))
        name = turn.request.continues if turn.request.in_conversation else known
        self._accounts.link = response_key(turn.branch.scope, name)
        if known != last or answered:
            sequel = turn.session.keep(
                Sequel(last, self._planner.last_results if answered else []), as_is=True
            )
            self._planner.see(msgspec.structs.replace(turn.view, sequel=sequel))

    def _fail(self, response: Response) -> Steps[None]:
        turn, upstream, head, content = self._turn, self._upstream, response.head, response.content
        cause = turn.session.failure or self._planner.fault
        if response.overflowed and cause and not (turn.engine.policy.shadow or turn.request.remote_history):
            message = f"The request does not fit, and refold cannot fold it now: {cause}"
            head, content = TRY_AGAIN, turn.dialect.error(503, message)
        if response.decoded:
            self._count(response.decoded, "message")
        yield from work(
            partial(self._close, head.status if head.status != 200 else _UPSTREAM_FAILED, None, None)
        )
        if upstream.relay and upstream.responding and (head.status != 200 or response.is_refused):
            why = "exceeds the context window" if response.overflowed else "was refused"
            refused = turn.dialect.error(400, f"The request {why}.")
            content = upstream.relay.fail(refused if head.status == 200 else content)
        elif upstream.relay and response.decoded:
            content += upstream.relay.finish(None)
            if not response.gave_error:  # or the SDKs would take half a reply for a whole one
                content += upstream.relay.fail(turn.dialect.error(502, "The upstream broke off its answer."))
        yield from upstream.emit(head, content)

    # The steps below may block, and so are run as `Work`.

    def _conclude(self, reply: DecodedReply | None, refused: bool) -> None:
        self._planner.conclude(reply, refused=refused)
        self._attempts.begin()

    def _answer(self, reply: DecodedReply, calls: list[ToolCall], *, go_again: bool) -> None:
        self._planner.answer(reply, calls)
        if go_again:
            self._planner.go_again()
            self._attempts.begin()

    def _count(self, reply: DecodedReply, purpose: str) -> None:
        self._planner.see(self._accounts.add(self._turn, reply, purpose, self._attempts.current.estimate))

    def _abandon(self, status: int) -> None:
        self._attempts.go_back()
        if partial_reply := self._upstream.partial_reply():
            self._count(partial_reply, "message")
        if status == _UPSTREAM_FAILED and partial_reply and not partial_reply.reply.usage:
            self._accounts.add_unbilled("unreported")
        self._close(status, None, None)

    def _close(self, status: int, shown: DecodedReply | None, sent: list[Piece] | None) -> None:
        try:
            self._accounts.close(self._turn, status, self._planner.decision, shown, sent)
        except Exception:
            logger.exception("refold failed to record a call. The reply is passed on all the same.")
