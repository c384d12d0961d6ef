"""The exchange: one request of a client, from its arrival to its reply. Written once, for every driver."""

import re
from collections.abc import Callable
from functools import partial

import msgspec

from refold.errors import InvalidInput
from refold.exchange.accounts import Accounts
from refold.exchange.effects import ClientLeft, Head, Headers, Send, Steps, relay_body, respond, work
from refold.exchange.engine import Engine, logger
from refold.exchange.options import OWN_HEADER_PREFIX, Options, read_options
from refold.exchange.planner import Planner
from refold.exchange.session.links import response_key
from refold.exchange.session.state import Session
from refold.exchange.turn import Turn
from refold.exchange.upstream import Response, Upstream
from refold.window.branch import Branch
from refold.window.view import Sequel
from refold.wire.dialect import MALFORMED, DecodedReply, Dialect, Endpoint, ModelReply, Piece, SideCall
from refold.wire.dialects import route
from refold.wire.message import Json, ToolCall

MOST_RETRIES = 5
SIDE_CALL_SECONDS = 180.0
_CLIENT_LEFT, _UPSTREAM_FAILED = 499, 502
_JSON = [("content-type", "application/json")]
_MODEL_PATH = re.compile(
    r"/(?:invoke|converse|completions|responses|messages)(?:-[a-z-]+)?$|:(?:stream)?(?:[rR]awPredict|[gG]enerateContent)$"
)


def begin(engine: Engine, method: str, path: str) -> Callable[[bytes, Headers], Steps[None]] | None:
    """How to handle a request to this path, given its body and headers; None to leave it alone."""
    if method != "POST":
        return None
    if routed := route(path):
        return partial(_exchange, engine, *routed, path)
    if found := _MODEL_PATH.search(path):
        engine.say_once(
            f"Model calls to …{found[0]} are passed on as they are: not archived, folded or billed."
        )
    return None


def _exchange(
    engine: Engine, dialect: Dialect, endpoint: Endpoint, path: str, content: bytes, headers: Headers
) -> Steps[None]:
    forwarded = [(name, value) for name, value in headers if not name.lower().startswith(OWN_HEADER_PREFIX)]
    original = Send(content, forwarded)
    try:
        options = read_options(headers, engine.scope)
    except InvalidInput as error:
        return (yield from respond(Head(400, _JSON), dialect.error(400, str(error))))
    if (asked := engine.steering.get([])) and not options.steer and endpoint == "generate":
        options = msgspec.structs.replace(options, steer=asked.pop() if asked == ["now"] else "hold")
    opened = yield from work(partial(_open, engine, dialect, endpoint, path, original, options))
    if isinstance(opened, tuple):
        yield from respond(Head(opened[0], _JSON), opened[1])
    elif isinstance(opened, Send):
        yield from relay_body((yield opened))
    else:
        yield from opened.steps()


def _open(
    engine: Engine, dialect: Dialect, endpoint: Endpoint, path: str, original: Send, options: Options
) -> "Exchange | Send | tuple[int, bytes]":
    """An exchange to run, a request to relay, or a response to give at once."""
    branch = Branch(dialect, options.scope)
    try:
        request = dialect.parse(original.content, path)
        branch.extend(request.history, engine.known)
    except RecursionError:
        return 400, dialect.error(400, "refold: the body is nested too deeply to be read")
    except MALFORMED as error:
        engine.say_once(
            f"A request that refold cannot read ({type(error).__name__}) was passed on unchanged."
        )
        return original
    if request.remote_history:
        if not engine.policy.shadow and (refusal := dialect.ask_for_history(request)):
            return refusal
        engine.say_once(
            "The provider holds this session's history, so refold archives and bills it but cannot fold."
        )
    if not branch:
        return original
    try:
        session = Session(engine, branch, request, options.label, dry=endpoint == "count")
        turn = Turn(session, request, session.resume()).with_cache_checked()
        exchange = Exchange(Planner(turn, options.steer), original)
        exchange.prepare()
    except Exception:
        logger.exception("refold failed to manage a request, and passed it on unchanged.")
        return original
    return exchange.next_request if endpoint == "count" else exchange


class Exchange:
    def __init__(self, planner: Planner, original: Send) -> None:
        self._planner, turn = planner, planner.turn
        self._original = self.next_request = original
        self._only_watches = turn.engine.policy.shadow or turn.request.remote_history
        self._accounts = Accounts(turn)
        self._headers = {name.lower(): value for name, value in original.headers}

    @property
    def _turn(self) -> Turn:
        return self._planner.turn

    def prepare(self) -> None:
        """It may fold and write, and so may block."""
        self._planner.prepare(self._headers)
        self._render()
        turn = self._turn
        self._own = frozenset() if self._only_watches else frozenset(tool.name for tool in turn.tools)
        # Text from a hidden pass would corrupt a structured reply, and a stream cannot take text back.
        self._last_pass_only = turn.request.structured and bool(self._own)
        self._upstream = Upstream(turn.dialect, turn.request, self._own, relays=not self._last_pass_only)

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
        send = Send(call.content, self._with(call.headers), call.path_suffix, SIDE_CALL_SECONDS)
        try:
            response = yield from Upstream(turn.dialect, turn.request, (), relays=False).call(send)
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
        """Call upstream, and again with another window for as long as that may cure a refusal."""
        for retries_left in reversed(range(MOST_RETRIES + 1)):
            sent = self.next_request
            response = yield from self._upstream.call(sent)
            if response.refusal is None or self._only_watches or not retries_left:
                break
            logger.info("The provider refused a window (%s); refold tries another.", response.refusal.kind)
            yield from work(partial(self._recover, response))
            if self.next_request == sent:
                break
        return response

    def _finish(
        self, response: Response, passes: list[ModelReply], *, answered: bool, hid: bool
    ) -> Steps[None]:
        turn, dialect, relay = self._turn, self._turn.dialect, self._upstream.relay
        altered = hid or bool(turn.hidden)
        assert response.decoded
        shown = dialect.decoded(dialect.shown(passes, self._own)) if altered else response.decoded
        sent = list(turn.hidden) or None
        if sent and not answered:
            sent += (
                map(dialect.piece, dialect.shown(passes[-1:], self._own).messages)
                if hid
                else response.decoded.pieces
            )
        if turn.request.is_stored:
            self._note_stored_ids(passes, streamed=relay is not None, answered=answered)
        # Recorded first: the client may send its next request as soon as it has the last byte.
        yield from work(partial(self._close, 200, shown, sent))
        if relay:
            content = response.content + relay.finish(shown.reply if altered else None)
        else:
            content = msgspec.json.encode(shown.reply.body) if altered else response.content
        yield from self._upstream.emit(response.head, content)

    def _note_stored_ids(self, passes: list[ModelReply], *, streamed: bool, answered: bool) -> None:
        """A stream keeps the id of its first pass, but the provider holds the whole turn under the last."""
        turn = self._turn
        known, last = (str(reply.body.get("id")) for reply in (passes[0 if streamed else -1], passes[-1]))
        self._accounts.link = response_key(turn.branch.scope, known)
        if known != last or answered:
            sequel = turn.session.keep(Sequel(last, self._planner.last_results if answered else []))
            self._planner.see(msgspec.structs.replace(turn.view, sequel=sequel))

    def _fail(self, response: Response) -> Steps[None]:
        turn, upstream, head, content = self._turn, self._upstream, response.head, response.content
        cause = turn.session.failure or self._planner.fault
        if (
            response.refusal
            and response.refusal.kind != "stale_thinking"
            and cause
            and not self._only_watches
        ):
            message = f"The request does not fit, and refold cannot fold it now: {cause}"
            head, content = Head(503, [*_JSON, ("retry-after", "2")]), turn.dialect.error(503, message)
        if response.decoded:
            self._count(response.decoded, "message")
        yield from work(
            partial(self._close, head.status if head.status != 200 else _UPSTREAM_FAILED, None, None)
        )
        if upstream.relay and upstream.responding and (head.status != 200 or response.refusal):
            too_long = turn.dialect.error(400, "The request exceeds the context window.")
            content = upstream.relay.fail(too_long if head.status == 200 else content)
        elif upstream.relay and response.decoded:
            content += upstream.relay.finish(None)
            if not response.gave_error:  # or the SDKs would take half a reply for a whole one
                content += upstream.relay.fail(turn.dialect.error(502, "The upstream broke off its answer."))
        yield from upstream.emit(head, content)

    # The steps below may block, and so are run as `Work`.

    def _render(self) -> None:
        turn, original = self._turn, self._original
        if turn.request.remote_history:
            self.next_request, self._estimate = original, None
            if sequel := turn.session.sequel:
                content = turn.dialect.continued(turn.request, sequel.response_id, sequel.results)
                self.next_request = Send(content, original.headers)
            return
        if self._only_watches:
            self.next_request, self._estimate = original, turn.unfolded_estimate
            return
        self._planner.turn = turn = turn.with_thinking_settled()
        window = turn.window()
        self._estimate = turn.gauge.estimate(window.pieces)
        content, changes = turn.dialect.render(turn.request, window, self._headers)
        self.next_request = Send(content, self._with(changes))

    def _with(self, changes: Json) -> Headers:
        return [pair for pair in self._original.headers if pair[0].lower() not in changes] + list(
            changes.items()
        )

    def _conclude(self, reply: DecodedReply | None, refused: bool) -> None:
        self._planner.conclude(reply, refused=refused)
        self._render()

    def _recover(self, response: Response) -> None:
        assert response.refusal
        self._planner.recover(response.refusal)
        self._render()

    def _answer(self, reply: DecodedReply, calls: list[ToolCall], *, go_again: bool) -> None:
        self._planner.answer(reply, calls)
        if go_again:
            self._planner.go_again()
            self._render()

    def _count(self, reply: DecodedReply, purpose: str) -> None:
        self._planner.see(self._accounts.add(self._turn, reply, purpose, self._estimate))

    def _abandon(self, status: int) -> None:
        if partial_reply := self._upstream.partial_reply():
            self._count(partial_reply, "message")
        self._close(status, None, None)

    def _close(self, status: int, shown: DecodedReply | None, sent: list[Piece] | None) -> None:
        try:
            self._accounts.close(self._turn, status, self._planner.decision, shown, sent)
        except Exception:
            logger.exception("refold failed to record a call. The reply is passed on all the same.")
