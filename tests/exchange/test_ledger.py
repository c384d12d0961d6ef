"""What bears on a call's price besides its token counts."""

import json
from datetime import UTC, datetime

import httpx2
import pytest

from refold import Price, Refold, cost
from tests.exchange.support import Clock, file_text

USAGE = {"prompt_tokens": 10_000, "completion_tokens": 100}


def chat(store, model, *, stream=False, path="/v1", prices=None, clock=None, **reply):
    """The bill of one call, whose reply has these fields."""
    said = {"role": "assistant", "content": "Hi."}
    choice = {"index": 0, "finish_reason": "stop", "delta" if stream else "message": said}
    body = json.dumps(
        {"id": "c", "model": reply.pop("answered", model), "choices": [choice], "usage": USAGE, **reply}
    )
    kind, content = (
        ("text/event-stream", f"data: {body}\n\ndata: [DONE]\n\n") if stream else ("application/json", body)
    )
    upstream = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers={"content-type": kind}, content=content)
    )
    request = {"model": model, "stream": stream, "messages": [{"role": "user", "content": "Hello."}]}
    with Refold(store, prices=prices, clock=clock or Clock()) as refold:
        httpx2.Client(transport=refold.transport(upstream)).post(
            f"http://upstream.invalid{path}/chat/completions", json=request
        )
        return refold.sessions()[0].dollars


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("tier", "times"), [("default", 1), ("priority", 2), ("flex", 0.5)])
def test_the_replys_service_tier_sets_the_price(store, stream, tier, times):
    assert chat(store, "gpt-6.1-sol", stream=stream, service_tier=tier) == pytest.approx(0.021 * times)


@pytest.mark.parametrize("deployment", ["support-eu", "gpt-4o"])
def test_a_deployment_is_priced_as_the_model_that_answered(store, deployment):
    paid = chat(store, deployment, path=f"/openai/deployments/{deployment}", answered="gpt-4.1-2025-04-14")
    assert paid == cost(USAGE, "gpt-4.1").total != cost(USAGE, "gpt-4o").total


def test_the_users_price_for_a_deployment_stands(store):
    assert chat(store, "mine", answered="gpt-4.1", prices={"mine": Price(1, 0)}) == 0.01


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("azure/gpt-5.5", "gpt-5.5"),
        ("azure/eu/gpt-4o-2024-08-06", "gpt-4o"),
        ("azure_ai/claude-sonnet-5", "claude-sonnet-5"),
        ("openrouter/anthropic/claude-haiku-4.5", "claude-haiku-4-5"),
        ("openai/gpt-5.2:nitro", "gpt-5.2"),
        ("openai:gpt-5.2", "gpt-5.2"),
        ("vercel_ai_gateway/openai/gpt-5.2", "gpt-5.2"),
        ("deepseek/deepseek-chat", "deepseek-chat"),
        ("x-ai/grok-4", "grok-4"),
    ],
)
def test_a_gateways_name_has_the_makers_price(name, model):
    assert cost(USAGE, name).total == cost(USAGE, model).total > 0


def test_a_call_has_the_prices_of_its_day(store):
    clock = Clock()
    clock.now = datetime(2025, 5, 1, tzinfo=UTC).timestamp()  # o3 then cost five times as much
    assert chat(store, "o3", clock=clock) == cost(USAGE, "o3", at=clock.now).total
    assert cost(USAGE, "o3", at=clock.now).total == pytest.approx(5 * cost(USAGE, "o3").total)


@pytest.mark.parametrize(
    ("model", "asked", "answered", "cold"),
    [
        ("gpt-5.4", {}, {}, True),
        ("gpt-5.4", {}, {"prompt_cache_retention": "24h"}, False),
        ("gpt-5.4", {"prompt_cache_retention": "24h"}, {}, False),
        ("gpt-5.5", {}, {}, False),
        ("gpt-6.1-sol", {"prompt_cache_options": {"ttl": "12h"}}, {}, False),
    ],
)
def test_a_cache_that_is_kept_for_a_day_is_not_taken_for_expired(store, model, asked, answered, cold):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Read."}]}
    usage = {"input_tokens": 9_000, "output_tokens": 5, "input_tokens_details": {}}
    upstream = httpx2.MockTransport(
        lambda _: httpx2.Response(200, json={"output": [said], "usage": usage, **answered})
    )
    history, clock = [], Clock()
    with Refold(store, clock=clock) as refold:
        for number in range(2):
            history += [{"role": "user", "content": file_text(number)}]
            request = {
                "model": model,
                "input": history,
                "tools": [{"type": "function", "name": "read"}],
                **asked,
            }
            httpx2.Client(transport=refold.transport(upstream)).post(
                "http://upstream.invalid/v1/responses", json=request
            )
            history.append(said)
            clock.now += 7_200
        assert refold.calls(refold.sessions()[0])[-1].decision.cold == cold
