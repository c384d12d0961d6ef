import json
import re
from datetime import UTC, datetime

import genai_prices
import pytest
import yaml
from genai_prices.data import providers

from refold.billing.cost import cost
from refold.billing.prices import Catalog, Price
from refold.billing.usage import Tokens
from refold.errors import InvalidInput

MESSAGE = {"input_tokens": 23_000, "output_tokens": 1_000}
COMPACTION = {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3_500}
COMPACTED = {**MESSAGE, "iterations": [COMPACTION, {"type": "message", **MESSAGE}]}
SEARCHED = {**MESSAGE, "server_tool_use": {"web_search_requests": 3}}
BY_ID = {provider.id: provider for provider in providers}


def test_the_compaction_pass_is_on_the_bill():
    bill = cost(COMPACTED, "claude-sonnet-5")
    assert (bill.total, bill.compaction) == (0.451, 0.395)
    assert bill.tokens == Tokens(input=203_000, output=4_500)
    assert str(bill).splitlines() == [
        "$0.451 for 2 passes (203,000 in, 4,500 out)",
        "  compaction: $0.395 on claude-sonnet-5 (180,000 in, 3,500 out)",
        "  message: $0.056 on claude-sonnet-5 (23,000 in, 1,000 out)",
    ]


def test_an_on_demand_compaction_is_not_free():
    bill = cost({"input_tokens": 0, "output_tokens": 0, "iterations": [COMPACTION]}, "claude-sonnet-5")
    assert bill.total == bill.compaction == 0.395


def test_a_reply_without_compaction():
    bill = cost(SEARCHED, "claude-sonnet-5")
    assert (bill.total, bill.compaction) == (0.086, 0)
    assert str(bill) == "$0.086 on claude-sonnet-5 (23,000 in, 1,000 out, 3 web searches)"


def test_each_pass_has_its_own_tier():
    assert [each.dollars for each in cost(COMPACTED, "claude-haiku-5-5").passes] == [0.09875, 0.0028]


def test_a_tiny_amount_does_not_print_as_zero():
    assert str(cost({"input_tokens": 1}, "gpt-6-luna")).startswith("$0.0000001 ")


def test_an_unknown_model_gives_counts_and_no_price():
    bill = cost({**MESSAGE, "cache_read_input_tokens": 7}, "my-model")
    assert (bill.total, bill.compaction, bill.passes[0].dollars) == (None, None, None)
    assert str(bill) == "price unknown on my-model (23,000 in, 7 cache read, 1,000 out)"


def test_one_unknown_pass_makes_the_total_unknown():
    advice = {"type": "advisor_message", "model": "my-advisor", **MESSAGE}
    usage = {"iterations": [COMPACTION, advice]}
    bill = cost(usage, "claude-sonnet-5")
    assert (bill.total, bill.compaction) == (None, 0.395)
    prices = {"my-advisor": Price(1, 2)}
    assert cost(usage, "claude-sonnet-5", prices).total == 0.42
    assert cost(usage, "claude-sonnet-5", Catalog(prices)).total == 0.42


def test_searches_need_a_listed_price():
    assert cost(SEARCHED, "mine", {"mine": Price(1, 2)}).total is None
    assert cost(SEARCHED, "claude-sonnet-5", {"claude-sonnet-5": Price(1, 2)}).total == 0.055


@pytest.mark.parametrize(
    "arguments", [(None, "gpt-5"), (MESSAGE, None), (MESSAGE, ""), (MESSAGE, "gpt-5", {"gpt-5": 3})]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InvalidInput):
        cost(*arguments)


def reference_price(tokens, model, provider, context):
    usage = genai_prices.Usage(
        input_tokens=tokens.prompt,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write + tokens.cache_write_long,
        cache_write_1h_tokens=tokens.cache_write_long,
        output_tokens=tokens.output,
    )
    price = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
    return float(price.total_price)


@pytest.mark.parametrize(
    ("provider", "more", "context"),
    [
        ("anthropic", {}, None),
        ("anthropic", {"speed": "fast", "service_tier": "standard"}, {"speed": "fast"}),
        ("anthropic", {"service_tier": "batch"}, {"processing": "batch"}),
        ("openai", {}, None),
        ("openai", {"service_tier": "flex"}, {"service_tier": "flex"}),
        ("openai", {"service_tier": "priority"}, {"service_tier": "priority"}),
        ("aws", {}, None),
        ("google", {}, None),
        ("x-ai", {}, None),
        ("mistral", {}, None),
    ],
)
def test_every_listed_model_agrees_with_genai_prices_at_every_tier(provider, more, context):
    listed, compared = BY_ID[provider], 0
    for listing in listed.models:
        model = listing.id.replace("regional.", "us.")
        named_by_id = "claude" in model if provider == "aws" else listed.model_match.is_match(model)
        if not named_by_id or not listing.is_match(model):
            continue
        known = listing.get_prices(datetime.now(UTC))
        if known.input_mtok is None or known.output_mtok is None:
            continue
        long = 500 if known.cache_write_1h_mtok else 0
        for prompt in (9_000, 100_000, 100_001, 200_001, 272_000, 272_001):
            tokens = Tokens(prompt - 5_000, 4_000, 1_000 - long, long, 700)
            usage = {
                "input_tokens": tokens.input,
                "cache_read_input_tokens": 4_000,
                "cache_creation_input_tokens": 1_000,
                "cache_creation": {"ephemeral_1h_input_tokens": long},
                "output_tokens": 700,
                **more,
            }
            expected = reference_price(tokens, model, provider, context)
            assert cost(usage, model).total == pytest.approx(expected), (model, prompt)
        compared += 1
    assert compared >= 10


def recorded_replies(value):
    """Each object with a usage in a recording, whose bodies are parsed, JSON text or event streams."""
    if isinstance(value, dict):
        if isinstance(value.get("usage"), dict):
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from recorded_replies(item)
    elif isinstance(value, str) and '"usage"' in value:
        for text in re.findall(r"^(?:data: )?(\{.*\})\s*$", value, re.MULTILINE) or [value]:
            yield from recorded_replies(json.loads(text))


def test_recorded_usage_agrees_with_genai_prices_pass_by_pass(shared_data):
    kinds, compared = set(), 0
    for path in sorted((shared_data / "wire").iterdir()):
        recording = path.read_text()
        if path.suffix == ".json":
            recording = json.loads(recording)
        elif path.suffix in (".yaml", ".yml"):
            recording = yaml.load(recording, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        model = None
        for reply in recorded_replies(recording):
            # A stream's last event and a compaction's reply name no model.
            model, usage = reply.get("model") or model or "gpt-4.1", reply["usage"]
            provider = "anthropic" if "claude" in model else "openai"
            if "input_tokens" not in usage:
                continue
            bill = cost(usage, model)
            expected = 0
            for entry in usage.get("iterations") or [usage]:
                extracted = genai_prices.extract_usage(
                    {"model": entry.get("model") or model, "usage": entry},
                    provider_id=provider,
                    api_flavor="default" if provider == "anthropic" else "responses",
                )
                expected += float(extracted.calc_price().total_price)
            assert bill.total == pytest.approx(expected), path.name
            kinds.update(each.kind for each in bill.passes)
            compared += 1
    assert kinds == {"message", "compaction", "advisor_message"}
    assert compared >= 60


def spoken(**details):
    return {
        "prompt_tokens": 1_000,
        "completion_tokens": 500,
        "prompt_tokens_details": {"audio_tokens": 600, **details},
        "completion_tokens_details": {"audio_tokens": 400},
    }


def test_audio_costs_what_genai_prices_makes_it():
    theirs = genai_prices.extract_usage(
        {"model": "gpt-audio", "usage": spoken()}, provider_id="openai", api_flavor="chat"
    )
    assert cost(spoken(), "gpt-audio").total == 0.0468 == float(theirs.calc_price().total_price)


def test_audio_without_a_known_price_is_not_taken_for_text():
    assert cost(spoken(), "gpt-4o-audio-preview").total is None
    assert cost(spoken(cached_tokens=500), "gpt-audio").total is None
    assert cost(spoken(), "mine", {"mine": Price(input=1, output=2)}).total == 0.002


def test_the_sum_of_a_tool_loops_prompts_does_not_buy_a_dearer_tier():
    def searching(tokens):
        return cost(
            {"input_tokens": tokens, "server_tool_use": {"web_search_requests": 3}}, "claude-haiku-5-5"
        )

    assert searching(90_000).total == 0.039
    assert searching(150_000).total is None
