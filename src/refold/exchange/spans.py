"""OpenTelemetry spans of one request, in the GenAI conventions. None holds text of the conversation."""

import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from refold.billing.cost import Cost
from refold.exchange.engine import CallReport
from refold.exchange.turn import Turn
from refold.window.policy import Decision
from refold.wire.message import Result, ToolCall

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_Attributes = Mapping[str, str | int | float | bool | None]
_LONGEST_NAME = 200


class Spans:
    """A request's steps follow one another, so each is told here as it ends and began when the last did."""

    def __init__(self, turn: Turn, headers: Mapping[str, str]) -> None:
        self._call: Span | None = None
        # Whoever has set up an SDK has imported this. Others should not pay a twentieth of a second for it.
        if "opentelemetry.trace" not in sys.modules or turn.session.dry:
            return
        from opentelemetry import propagate, trace

        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return
        model = turn.request.model[:_LONGEST_NAME]
        self._tracer, self._since = trace.get_tracer("refold"), time.time_ns()
        self._name = f"chat {model}".strip()
        self._common = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": turn.dialect.provider,
            "gen_ai.request.model": model,
            "gen_ai.conversation.id": turn.session.id,
        }
        in_a_span = trace.get_current_span().get_span_context().is_valid
        parent = None if in_a_span else propagate.extract(headers)
        call = self._tracer.start_span(self._name, parent, trace.SpanKind.CLIENT, self._common)
        self._call = call if call.is_recording() else None

    def decided(self, decision: Decision) -> None:
        if self._call and decision.fold:
            names = ("reason", "way", "size", "freed", "forced", "cold")
            self._step("refold.fold", {f"refold.fold.{name}": getattr(decision, name) for name in names})
        self._mark()

    def answered(self, purpose: str, cost: Cost) -> None:
        """Each token is on one span: the call's has those of the pass that the client saw."""
        if not self._call:
            return
        tokens = cost.tokens
        usage: _Attributes = {
            "gen_ai.response.model": cost.passes[-1].model[:_LONGEST_NAME],
            "gen_ai.usage.input_tokens": tokens.prompt,
            "gen_ai.usage.output_tokens": tokens.output,
            "gen_ai.usage.cache_read.input_tokens": tokens.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write + tokens.cache_write_long,
            "refold.cost": cost.total,
        }
        if purpose == "message":
            self._call.set_attributes(_known(usage))
            self._mark()
        else:
            self._step(self._name, {**self._common, **usage, "refold.pass": purpose}, is_remote=True)

    def ran(self, call: ToolCall, result: Result) -> None:
        if self._call:
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.call.id": call.id[:_LONGEST_NAME],
                "error.type": "tool_error" if result.failed else None,
            }
            self._step(f"execute_tool {call.name}", attributes)

    def _mark(self) -> None:
        if self._call:
            self._since = time.time_ns()

    def end(self, report: CallReport, *, is_folded: bool) -> None:
        if not self._call:
            return
        from opentelemetry.trace import StatusCode

        decision, is_priced = report.decision, all(cost.total is not None for cost in report.costs)
        attributes = {
            "gen_ai.conversation.compacted": (is_folded and not decision.shadow) or None,
            "error.type": None if report.status == 200 else str(report.status),
            "refold.mode": "shadow" if decision.shadow else "held_out" if decision.held_out else "live",
            "refold.saving": report.saving if is_priced else None,
        }
        self._call.set_attributes(_known(attributes))
        if report.status != 200:
            self._call.set_status(StatusCode.ERROR)
        self._call.end()

    def _step(self, name: str, attributes: _Attributes, *, is_remote: bool = False) -> None:
        from opentelemetry import trace

        assert self._call
        kind = trace.SpanKind.CLIENT if is_remote else trace.SpanKind.INTERNAL
        parent = trace.set_span_in_context(self._call)
        self._tracer.start_span(name, parent, kind, _known(attributes), start_time=self._since).end()
        self._mark()


def _known(attributes: _Attributes) -> dict[str, str | int | float | bool]:
    return {name: value for name, value in attributes.items() if value is not None}
