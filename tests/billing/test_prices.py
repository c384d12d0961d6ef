import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from msgspec.structs import astuple

from refold.billing.prices import Catalog, Price
from refold.errors import InvalidInput

LISTED = Catalog()


def per_million(rates):
    """Input, output, cache read, cache write, long cache write."""
    return pytest.approx([rate * 1e6 for rate in astuple(rates)[:5]])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("claude-sonnet-5", [2, 10, 0.2, 2.5, 4]),
        ("claude-sonnet-5-6", [2, 10, 0.1, 2.5, 4]),
        ("claude-mythos-5", [10, 50, 1, 12.5, 20]),
        ("claude-mythos-5-1[1m]", [10, 50, 0.25, 12.5, 20]),
        ("gpt-6.2-sol", [2, 10, 0.1, 2.5, 5]),
        ("gpt-5.4-mini", [0.75, 4.5, 0.075, 0.75, 0.75]),
        ("gpt-5-pro", [15, 120, 15, 15, 15]),
        ("global.anthropic.claude-sonnet-5-v1:0", [2, 10, 0.2, 2.5, 4]),
        ("us.anthropic.claude-sonnet-5", [2.2, 11, 0.22, 2.75, 4.4]),
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", [1.1, 5.5, 0.11, 1.375, 2.2]),
        (
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-5",
            [2.2, 11, 0.22, 2.75, 4.4],
        ),
    ],
)
def test_list_prices(model, expected):
    assert per_million(LISTED.rates(model)) == expected


@pytest.mark.parametrize(
    ("model", "plain"),
    [
        ("Claude-Sonnet-5[1M]", "claude-sonnet-5"),
        ("claude-sonnet-4-5-20250929[1m]", "claude-sonnet-4-5"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4-0"),
        ("claude-opus-5-5@20260901", "claude-opus-5-5"),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("publishers/anthropic/models/claude-fable-5@default", "claude-fable-5"),
        ("anthropic/claude-haiku-4.5", "claude-haiku-4-5"),
        ("global.anthropic.claude-mythos-5-1-v1:0", "claude-fable-5-1"),
        ("openai/gpt-5.2-20251211", "gpt-5.2"),
        ("gpt-4.1-2025-04-14", "gpt-4.1"),
        ("codex-mini-latest", "codex-mini"),
    ],
)
def test_other_spellings_of_a_model(model, plain):
    assert LISTED.rates(model) == LISTED.rates(plain) is not None


@pytest.mark.parametrize(
    "model",
    [
        "my-model",
        "claude-opus-4-10",
        "claude-sonnet-4-55",
        "claude-sonnet-5-9",
        "claude-2000",
        "claude-haiku-4-5-distilled",
        "claude-sonnet-5-v2-tuned",
        "us.anthropic.claude-opus-4-60-v1:0",
        "gpt-5-nano-pro",
        "gpt-4o-next",
        "ft:gpt-4o-mini:acme",
        "gemini-2.5-pro-max",
        "acme/claude-sonnet-5",
        "claude-sonnet-5" + "0" * 1000,
    ],
)
def test_an_unknown_model_is_not_taken_for_one_that_it_resembles(model):
    assert (LISTED.rates(model), LISTED.window(model), LISTED.tier_starts(model)) == (None, None, ())


def test_a_tier_starts_just_above_its_size():
    assert LISTED.tier_starts("claude-haiku-5-5") == (100_000,)
    assert LISTED.tier_starts("claude-sonnet-5") == ()
    assert per_million(LISTED.rates("claude-haiku-5-5", 100_000)) == [0.1, 0.5, 0.01, 0.125, 0.2]
    assert per_million(LISTED.rates("claude-haiku-5-5", 100_001)) == [0.5, 2.5, 0.05, 0.625, 1]


def test_a_running_process_sees_a_dated_price_change(monkeypatch):
    for day, price in ((9, 10e-6), (10, 2e-6)):
        monkeypatch.setattr(time, "time", datetime(2025, 6, day, 12, tzinfo=UTC).timestamp)
        assert LISTED.rates("o3").input == pytest.approx(price)


@pytest.mark.parametrize(
    ("model", "window", "seconds"),
    [
        ("claude-sonnet-5", 1_000_000, 300),
        ("claude-sonnet-4-5", 200_000, 300),
        ("claude-sonnet-4-5[1m]", 1_000_000, 300),
        ("claude-mythos-preview", 1_000_000, 300),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000, 300),
        ("gpt-6-luna", 922_000, 1800),
        ("gpt-5.6-sol", 922_000, 1800),
        ("gpt-5.4-mini", 272_000, 600),
        ("gpt-5-2025-08-07", 272_000, 600),
        ("gpt-4o", 128_000, 600),
        ("my-model", None, 600),
    ],
)
def test_input_limit_and_cache_lifetime(model, window, seconds):
    assert (LISTED.window(model), LISTED.cache_seconds(model)) == (window, seconds)


def test_own_prices_fill_in_the_cache_prices():
    catalog = Catalog({"Mine": Price(4, 8), "local": Price(0, 0), "flat": Price(4, 8, 0, 4, 5)})
    assert per_million(catalog.rates("Mine")) == [4, 8, 0.4, 5, 8]
    assert per_million(catalog.rates("local")) == [0, 0, 0, 0, 0]
    assert per_million(catalog.rates("flat")) == [4, 8, 0, 4, 5]
    assert LISTED.rates("Mine") is None


def test_own_prices_replace_the_tiers_and_keep_the_window():
    catalog, dated = Catalog({"claude-haiku-5-5": Price(1, 2)}), "claude-haiku-5-5-20261001"
    assert catalog.rates(dated, 500_000).input == 1e-6
    assert (catalog.tier_starts(dated), catalog.window(dated)) == ((), 1_000_000)


def test_a_window_alone_leaves_prices_as_they_were():
    catalog = Catalog({"claude-haiku-5-5": Price(window=64_000), "mine": Price(window=8_000)})
    assert catalog.window("claude-haiku-5-5") == 64_000
    assert catalog.rates("claude-haiku-5-5", 200_000) == LISTED.rates("claude-haiku-5-5", 200_000)
    assert (catalog.window("mine"), catalog.rates("mine")) == (8_000, None)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"input": 1},
        {"cache_read": 1, "window": 5},
        {"input": -1, "output": 1},
        {"input": "1", "output": 1},
        {"input": True, "output": 1},
        {"input": 1, "output": float("nan")},
        {"input": 1, "output": 1, "cache_write": float("inf")},
        {"window": 0},
        {"window": 1.5},
    ],
)
def test_a_bad_price_is_refused(fields):
    with pytest.raises(InvalidInput, match="Price"):
        Price(**fields)


@pytest.mark.parametrize("prices", [[], Price(1, 2), {"m": {"input": 1}}, {1: Price(1, 2)}])
def test_bad_prices_are_refused(prices):
    with pytest.raises(InvalidInput, match="map model ids"):
        Catalog(prices)


def test_the_table_is_not_loaded_at_import():
    check = "import sys, refold.billing.cost; assert 'genai_prices' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
