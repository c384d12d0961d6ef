"""A request that refold cannot manage. It goes up as the client wrote it, but for what was forgotten."""

from contextlib import suppress

import msgspec

from refold.errors import StoreError
from refold.exchange.effects import Send, Steps, receive_all, relay, relay_body, respond, work
from refold.exchange.engine import Engine, logger
from refold.exchange.outgoing import in_place_of
from refold.exchange.session.erased import leave_out
from refold.exchange.session.erased_prompts import erased_from_prompts, without_erased
from refold.exchange.session.matching import Matcher
from refold.store import log
from refold.window.branch import Branch
from refold.window.view import View, recent_pieces
from refold.wire.dialect import MALFORMED, Dialect, Raw, Request


class Unmanaged:
    """Making one may block."""

    def __init__(
        self, engine: Engine, dialect: Dialect, scope: str, request: Request, original: Send
    ) -> None:
        self._request, self._original = request, original
        self._branch = branch = Branch(dialect, scope)
        self._read = 0
        with suppress(*MALFORMED):  # nothing from an unreadable message on was ever archived, or forgotten
            for raw in request.history:
                branch.extend([raw], engine.known)
                self._read += 1
        try:
            with engine.database.read() as connection:
                engine.notice_erasures(log.erasures(connection))
                stop = branch.last_reply().stop if self._is_whole else len(branch)
                if stop:
                    matcher = Matcher(engine, connection, branch, "", None)
                    leave_out(connection, branch, matcher, matcher.find(stop), None)
            erased = erased_from_prompts(engine, scope)
            self._request, self._original = without_erased(dialect, scope, erased, request, original)
        except StoreError as error:
            logger.error("%s.", error)
        self.send = self._without_thinking() if branch.forgotten or branch.amended else self._original

    @property
    def _is_whole(self) -> bool:
        return self._read == len(self._request.history)

    def steps(self) -> Steps[None]:
        """The thinking in the history was written under refold's prefix, and may be refused without it."""
        head = yield self.send
        if head.status != 400:
            return (yield from relay_body(head))
        content = yield from receive_all()
        refusal = self._branch.dialect.refusal(head.status, content)
        if refusal and refusal.kind == "stale_thinking" and self.send is self._original:
            return (yield from relay((yield from work(self._without_thinking))))
        yield from respond(head, content)

    def _without_thinking(self) -> Send:
        branch, request = self._branch, self._request
        history = [piece.raw for piece in recent_pieces(branch, View(stripped=len(branch) + 1), lambda _: ())]
        for raw in request.history[self._read :]:
            history += _thoughtless(branch.dialect, raw)
        return in_place_of(self._original, branch.dialect.with_history(request, history))


def _thoughtless(dialect: Dialect, raw: bytes | Raw) -> list[bytes | Raw]:
    try:
        rest = dialect.without_thinking(msgspec.json.decode(raw)) if dialect.shape(raw).seal else raw
    except MALFORMED:
        return [raw]
    return [msgspec.json.encode(rest)] if rest else []
