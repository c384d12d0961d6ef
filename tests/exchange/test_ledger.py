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


def billed(store, url, request, reply):
    """The kind and the price of each pass of one call."""
    upstream = httpx2.MockTransport(lambda _: httpx2.Response(200, json=reply))
    history = {"input" if url.endswith("responses") else "messages": [{"role": "user", "content": "Hello."}]}
    with Refold(store, clock=Clock()) as refold:
        httpx2.Client(transport=refold.transport(upstream)).post(url, json=history | request)
        (session,) = refold.sessions()
        prices = [each.dollars for each in refold.calls(session)[0].passes]
    assert session.dollars == (None if None in prices else pytest.approx(sum(prices)))
    return prices


def claude(store, *blocks, host="api.anthropic.com", model="claude-sonnet-5", tools=(), usage=(), **reply):
    usage = {"input_tokens": 10_000, "output_tokens": 100, **dict(usage)}
    reply = {"role": "assistant", "content": blocks, "stop_reason": "end_turn", "usage": usage, **reply}
    tools = [{"type": f"{name}_20260209", "name": name} for name in tools]
    return billed(store, f"https://{host}/v1/messages", {"model": model, "tools": tools}, reply)


def gpt(store, *items, host="api.openai.com", model="gpt-6.1-sol", **reply):
    reply |= {"status": "completed", "output": items, "usage": {"input_tokens": 10_000, "output_tokens": 100}}
    return billed(store, f"https://{host}/v1/responses", {"model": model}, reply)


@pytest.mark.parametrize(
    ("call", "host", "model", "dollars"),
    [
        (claude, "aiplatform.googleapis.com", "claude-sonnet-5", 0.021),
        (claude, "us-east5-aiplatform.googleapis.com", "claude-sonnet-5", 0.0231),
        (claude, "aiplatform.eu.rep.googleapis.com", "claude-sonnet-4-5@20250929", 0.03465),
        (claude, "us-east5-aiplatform.googleapis.com", "claude-sonnet-4@20250514", 0.0315),
        (gpt, "eu.api.openai.com", "gpt-6.1-sol", 0.0231),
        (gpt, "eu.api.openai.com", "gpt-5", 0.0135),
    ],
)
def test_newer_models_cost_a_tenth_more_in_a_region(store, call, host, model, dollars):
    assert call(store, host=host, model=model) == [dollars]


@pytest.mark.parametrize(("geo", "dollars"), [("us", 0.0331), ("global", 0.031), ("not_available", 0.031)])
def test_the_premium_for_inference_in_the_us_is_on_tokens_alone(store, geo, dollars):
    usage = {"inference_geo": geo, "server_tool_use": {"web_search_requests": 1}}
    assert claude(store, usage=usage) == [dollars]


@pytest.mark.parametrize(("reported", "searches"), [(None, 2), ({"web_search": {"num_requests": 1}}, 1)])
def test_openais_searches_are_billed(store, reported, searches):
    web = [
        {"type": "web_search_call", "id": kind, "action": {"type": kind}}
        for kind in ("search", "open_page", "search")
    ]
    files = {"type": "file_search_call", "id": "fs", "queries": ["terms"]}
    assert gpt(store, *web, files, tool_usage=reported) == [pytest.approx(0.021 + 0.0025 + searches * 0.01)]


@pytest.mark.parametrize("kind", ["code_interpreter_call", "image_generation_call"])
def test_a_tool_whose_price_no_reply_gives_leaves_the_bill_unknown(store, kind):
    assert gpt(store, {"type": kind, "id": "tool"}) == [0.021, None]


@pytest.mark.parametrize(("beside", "prices"), [((), [0.021, None]), (["web_search"], [0.021])])
def test_claudes_container_is_free_only_beside_its_web_tools(store, beside, prices):
    call = {"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {}}
    result = {"type": "bash_code_execution_tool_result", "tool_use_id": "s", "content": {}}
    assert claude(store, call, result, tools=["code_execution", *beside], container={"id": "c"}) == prices


@pytest.mark.parametrize(
    ("category", "output", "dollars"),
    [("cyber", 0, 0), (None, 0, 0), ("bio", 0, 0.02), ("cyber", 100, 0.021)],
)
def test_a_declined_attempt_is_billed_as_the_provider_does(tmp_path, category, output, dollars):
    why, declined = (
        {"type": "refusal", "category": category},
        {"input_tokens": 10_000, "output_tokens": output},
    )
    answered = {"type": "fallback_message", "model": "claude-haiku-4-5", "input_tokens": 10_000}
    usage = {"iterations": [{"type": "message", **declined}, answered]}

    assert claude(tmp_path / "a.db", {"type": "fallback", "trigger": why}, usage=usage) == [dollars, 0.01]
    assert claude(tmp_path / "b.db", usage=declined, stop_reason="refusal", stop_details=why) == [dollars]
