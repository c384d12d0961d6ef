"""What a model charges and how much it can read: the user's figures first, then genai-prices' table."""

import math
import re
import time
from bisect import bisect_left
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from refold.billing.listings import MILLION_WINDOW_SUFFIX, find_listing, spellings
from refold.errors import InvalidInput

_MILLION = 1_000_000

# Cache prices as multiples of the input price, where none is given.
_READ_RATIO = 0.1
_WRITE_RATIO = 1.25
_LONG_WRITE_RATIO = 2.0

# Published prices for this model disagree, so only its window is given.
_UNLISTED_WINDOWS = {"claude-mythos-preview": _MILLION}

# From GPT-5 on, the listed window includes room that only output can use.
_GPT_OUTPUT_ROOM = 128_000
_GPT_VERSION = re.compile(r"gpt-(\d)(?:[.-](\d\d?))?(?!\d)")

# Listed prices change on a date or, off-peak, on the half hour. A memo lasts no longer than that.
_PERIOD_SECONDS = 1800
# Ids arrive in requests. Longer ones name no model, and must not fill the memos.
_LONGEST_ID = 512


class Price(msgspec.Struct, frozen=True):
    """A model's prices in dollars per million tokens, and its input limit in tokens.

    Give `input` and `output`, or `window`, or all three. Cache prices that are left out are 0.1 (read),
    1.25 (write) and 2 (long-lived write) times `input`.
    """

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_long: float | None = None
    window: int | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        if not given:
            raise InvalidInput("a Price needs input and output prices, or a window")
        window = given.pop("window", None)
        if window is not None and (type(window) is not int or window <= 0):
            raise InvalidInput(f"a Price's window must be a whole number of tokens above 0, not {window!r}")
        for name, value in given.items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise InvalidInput(
                    f"a Price's {name} must be dollars per million tokens, zero or more, not {value!r}"
                )
        if given and (self.input is None or self.output is None):
            raise InvalidInput("a Price that sets any price needs both input and output")


class Rates(msgspec.Struct, frozen=True):
    """Dollars per token, and per search where that is known."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_long: float
    web_search: float | None = None


class _Terms(msgspec.Struct, frozen=True):
    """All that is known of a model. `rates` has one entry more than `tier_starts`, or none if unknown."""

    rates: tuple[Rates, ...] = ()
    tier_starts: tuple[int, ...] = ()
    window: int | None = None


class Catalog:
    """Prices, input limits and cache lifetimes by model id. What is not known is None, never a guess."""

    def __init__(self, prices: Mapping[str, Price] | None = None) -> None:
        if prices is None:
            prices = {}
        if not isinstance(prices, Mapping):
            raise InvalidInput(f"prices must map model ids to Price objects, not be {type(prices).__name__}")
        for model, price in prices.items():
            if not isinstance(model, str) or not isinstance(price, Price):
                raise InvalidInput(f"prices must map model ids to Price objects, not {model!r} to {price!r}")
        self._prices = {model.lower(): price for model, price in prices.items()}

    def rates(
        self, model: str, prompt_tokens: int = 0, *, speed: str | None = None, service_tier: str | None = None
    ) -> Rates | None:
        """The rates for a prompt of this size. A tier's rates apply to every token of the call."""
        terms = self._terms(model, speed, service_tier)
        return terms.rates[bisect_left(terms.tier_starts, prompt_tokens)] if terms.rates else None

    def window(self, model: str) -> int | None:
        """The largest prompt that the model accepts."""
        return self._terms(model).window

    def tier_starts(self, model: str) -> tuple[int, ...]:
        """Ascending prompt sizes. A prompt larger than one of them pays higher rates."""
        return self._terms(model).tier_starts

    def cache_seconds(self, model: str) -> float:
        """How long an unused cache entry lasts when the request asks for no particular lifetime."""
        return _cache_seconds(model[:_LONGEST_ID])

    def _terms(self, model: str, speed: str | None = None, service_tier: str | None = None) -> _Terms:
        if len(model) > _LONGEST_ID:
            return _Terms()
        own = None
        if self._prices:
            for name in spellings(model):
                if own := self._prices.get(name):
                    break
        return _terms(model, own, speed, service_tier, time.time() // _PERIOD_SECONDS)


@lru_cache(maxsize=1024)
def _terms(
    model: str, own: Price | None, speed: str | None, service_tier: str | None, period: float
) -> _Terms:
    listed = _listed_terms(model, speed, service_tier, datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC))
    if own is None:
        return listed
    window = own.window or listed.window
    if own.input is None or own.output is None:
        return _Terms(listed.rates, listed.tier_starts, window)
    read = own.input * _READ_RATIO if own.cache_read is None else own.cache_read
    write = own.input * _WRITE_RATIO if own.cache_write is None else own.cache_write
    long = max(write, own.input * _LONG_WRITE_RATIO) if own.cache_write_long is None else own.cache_write_long
    web_search = listed.rates[0].web_search if listed.rates else None
    rates = Rates(
        own.input / _MILLION,
        own.output / _MILLION,
        read / _MILLION,
        write / _MILLION,
        long / _MILLION,
        web_search,
    )
    return _Terms((rates,), (), window)


def _listed_terms(model: str, speed: str | None, service_tier: str | None, when: datetime) -> _Terms:
    listing = find_listing(model)
    window = listing.context_window if listing else _UNLISTED_WINDOWS.get(spellings(model)[-1])
    if model.lower().endswith(MILLION_WINDOW_SUFFIX):
        window = max(window or 0, _MILLION)
    if window and window > 2 * _GPT_OUTPUT_ROOM and _gpt_version(model) >= (5, 0):
        window -= _GPT_OUTPUT_ROOM
    if listing is None:
        return _Terms(window=window)

    # The table files Anthropic's "batch" service tier under another name.
    context = {"speed": speed, "processing" if service_tier == "batch" else "service_tier": service_tier}
    prices = vars(listing.get_prices(when, {name: value for name, value in context.items() if value}))
    if prices.get("input_mtok") is None or prices.get("output_mtok") is None:
        return _Terms(window=window)
    starts = sorted({tier.start for price in prices.values() for tier in getattr(price, "tiers", ())})
    rates = tuple(_listed_rates(model, prices, size) for size in (0, *(start + 1 for start in starts)))
    return _Terms(rates, tuple(starts), window)


def _listed_rates(model: str, prices: Mapping[str, Any], prompt_tokens: int) -> Rates:
    def each(name: str, otherwise: float = 0.0, per: int = _MILLION) -> float:
        price = prices.get(name)
        if price is None:
            return otherwise
        reached = [tier.price for tier in getattr(price, "tiers", ()) if prompt_tokens > tier.start]
        return float((reached[-1] if reached else getattr(price, "base", price)) / per)

    fresh = each("input_mtok")
    write = long = each("cache_write_mtok", fresh)
    # The table has no price for OpenAI's 12-hour writes, and lacks the 1-hour price for some Claude listings.
    if write > fresh and _gpt_version(model) >= (5, 6):
        long = 2 * write
    elif write > fresh and "claude" in model.lower():
        long = _LONG_WRITE_RATIO * fresh
    return Rates(
        input=fresh,
        output=each("output_mtok"),
        cache_read=each("cache_read_mtok", fresh),
        cache_write=write,
        cache_write_long=each("cache_write_1h_mtok", long),
        web_search=each("web_searches_kcount", per=1000) or None,
    )


@lru_cache(maxsize=1024)
def _cache_seconds(model: str) -> float:
    if "claude" in model.lower():
        return 300.0
    # Other caches promise no lifetime. Guessing long is the safe side: a live cache is not taken for dead.
    return 1800.0 if _gpt_version(model) >= (5, 6) else 600.0


def _gpt_version(model: str) -> tuple[int, int]:
    found = _GPT_VERSION.match(spellings(model)[-1])
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
