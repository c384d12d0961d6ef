"""A request's arrival: whether refold manages it, passes it on, or answers it at once."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from refold.errors import InvalidInput
from refold.exchange.effects import (
    JSON_HEADERS,
    TRY_AGAIN,
    Head,
    Headers,
    Send,
    Steps,
    relay,
    respond,
    work,
)
from refold.exchange.engine import Engine, logger
from refold.exchange.flow import Exchange
from refold.exchange.options import OWN_HEADER_PREFIX, Options, read_options
from refold.exchange.planner import Planner
from refold.exchange.server import ModelServer
from refold.exchange.session.erased_prompts import erased_from_prompts, without_erased
from refold.exchange.session.state import Session
from refold.exchange.spans import Spans
from refold.exchange.turn import Turn
from refold.exchange.unmanaged import Unmanaged
from refold.window.branch import Branch
from refold.wire.dialect import (
    MALFORMED,
    Dialect,
    Endpoint,
    Request,
)
from refold.wire.dialects import route
from refold.wire.mending import read_mended

_MODEL_PATH = re.compile(
    r"/(?:invoke|converse|completions|responses|messages)(?:-[a-z-]+)?$|:(?:stream)?(?:[rR]awPredict|[gG]enerateContent)$"
)


class Target(NamedTuple):
    dialect: Dialect
    endpoint: Endpoint
    host: str
    path: str


def begin(
    engine: Engine, method: str, host: str, path: str
) -> Callable[[bytes, Headers], Steps[None]] | None:
    """How to handle a request to this path, given its body and headers; None to leave it alone."""
    if method != "POST":
        return None
    if routed := route(path):
        return partial(_exchange, engine, Target(*routed, host, path))
    if found := _MODEL_PATH.search(path):
        engine.say_once(
            f"Model calls to …{found[0]} are passed on as they are: not archived, folded or billed."
        )
    return None


def _exchange(engine: Engine, target: Target, content: bytes, headers: Headers) -> Steps[None]:
    forwarded = [(name, value) for name, value in headers if not name.lower().startswith(OWN_HEADER_PREFIX)]
    original = Send(content, forwarded)
    try:
        options = read_options(headers, engine.scope)
    except InvalidInput as error:
        return (yield from _error(target.dialect, 400, str(error)))
    if (asked := engine.steering.get([])) and not options.steer and target.endpoint == "generate":
        options = msgspec.structs.replace(options, steer=asked.pop() if asked == ["now"] else "hold")
    steps = yield from work(partial(_open, engine, target, original, options))
    yield from steps


def _open(engine: Engine, target: Target, original: Send, options: Options) -> Steps[None]:
    """It may block. The steps that it gives do not."""
    dialect = target.dialect

    def read(content: bytes) -> tuple[Request, Branch]:
        request, branch = dialect.parse(content, target.path), Branch(dialect, options.scope)
        branch.extend(request.history, engine.known)
        branch.set_prefill_aside()
        return request, branch

    try:
        request, branch = read_mended(read, original.content)
    except RecursionError:
        return _error(dialect, 400, "refold: the body is nested too deeply to be read")
    except MALFORMED as error:
        engine.say_once(
            f"A request that refold cannot read ({type(error).__name__}) was passed on unchanged."
        )
        return _unmanaged(engine, target, original, options)
    if request.remote_history:
        if not engine.policy.shadow and (refusal := dialect.ask_for_history(request)):
            return respond(Head(refusal[0], JSON_HEADERS), refusal[1])
        engine.say_once(
            "The provider holds this session's history, so refold archives and bills it but cannot fold."
        )
    if not branch:
        return relay(original)
    try:
        session = Session(
            engine, branch, request, options.label(request), options.name, dry=target.endpoint == "count"
        )
        session.on_subscription = options.on_subscription
        view, server = session.resume(), ModelServer(session, request, target.host, target.path)
        if engine.erasures:
            request, original = _without_erased_instructions(session, original)
        turn = Turn(session, request, server, view).with_cache_checked()
        planner = Planner(turn, options.steer, Spans(turn, original.header_values))
        planner.prepare(original.header_values)
        exchange = Exchange(planner, original)
    except Exception:
        logger.exception("refold failed to manage a request, and passed it on unchanged.")
        return _unmanaged(engine, target, original, options)
    return exchange.count() if target.endpoint == "count" else exchange.steps()


def _without_erased_instructions(session: Session, original: Send) -> tuple[Request, Send]:
    engine, branch, erased = session.engine, session.branch, frozenset[str]()
    with session.using_store():
        erased = erased_from_prompts(engine, branch.scope, may_read=not session.failure)
    session.request, send = without_erased(branch.dialect, branch.scope, erased, session.request, original)
    return session.request, original if engine.policy.shadow else send


def _unmanaged(engine: Engine, target: Target, original: Send, options: Options) -> Steps[None]:
    try:
        request = read_mended(lambda content: target.dialect.parse(content, target.path), original.content)
    except MALFORMED:
        return relay(original)
    try:
        return Unmanaged(engine, target.dialect, options.scope, request, original).steps()
    except Exception as error:
        message = f"refold failed to check the request for forgotten text: {type(error).__name__}"
        logger.exception(message)
        return respond(TRY_AGAIN, target.dialect.error(503, message))


def _error(dialect: Dialect, status: int, message: str) -> Steps[None]:
    return respond(Head(status, JSON_HEADERS), dialect.error(status, message))
