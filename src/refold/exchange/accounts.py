"""Counting what a request cost, and recording it with its reply."""

import secrets

import msgspec
from msgspec.structs import replace

from refold.billing.cost import Cost, cost
from refold.billing.prices import Rates
from refold.billing.usage import Tokens, context_size
from refold.errors import InvalidInput
from refold.exchange.engine import CallReport, logger
from refold.exchange.session.links import summary_key
from refold.exchange.session.matching import reply_key
from refold.exchange.turn import Turn
from refold.exchange.upstream import Unbilled
from refold.store.ledger import PassRow
from refold.store.log import CallRow
from refold.window.policy import Decision
from refold.window.view import DROPPED, View
from refold.wire.dialect import DecodedReply, Piece
from refold.wire.message import ToolCall


class Accounts:
    def __init__(self, turn: Turn) -> None:
        self._costs: list[tuple[str, Cost]] = []
        self._unbilled: list[Unbilled] = []
        self._output = 0
        self._saved_before = turn.view.meter.unmanaged - turn.view.meter.spent
        self.closed = False
        self.link: str | None = None

    def add(self, turn: Turn, decoded: DecodedReply, purpose: str, estimate: int | None = None) -> View:
        """Count one upstream response. `estimate` is refold's size for its prompt, to learn from."""
        view, reply = turn.view, decoded.reply
        model = reply.body.get("model")
        try:
            priced = cost(reply.usage, turn.request.model, turn.engine.catalog)
            if priced.total is None and isinstance(model, str) and model:  # an alias, or a deployment's name
                priced = cost(reply.usage, model, turn.engine.catalog)
            size = context_size(reply.usage)
        except InvalidInput:
            turn.engine.say_once(
                f"Replies from {turn.request.model} report no usage, so the ledger lacks them."
            )
            return view
        self._costs.append((purpose, priced))
        paid = _dollars(priced.tokens, turn.rates(size)) if priced.total is None else priced.total
        view = view.metered(spent=view.meter.spent + paid)
        if purpose == "message":
            self._output = priced.tokens.output
        # A server's tool loop reads the window once for each call, and may report only the sum.
        summed = not reply.usage.get("iterations") and any(call.by_server for call in decoded.of(ToolCall))
        if estimate is None or not size or priced.compaction or summed:
            return view
        return view.metered(reported=size, estimated=estimate)

    def add_unbilled(self, kind: Unbilled) -> None:
        self._unbilled.append(kind)

    def close(
        self,
        turn: Turn,
        status: int,
        decision: Decision,
        shown: DecodedReply | None,
        sent: list[Piece] | None,
    ) -> None:
        """`shown` is the reply as the client has it, and `sent` as the provider has it, if that differs."""
        branch, view = turn.branch, turn.view
        self.closed = True
        decision = replace(decision, shadow=turn.engine.policy.shadow)
        length = len(branch)
        if shown:
            rent = view.meter.rent + (0 if decision.fold else decision.saving)
            floor = turn.gauge.floor(forced=decision.forced)
            view = self._with_unmanaged(turn, decision).metered(rent=rent, floor=floor)
            pieces = shown.pieces
            branch.extend([each.raw for each in pieces], turn.engine.known, [each.shape for each in pieces])
        replied, patches = len(branch) > length, dict(view.patches)
        if replied and sent is not None:
            patches |= dict.fromkeys(range(length + 1, len(branch)), DROPPED)
            patches[length] = turn.session.keep_pieces(sent, branch.ids[-1], withhold=True)
        view = replace(view, patches=patches, seen=len(branch))
        call = CallRow(
            id=secrets.token_hex(8),
            scope=branch.scope,
            session=turn.session.id,
            label=turn.session.label,
            at=turn.session.now,
            dialect=turn.dialect.name,
            model=turn.request.model,
            status=status,
            request=branch.ids[length - 1],
            reply=branch.ids[-1] if replied else None,
            length=length,
            seal=branch.shapes[-1].seal if replied else "",
            preamble=turn.session.preamble_id,
            view=msgspec.json.encode(view),
            decision=msgspec.json.encode(decision),
            link=(summary_key(branch, length) if replied else None) or self.link,
            reply_key=reply_key(branch, range(length, len(branch))),
        )
        turn.session.commit(view, call, self._rows(call))
        if decision.fold and not turn.session.failure:
            turn.engine.memory.index.catch_up_soon(branch.scope)
        self._report(turn.seeing(view), call, decision)

    def _with_unmanaged(self, turn: Turn, decision: Decision) -> View:
        """What the same call, cached, would have cost with its whole history."""
        meter, spent = turn.view.meter, 0.0
        size = turn.unfolded_estimate
        size = size * meter.reported // meter.estimated if meter.estimated else size
        rates = turn.rates(size)
        paid = sum(_dollars(priced.tokens, rates) for purpose, priced in self._costs if purpose == "message")
        if turn.engine.policy.shadow or turn.request.remote_history:
            bare = paid
            if turn.engine.policy.shadow:  # what was spent is then what refold would have spent
                left_out = (size - turn.size) * (rates.cache_write if turn.cold else rates.cache_read)
                spent = decision.price * decision.fold - left_out
        elif turn.view.layers or turn.view.patches:
            read = 0 if turn.cold else min(meter.unfolded, size)
            bare = _dollars(Tokens(0, read, size - read, 0, self._output), rates)
        else:  # the window is the history, so only refold's own additions are taken off
            bare = paid * min(size / max(meter.reported, 1), 1)
        return turn.view.metered(unmanaged=meter.unmanaged + bare, spent=meter.spent + spent, unfolded=size)

    def _rows(self, call: CallRow) -> list[PassRow]:
        where = call.id, call.scope, call.session, call.at
        unbilled = [
            PassRow(*where, kind, call.model, 0, 0, 0, 0, 0, 0.0 if kind == "refused" else None)
            for kind in self._unbilled
        ]
        return unbilled + [
            PassRow(
                *where,
                purpose if each.kind == "message" else each.kind,
                each.model,
                dollars=each.dollars,
                **msgspec.structs.asdict(each.tokens),
            )
            for purpose, priced in self._costs
            for each in priced.passes
        ]

    def _report(self, turn: Turn, call: CallRow, decision: Decision) -> None:
        report = CallReport(
            call.session,
            call.scope,
            call.model,
            call.status,
            decision,
            [priced for _, priced in self._costs],
            hidden_turns=sum(purpose == "hidden" for purpose, _ in self._costs),
            store_failed=turn.session.failure is not None,
            saving=turn.view.meter.unmanaged - turn.view.meter.spent - self._saved_before,
        )
        for listener in turn.engine.listeners:
            try:
                listener(report)
            except Exception:
                logger.exception("A listener failed.")


def _dollars(tokens: Tokens, rates: Rates) -> float:
    return (
        tokens.input * rates.input
        + tokens.cache_read * rates.cache_read
        + tokens.cache_write * rates.cache_write
        + tokens.cache_write_long * rates.cache_write_long
        + tokens.output * rates.output
    )
