"""What a real OpenTelemetry SDK receives."""

import subprocess
import sys

import anthropic
import httpx2
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.exchange.support import CHECKS_THINKING, recall

CHAT = f"chat {CHECKS_THINKING}"


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works only once
    return lambda: [
        span for span in exporter.get_finished_spans() if span.instrumentation_scope.name == "refold"
    ]


def test_calls_folds_hidden_passes_and_recalls_have_spans_and_no_text(either_agent, spans):
    agent = either_agent
    agent.work_through_folds(1)
    with trace.get_tracer("app").start_as_current_span("task") as task:
        agent.ask(recall(query="plain line"), "Found the heron.")

    fold, folded, hidden, recalled, call = spans()[-5:]
    assert [span.name for span in spans()[-5:]] == [
        "refold.fold",
        CHAT,
        CHAT,
        "execute_tool refold_recall",
        CHAT,
    ]
    assert (fold.parent, hidden.parent, recalled.parent) == (folded.context, call.context, call.context)
    assert call.context.trace_id == task.get_span_context().trace_id
    assert call.start_time <= hidden.start_time < hidden.end_time <= recalled.start_time < call.end_time
    assert fold.attributes["refold.fold.freed"] == agent.folds[0].freed
    assert (hidden.attributes["refold.pass"], call.attributes["gen_ai.conversation.compacted"]) == (
        "hidden",
        True,
    )

    def total(name):
        return sum(span.attributes.get(name, 0) for span in spans())

    session = agent.refold.sessions()[0]
    assert total("gen_ai.usage.input_tokens") == sum(each.prompt_tokens for each in agent.standin.calls)
    assert (total("refold.cost"), total("refold.saving")) == pytest.approx((session.dollars, session.saving))
    assert call.attributes["gen_ai.conversation.id"] == session.id
    exported = "".join(span.to_json() for span in spans())
    assert not [word for word in ("plain line", "heron", "parser") if word in exported]


def test_a_failed_call_is_an_error_in_the_trace_that_its_header_names(agent, spans):
    overloaded = httpx2.Response(529, json={"type": "error", "error": {"type": "overloaded_error"}})
    with pytest.raises(anthropic.APIStatusError):
        agent.ask(overloaded)
    assert (spans()[-1].status.is_ok, spans()[-1].attributes["error.type"]) == (False, "529")
    request = {**agent.settings, "messages": agent.history}
    httpx2.Client(transport=agent.refold.transport(agent.standin)).post(
        "http://stand-in.invalid/v1/messages",
        json=request,
        headers={"traceparent": f"00-{'7' * 32}-{'1' * 16}-01"},
    )
    assert spans()[-1].context.trace_id == int("7" * 32, 16)


def test_without_an_sdk_nothing_of_opentelemetry_is_even_loaded():
    program = """
import sys, httpx2, refold
from refold.replay.standin import StandIn
rf, body = refold.Refold(), {"model": "gpt-5", "messages": [{"role": "user", "content": "Hello."}]}
client = httpx2.Client(transport=rf.transport(StandIn()))
client.post("http://stand-in.invalid/v1/chat/completions", json=body)
assert rf.sessions() and "opentelemetry.trace" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
