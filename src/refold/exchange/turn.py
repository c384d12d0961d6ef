"""One request in hand: its session, the tools that refold adds to it, and the window that it comes to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property

import msgspec
from msgspec.structs import replace

from refold.billing.prices import Rates
from refold.exchange.engine import Engine
from refold.exchange.server import ModelServer
from refold.exchange.session.state import Session
from refold.window.branch import Branch
from refold.window.gauge import Gauge
from refold.window.policy import TYPICAL_RATES
from refold.window.view import View, checkpoint_pieces, recent_pieces
from refold.wire.dialect import Dialect, Piece, Request, Window
from refold.wire.message import ToolSpec
from refold.wire.profiles import Addition
from refold.wire.size import tokens_in

_LONG_CACHE_SECONDS = 3_600
_LEAST_WARM_SHARE = 0.3  # below this, cache writes cost more than the reads save

_decode_tools = msgspec.json.Decoder(list[ToolSpec]).decode


@dataclass(frozen=True)
class Turn:
    session: Session
    request: Request
    server: ModelServer
    view: View
    tools: Sequence[ToolSpec] = ()
    tool_tokens: int = 0
    hidden: Sequence[Piece] = ()  # the turns that refold has answered itself, since the client's last
    cold: bool = False
    paused: bool = False  # cold, but an hour-long cache would have lasted
    folds_next: bool = False  # so what is new will not be read again, and is not worth a cache write

    @property
    def engine(self) -> Engine:
        return self.session.engine

    @property
    def branch(self) -> Branch:
        return self.session.branch

    @property
    def dialect(self) -> Dialect:
        return self.session.branch.dialect

    @cached_property
    def gauge(self) -> Gauge:
        preamble = self.request.preamble.tokens + self.tool_tokens
        engine, profile = self.engine, self.server.profile
        return Gauge(self.view.meter, preamble, engine.policy, engine.catalog, self.request.model, profile)

    def takes(self, addition: Addition) -> bool:
        return addition not in self.view.lacks and "changes" not in self.view.lacks

    def seeing(self, view: View) -> "Turn":
        return self if view is self.view else changed(self, view=view)

    def with_cache_checked(self) -> "Turn":
        """A cache belongs to one model, and lasts only so long."""
        previous, meter, model = self.session.previous, self.view.meter, self.request.model
        limit = (meter.limit if previous and previous.model == model else 0) or self.server.knows("limit")
        if previous is None:
            return self.seeing(self.view.metered(limit=limit))
        idle = self.session.now - previous.at
        lifetime = _LONG_CACHE_SECONDS if self._long_cache else self.engine.catalog.cache_seconds(model)
        lifetime = max(lifetime, meter.retention)
        cold = idle > lifetime or previous.model != model or self.session.lost_its_fold
        warm = not cold and self.session.prefix_holds and previous.preamble == self.session.preamble_id
        view = self.view.metered(
            limit=limit,
            cold_calls=meter.cold_calls + (not warm),
            warm_calls=meter.warm_calls + warm,
        )
        return changed(self, view=view, cold=cold, paused=lifetime < idle < _LONG_CACHE_SECONDS)

    def offering(self, offered: Sequence[ToolSpec]) -> "Turn":
        """These tools, or the definitions that the branch began with."""
        view, request, turn = self.view, self.request, changed(self, tools=(), tool_tokens=0)
        useful = bool(view.tools) or request.may_call_added_tools  # once declared they stay, for the cache
        # A subscription may refuse, or bill as extra, a request with tools that the host did not declare.
        useful = useful and self.takes("tools") and not self.session.on_subscription
        if offered and useful and request.preamble.tool_names and request.takes_hidden_turns:
            view = replace(view, tools=view.tools or self.session.keep(offered, as_is=True))
            body = self.session.body(view.tools)
            tools = [tool for tool in _decode_tools(body) if tool.name not in request.preamble.tool_names]
            turn = changed(turn, tools=tools, tool_tokens=tokens_in(body.decode()))
        names = ",".join(tool.name for tool in turn.tools)
        sent = f"{request.preamble.digest} {names} {self.engine.policy.shadow}"
        prefix = hashlib.sha256(sent.encode()).hexdigest()[:16]
        if prefix != view.prefix and (view.prefix or turn.tools):
            view = view.with_new_prefix(self.length)
            turn = changed(turn, cold=bool(view.prefix), paused=False)
        return turn.seeing(replace(view, prefix=prefix, withheld=bool(view.tools and not turn.tools)))

    def with_thinking_settled(self) -> "Turn":
        """Needed before `window`."""
        last = next((shape for shape in reversed(self.branch.shapes) if shape.role != "system"), None)
        view = self.view.with_thinking_settled(
            binds=self.server.profile.binds_thinking or "thinking" in self.view.lacks,
            can_drop=self.request.can_drop_thinking and self.takes("extras") and self.takes("thinking"),
            round_open=bool(self.hidden or (last and (last.closes or last.leaves_running))),
        )
        return self if view == self.view else self.seeing(view)

    @property
    def length(self) -> int:
        """In positions. The hidden turns share the position of the reply that they lead to."""
        return len(self.branch) + bool(self.hidden)

    @property
    def can_recall(self) -> bool:
        """With refold's own tool, or with that of its MCP server, which a host has in its place."""
        session = self.session
        by_server = session.on_subscription and session.label and self.branch.scope
        return bool(self.tools or (by_server and self.request.preamble.tool_names))

    @property
    def may_make_up_calls(self) -> bool:
        """To carry quoted data as a tool's result. Otherwise it is fenced text."""
        return bool(self.tools) and self.takes("calls")

    @property
    def is_altered(self) -> bool:
        """Whether the window differs from the client's history."""
        view = self.view
        return bool(view.layers or view.patches or view.inserts or view.stripped or self.hidden)

    @property
    def checkpoint_budget(self) -> int:
        return min(self.engine.policy.checkpoint_budget, self.gauge.room // 2)

    @property
    def checkpoint_is_cached(self) -> bool:
        return not self.cold or (self.paused and self.view.long_cache)

    @property
    def long_cache_pays(self) -> bool:
        """After a pause: whether what refold has saved covers the dearer write."""
        meter, rates = self.view.meter, self.rates(0)
        premium = (rates.cache_write_long - rates.cache_write) * (self.gauge.preamble + meter.expected // 3)
        saved = meter.unmanaged - meter.spent + (meter.unfolded - self.size) * rates.cache_write
        return self.dialect.has_hour_cache and premium < saved

    def rates(self, size: int) -> Rates:
        rates = self.engine.catalog.rates(self.request.model, size)
        if rates is None or not rates.cache_read:
            return TYPICAL_RATES
        return replace(rates, cache_write=rates.cache_write_long) if self._long_cache else rates

    def pieces(self, until: int | None = None) -> list[Piece]:
        return self._pieces if until is None else self._pieces_before(until)

    @cached_property
    def _pieces(self) -> list[Piece]:
        return self._pieces_before(None)

    def _pieces_before(self, until: int | None) -> list[Piece]:
        view, blobs = self.view, self.session.pieces
        return checkpoint_pieces(view, blobs) + recent_pieces(self.branch, view, blobs, self.hidden, until)

    @property
    def unfolded_estimate(self) -> int:
        return self.request.preamble.tokens + sum(shape.tokens for shape in self.branch.shapes)

    @cached_property
    def size(self) -> int:
        return self.gauge.size(self.gauge.estimate(self.pieces()))

    @property
    def fits(self) -> bool:
        return self.size <= self.gauge.ceiling and not self.gauge.over_limit(self.pieces())

    def provider_would_accept(self, until: int | None = None) -> bool:
        """As far as size goes. The ceiling is refold's own limit, and a side call may pass it."""
        pieces, limit = self.pieces(until), self.gauge.model_window
        return not self.gauge.over_limit(pieces) and (
            not limit or self.gauge.size(self.gauge.estimate(pieces)) < 0.95 * limit
        )

    def window(self, until: int | None = None) -> Window:
        view, meter = self.view, self.view.meter
        lengths = [len(self.session.pieces(layer.blob)) for layer in view.layers]
        rewritten = lengths[-1] if view.layers and view.layers[-1].kind == "passing" else 0
        calls, previous = meter.warm_calls + meter.cold_calls, self.session.previous
        is_last_look = self.folds_next and not self.hidden and until is None
        return Window(
            self.pieces(until),
            self.tools,
            checkpoint_length=sum(lengths) - rewritten,
            folded_length=sum(lengths),
            recurs=bool(self.hidden) or (calls > 0 and meter.warm_calls >= _LEAST_WARM_SHARE * calls),
            read_again=len(self.pieces(previous.length)) if is_last_look and previous else None,
            pauses=view.long_cache,
            altered=self.is_altered,
            drop_stale_thinking=view.dropping,
            opens_with_summary=bool(view.layers) and view.layers[0].kind == "summary",
            profile=self.server.profile,
            extras=self.takes("extras"),
        )

    @property
    def _long_cache(self) -> bool:
        recent = self.branch.shapes[-4:]
        return self.request.long_cache or any("1h" in shape.markers for shape in recent)
