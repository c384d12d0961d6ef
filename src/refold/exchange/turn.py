"""One request in hand: its session, the tools that refold adds to it, and the window that it comes to."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import msgspec

from refold.billing.prices import Rates
from refold.exchange.engine import Engine
from refold.exchange.session.state import Session
from refold.window.activity.tracker import Activity
from refold.window.gauge import Gauge
from refold.window.policy import TYPICAL_RATES
from refold.window.view import checkpoint_pieces, recent_pieces, settle_thinking
from refold.wire.dialect import Piece, Request, Window
from refold.wire.message import ToolSpec
from refold.wire.size import tokens_in

_LONG_CACHE_SECONDS = 3_600
_LEAST_WARM_SHARE = 0.3  # below this, cache writes cost more than the reads save

_decode_tools = msgspec.json.Decoder(list[ToolSpec]).decode


class Turn:
    def __init__(self, engine: Engine, session: Session, request: Request) -> None:
        self.engine = engine
        self.session = session
        self.request = request
        self.branch = session.branch
        self.dialect = session.branch.dialect
        self.view = session.view
        self.tools: list[ToolSpec] = []
        self.hidden: list[Piece] = []  # the turns that refold has answered itself, since the client's last
        self.gauge = Gauge(
            self.view.meter, request.preamble.tokens, engine.policy, engine.catalog, request.model
        )
        self.cold = False
        self.paused = False  # cold, but an hour-long cache would have lasted
        self._check_cache()

    def declare(self, tools: Sequence[ToolSpec]) -> None:
        """Offer these tools, or the definitions that the branch began with."""
        view, request = self.view, self.request
        self.tools = []
        self.gauge.preamble = request.preamble.tokens
        useful = bool(view.tools) or request.may_call_added_tools  # once declared they stay, for the cache
        if tools and useful and request.preamble.tool_names and request.takes_hidden_turns:
            view.tools = view.tools or self.session.keep(tools)
            body = self.session.body(view.tools)
            self.tools = [
                tool for tool in _decode_tools(body) if tool.name not in request.preamble.tool_names
            ]
            self.gauge.preamble += tokens_in(body.decode())
        names = ",".join(tool.name for tool in self.tools)
        prefix = hashlib.sha256(
            f"{request.preamble.digest} {names} {self.engine.policy.shadow}".encode()
        ).hexdigest()[:16]
        if prefix != view.prefix and (view.prefix or self.tools):
            view.change_prefix(self.length)
            self.cold, self.paused = bool(view.prefix), False
        view.prefix, view.withheld = prefix, bool(view.tools and not self.tools)

    @property
    def length(self) -> int:
        """In positions. The hidden turns share the position of the reply that they lead to."""
        return len(self.branch) + bool(self.hidden)

    @property
    def can_recall(self) -> bool:
        return bool(self.tools)

    @property
    def lasting_is_cached(self) -> bool:
        return not self.cold or (self.paused and self.view.long_cache)

    def consider_long_cache(self, saved_now: int) -> None:
        """After a pause, if what refold has saved covers the dearer write. `saved_now` is in tokens."""
        meter, rates = self.view.meter, self.rates(0)
        premium = (rates.cache_write_long - rates.cache_write) * (self.gauge.preamble + meter.expected // 3)
        if (
            self.paused
            and self.dialect.has_hour_cache
            and premium < meter.unmanaged - meter.spent + saved_now * rates.cache_write
        ):
            self.view.long_cache = True

    def rates(self, size: int) -> Rates:
        rates = self.engine.catalog.rates(self.request.model, size)
        if rates is None or not rates.cache_read:
            return TYPICAL_RATES
        return (
            msgspec.structs.replace(rates, cache_write=rates.cache_write_long) if self._long_cache else rates
        )

    @cached_property
    def activity(self) -> Activity:
        """Taken out of the shared cache while in use; `release` puts it back."""
        activity = self.engine.activities.take(self.session.id)
        if activity is None or not activity.leads_to(self.branch) or self.session.must_rebuild:
            activity = Activity(frozenset(self.engine.policy.keep_tools))
            for earlier in self.session.earlier:
                activity.read_earlier(earlier)
        activity.read_on(self.branch)
        return activity

    def release(self) -> None:
        if activity := self.__dict__.pop("activity", None):
            self.engine.activities.put(self.session.id, activity)

    def pieces(self, until: int | None = None) -> list[Piece]:
        blobs = self.session.pieces
        return checkpoint_pieces(self.view, blobs) + recent_pieces(
            self.branch, self.view, blobs, self.hidden, until
        )

    @property
    def unfolded_estimate(self) -> int:
        return self.request.preamble.tokens + sum(shape.tokens for shape in self.branch.shapes)

    def size(self) -> int:
        return self.gauge.size(self.gauge.estimate(self.pieces()))

    def provider_would_accept(self, until: int | None = None) -> bool:
        """As far as size goes. The ceiling is refold's own limit, and a side call may pass it."""
        pieces, limit = self.pieces(until), self.gauge.model_window
        return not self.gauge.over_limit(pieces) and (
            not limit or self.gauge.size(self.gauge.estimate(pieces)) < 0.95 * limit
        )

    def window(self, until: int | None = None) -> Window:
        view, meter = self.view, self.view.meter
        last = next((shape for shape in reversed(self.branch.shapes) if shape.role != "system"), None)
        settle_thinking(
            view,
            binds=self.dialect.binds_thinking(self.request.model),
            can_drop=self.request.can_drop_thinking,
            round_open=bool(self.hidden or (last and (last.closes or last.leaves_running))),
        )
        lengths = [len(self.session.pieces(layer.blob)) for layer in view.layers]
        passing = lengths[-1] if view.layers and view.layers[-1].kind == "passing" else 0
        calls = meter.warm_calls + meter.cold_calls
        return Window(
            self.pieces(until),
            self.tools,
            checkpoint_length=sum(lengths) - passing,
            recurs=bool(self.hidden) or (calls > 0 and meter.warm_calls >= _LEAST_WARM_SHARE * calls),
            pauses=view.long_cache,
            altered=bool(view.layers or view.patches or view.inserts or view.stripped or self.hidden),
            drop_stale_thinking=view.dropping,
            opens_with_summary=bool(view.layers) and view.layers[0].kind == "summary",
        )

    @cached_property
    def _long_cache(self) -> bool:
        recent = self.branch.shapes[-4:]
        return self.request.long_cache or any("1h" in shape.markers for shape in recent)

    def _check_cache(self) -> None:
        """A cache belongs to one model, and lasts only so long."""
        previous, meter = self.session.previous, self.view.meter
        if previous is None:
            return
        idle = self.session.now - previous.at
        lifetime = (
            _LONG_CACHE_SECONDS if self._long_cache else self.engine.catalog.cache_seconds(self.request.model)
        )
        self.paused = lifetime < idle < _LONG_CACHE_SECONDS
        self.cold = idle > lifetime or previous.model != self.request.model
        if previous.model != self.request.model:
            meter.limit = 0
        warm = not self.cold and previous.preamble == self.session.preamble_id
        meter.cold_calls += not warm
        meter.warm_calls += warm
