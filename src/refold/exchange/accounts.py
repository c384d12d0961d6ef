"""Counting what a request cost, and recording it with its reply."""

import secrets
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from refold.billing.cost import Cost, cost_with
from refold.billing.usage import context_size
from refold.errors import InvalidInput
from refold.exchange.engine import CallReport, logger
from refold.exchange.holdout import Arm
from refold.exchange.saving import BilledPass, Bills, both_bills
from refold.exchange.session.links import summary_key
from refold.exchange.session.placing import stamped
from refold.exchange.spans import Spans
from refold.exchange.turn import Turn
from refold.exchange.upstream import Unbilled
from refold.store.ledger import PassRow
from refold.store.log import CallRow
from refold.window.policy import Decision
from refold.window.view import DROPPED, View
from refold.wire.dialect import DecodedReply, Piece
from refold.wire.message import ToolCall


class Accounts:
    def __init__(self, headers: Mapping[str, str], arm: Arm, spans: Spans) -> None:
        self._headers, self._arm, self._spans = headers, arm, spans
        self._costs: list[tuple[str, Cost]] = []
        self._unbilled: list[Unbilled] = []
        self._paid = 0.0
        self._passes: list[BilledPass] = []
        self.closed = False
        self.link: str | None = None

    def add(self, turn: Turn, decoded: DecodedReply, purpose: str, estimate: int | None = None) -> View:
        """Count one upstream response. `estimate` is refold's size for its prompt, to learn from."""
        view, reply, catalog = turn.view, decoded.reply, turn.engine.catalog
        is_loop = any(call.by_server for call in decoded.of(ToolCall))
        charges, regional = turn.dialect.charges(turn.request, reply), turn.server.profile.regional
        if is_loop or regional:
            charges = replace(charges, is_loop=is_loop, regional=regional)
        try:
            model = catalog.billed_as(turn.request.model, reply.body.get("model"))
            priced = cost_with(charges, turn.dialect.billed(reply), model, catalog, turn.session.now)
            size = context_size(reply.usage)
        except InvalidInput:
            turn.engine.say_once(
                f"Replies from {turn.request.model} report no usage, so the ledger lacks them."
            )
            return view
        self._costs.append((purpose, priced))
        self._spans.answered(purpose, priced)
        view = view.metered(retention=turn.dialect.retention(turn.request, reply))
        # A server's tool loop reads the window once for each call, and may report only the sum.
        summed = is_loop and not reply.usage.get("iterations")
        is_measured = bool(size) and not (priced.compaction or summed)
        billed = BilledPass(turn, priced, is_measured)
        self._paid += billed.dollars
        if purpose in ("message", "hidden"):
            self._passes.append(billed)
        return view.metered(reported=size, estimated=estimate) if estimate and is_measured else view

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
        length, bills = len(branch), self._bills(turn)
        if shown:
            rent = view.meter.rent + (0 if decision.fold else decision.saving)
            floor = turn.gauge.floor(forced=decision.forced)
            view = view.metered(rent=rent, floor=floor)
            pieces = shown.pieces
            branch.extend([each.raw for each in pieces], turn.engine.known, [each.shape for each in pieces])
        replied, patches = len(branch) > length, dict(view.patches)
        if replied and sent is not None:
            patches |= dict.fromkeys(range(length + 1, len(branch)), DROPPED)
            patches[length] = turn.session.keep_pieces(sent, branch.ids[-1], withhold=True)
        summary = summary_key(branch, length) if replied else None
        if summary and bills.spares_a_summary:
            bills = bills._replace(managed=0.0)
        view = replace(stamped(view, branch), patches=patches, seen=len(branch)).metered(
            unmanaged=view.meter.unmanaged + bills.bare,
            spent=view.meter.spent + bills.managed,
            other=bills.state,
            unfolded=bills.bare_size,
        )
        decision = replace(
            decision,
            shadow=turn.engine.policy.shadow,
            simulated=turn.engine.simulated,
            saved=round(bills.bare - bills.managed, 12),
            **msgspec.structs.asdict(self._arm),
        )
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
            link=summary or self.link,
        )
        turn.session.commit(view, call, self._rows(call))
        if (decision.fold or (turn.engine.auto_recall and branch.scope)) and not turn.session.failure:
            turn.engine.memory.index.catch_up_soon(branch.scope)
        self._report(turn.seeing(view), call, decision)

    def _bills(self, turn: Turn) -> Bills:
        meter = turn.view.meter
        alike = Bills(self._paid, self._paid, meter.other, meter.reported)
        if turn.request.remote_history or not turn.takes("changes"):
            return alike
        if not self._passes:  # all that was paid for is a call of refold's own
            return Bills(0.0, self._paid, meter.other, meter.unfolded)
        try:
            return both_bills(self._passes[0], self._passes[-1], self._paid, self._headers)
        except Exception:  # the call must be archived all the same
            logger.exception("refold failed to estimate a saving, and claims none.")
            return alike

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
            label=call.label,
            store_failed=turn.session.failure is not None,
            saving=decision.saved or 0.0,
        )
        self._spans.end(report, is_folded=bool(turn.view.layers))
        for listener in turn.engine.listeners:
            try:
                listener(report)
            except Exception:
                logger.exception("A listener failed.")
