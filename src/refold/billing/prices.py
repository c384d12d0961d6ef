"""What a model charges and how much it can read: the user's figures first, then genai-prices' table."""

import math
import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from refold.billing.listings import (
    MILLION_WINDOW_SUFFIX,
    find_listing,
    first_listed,
    price_changes,
    spellings,
)
from refold.billing.usage import Tokens
from refold.errors import InvalidInput

_MILLION = 1_000_000

# Cache prices as multiples of the input price, where none is given.
_READ_RATIO = 0.1
_WRITE_RATIO = 1.25
_LONG_WRITE_RATIO = 2.0

# On a regional endpoint: from Claude 4.5, Gemini 3 and GPT-5.4 on.
_REGIONAL_RATIO = 1.1
_DEARER_IN_A_REGION = re.compile(r"claude-[a-z]+-(?:4-[5-9]|[5-9])|gemini-[3-9]")

# Published prices for this model disagree, so only its window is given.
_UNLISTED_WINDOWS = {"claude-mythos-preview": _MILLION}

# From GPT-5 on, the listed window includes room that only output can use.
_GPT_OUTPUT_ROOM = 128_000
_GPT_VERSION = re.compile(r"gpt-(\d)(?:[.-](\d\d?))?(?!\d)")

_SMALLEST_CACHED = (
    (r"claude-(?:haiku-4|opus-4-[56])", 4_096),
    (r"claude-opus-4-7", 2_048),
    (r"claude-(?!sonnet-5$)[a-z]+-[5-9]", 512),
)

# Listed prices change on a date or, off-peak, on the half hour.
PERIOD_SECONDS = 1800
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


class Rates(msgspec.Struct, frozen=True, cache_hash=True):
    """Dollars per token, and per search and for other media where that is known."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_long: float
    web_search: float | None = None
    file_search: float | None = None
    media: tuple[float | None, ...] = ()  # in the order of `Media`; empty if all costs what text does

    def of(self, tokens: Tokens) -> float:
        return (
            tokens.input * self.input
            + tokens.cache_read * self.cache_read
            + tokens.cache_write * self.cache_write
            + tokens.cache_write_long * self.cache_write_long
            + tokens.output * self.output
        )


class Terms(msgspec.Struct, frozen=True):
    """All that is known of a model. `rates` has one entry more than `tier_starts`, or none if unknown."""

    rates: tuple[Rates, ...] = ()
    tier_starts: tuple[int, ...] = ()
    window: int | None = None

    def rates_for(self, prompt_tokens: int) -> Rates | None:
        return self.rates[bisect_left(self.tier_starts, prompt_tokens)] if self.rates else None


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
        self,
        model: str,
        prompt_tokens: int = 0,
        *,
        speed: str | None = None,
        service_tier: str | None = None,
        at: float | None = None,
    ) -> Rates | None:
        """The rates for a prompt of this size, at a time or now. A tier's apply to every token of a call."""
        return self.terms(model, speed, service_tier, at).rates_for(prompt_tokens)

    def billed_as(self, asked: str, answered: object) -> str:
        """The name to price a call by. A deployment can be called anything, even after another model."""
        if not isinstance(answered, str) or answered == asked or not self.terms(answered).rates:
            return asked
        if not self.terms(asked).rates:
            return answered
        # The request's spelling can also say where the model ran, as Bedrock's does.
        return asked if self._own(asked) or spellings(asked)[-1] == spellings(answered)[-1] else answered

    def window(self, model: str) -> int | None:
        """The largest prompt that the model accepts."""
        return self.terms(model).window

    def tier_starts(self, model: str) -> tuple[int, ...]:
        """Ascending prompt sizes. A prompt larger than one of them pays higher rates."""
        return self.terms(model).tier_starts

    def cache_seconds(self, model: str) -> float:
        """How long an unused cache entry lasts when the request asks for no particular lifetime."""
        return _cache_seconds(model[:_LONGEST_ID])

    def smallest_cached(self, model: str) -> int:
        """The shortest prefix that the provider caches, in tokens."""
        return _smallest_cached(model[:_LONGEST_ID])

    def terms(
        self,
        model: str,
        speed: str | None = None,
        service_tier: str | None = None,
        at: float | None = None,
        regional: bool = False,
    ) -> Terms:
        if len(model) > _LONGEST_ID:
            return Terms()
        at, changes = time.time() if at is None else at, price_changes(model)
        since = (
            at // PERIOD_SECONDS * PERIOD_SECONDS
            if changes is None
            else changes[bisect_right(changes, at, 1) - 1]
        )
        return _terms(model, self._own(model) if self._prices else None, speed, service_tier, since, regional)

    def _own(self, model: str) -> Price | None:
        return next(filter(None, map(self._prices.get, spellings(model))), None)


@lru_cache(maxsize=1024)
def _terms(
    model: str, own: Price | None, speed: str | None, service_tier: str | None, since: float, regional: bool
) -> Terms:
    listed = _listed_terms(model, speed, service_tier, datetime.fromtimestamp(since, UTC))
    if regional and _has_regional_premium(model):
        listed = msgspec.structs.replace(listed, rates=tuple(map(_with_premium, listed.rates)))
    if own is None:
        return listed
    window = own.window or listed.window
    if own.input is None or own.output is None:
        return Terms(listed.rates, listed.tier_starts, window)
    read = own.input * _READ_RATIO if own.cache_read is None else own.cache_read
    write = own.input * _WRITE_RATIO if own.cache_write is None else own.cache_write
    long = max(write, own.input * _LONG_WRITE_RATIO) if own.cache_write_long is None else own.cache_write_long
    searches = (listed.rates[0].web_search, listed.rates[0].file_search) if listed.rates else (None, None)
    rates = Rates(
        own.input / _MILLION,
        own.output / _MILLION,
        read / _MILLION,
        write / _MILLION,
        long / _MILLION,
        *searches,
    )
    return Terms((rates,), (), window)


def _has_regional_premium(model: str) -> bool:
    """A Bedrock id names its region, and is listed with the premium."""
    name = spellings(model)[-1].replace(".", "-")
    is_new = _gpt_version(model) >= (5, 4) or _DEARER_IN_A_REGION.match(name)
    return bool(is_new) and "anthropic.claude" not in model.lower()


def _with_premium(rates: Rates) -> Rates:
    """On tokens, not on searches."""
    per_token = {name: getattr(rates, name) * _REGIONAL_RATIO for name in Tokens.__struct_fields__}
    media = tuple(rate and rate * _REGIONAL_RATIO for rate in rates.media)
    return msgspec.structs.replace(rates, **per_token, media=media)


def _listed_terms(model: str, speed: str | None, service_tier: str | None, when: datetime) -> Terms:
    listing = find_listing(model)
    window = listing.context_window if listing else _UNLISTED_WINDOWS.get(spellings(model)[-1])
    if model.lower().endswith(MILLION_WINDOW_SUFFIX):
        window = max(window or 0, _MILLION)
    if window and window > 2 * _GPT_OUTPUT_ROOM and _gpt_version(model) >= (5, 0):
        window -= _GPT_OUTPUT_ROOM
    if listing is None:
        return Terms(window=window)

    # The table files Anthropic's "batch" service tier under another name.
    context = {"speed": speed, "processing" if service_tier == "batch" else "service_tier": service_tier}
    asked = {name: value for name, value in context.items() if value}
    prices = vars(listing.get_prices(max(when, first_listed(listing, asked)), asked))
    if prices.get("input_mtok") is None or prices.get("output_mtok") is None:
        return Terms(window=window)
    starts = sorted({tier.start for price in prices.values() for tier in getattr(price, "tiers", ())})
    rates = tuple(_listed_rates(model, prices, size) for size in (0, *(start + 1 for start in starts)))
    return Terms(rates, tuple(starts), window)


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
    # Any model reads images at its price for text, unless it has another. Only Gemini also hears at that.
    media = (
        each("input_audio_mtok", fresh if "gemini" in model.lower() else 0.0),
        each("output_audio_mtok"),
        each("input_image_mtok", fresh),
        each("output_image_mtok"),
    )
    return Rates(
        input=fresh,
        output=each("output_mtok"),
        cache_read=each("cache_read_mtok", fresh),
        cache_write=write,
        cache_write_long=each("cache_write_1h_mtok", long),
        web_search=each("web_searches_kcount", per=1000) or None,
        file_search=each("storage_searches_kcount", per=1000) or None,
        media=tuple(rate or None for rate in media),
    )


@lru_cache(maxsize=1024)
def _cache_seconds(model: str) -> float:
    if "claude" in model.lower():
        return 300.0
    # Other caches promise no lifetime. Guessing long is the safe side: a live cache is not taken for dead.
    version = _gpt_version(model)
    return 86_400.0 if version == (5, 5) else 1800.0 if version >= (5, 6) else 600.0


@lru_cache(maxsize=1024)
def _smallest_cached(model: str) -> int:
    name = spellings(model)[-1].replace(".", "-")
    return next((size for pattern, size in _SMALLEST_CACHED if re.match(pattern, name)), 1_024)


def _gpt_version(model: str) -> tuple[int, int]:
    found = _GPT_VERSION.match(spellings(model)[-1])
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
