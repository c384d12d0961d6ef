"""What a reply cost: each of its passes, at the rates of the model that ran it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap

import msgspec
from msgspec.structs import astuple

from refold.billing.prices import Catalog, Price, Rates
from refold.billing.usage import UNPRICED_TOOL, Pass, Tokens, passes
from refold.errors import InvalidInput
from refold.wire.charges import NO_CHARGES, Charges

_LIST_PRICES = Catalog()
# Far below the price of one token, and enough to make 0.451 come out as 0.451.
_DECIMALS = 12
_LAST_MOMENT = 1e11


class PricedPass(Pass, frozen=True):
    dollars: float | None = None


class Cost(msgspec.Struct, frozen=True):
    """The bill for one reply, in dollars. An amount that needs an unknown price is None, never 0."""

    passes: tuple[PricedPass, ...]

    @property
    def total(self) -> float | None:
        return _sum_dollars(self.passes)

    @property
    def compaction(self) -> float | None:
        """The part of the total that the provider's own compaction cost."""
        compactions = [each for each in self.passes if each.kind == "compaction"]
        return _sum_dollars(compactions) if compactions or self.total is not None else None

    @property
    def tokens(self) -> Tokens:
        return sum((each.tokens for each in self.passes), Tokens())

    def __str__(self) -> str:
        if len(self.passes) == 1:
            return _describe(self.passes[0])
        lines = [f"{_money(self.total)} for {len(self.passes)} passes ({_counts(self.tokens)})"]
        return "\n".join(lines + [f"  {each.kind}: {_describe(each)}" for each in self.passes])


def cost(
    usage: object, model: str, prices: Mapping[str, Price] | Catalog | None = None, *, at: float | None = None
) -> Cost:
    """Price a reply's `usage`, a dict or an SDK object from Anthropic or OpenAI, hidden passes included.

    `prices` adds models or replaces list prices. `at` is when the call was made, in seconds since the epoch.
    Raises `InvalidInput` if an argument cannot be used.
    """
    if at is not None and not (isinstance(at, int | float) and 0 <= at < _LAST_MOMENT):
        raise InvalidInput(f"at is a time in seconds since the epoch, not {at!r}")
    if prices is None:
        prices = _LIST_PRICES
    catalog = prices if isinstance(prices, Catalog) else Catalog(prices)
    return cost_with(NO_CHARGES, usage, model, catalog, at)


def cost_with(charges: Charges, usage: object, model: str, catalog: Catalog, at: float | None) -> Cost:
    """For a caller who has the whole reply."""
    found = passes(usage, model, charges)
    priced = [(*astuple(each), _dollars(each, catalog, at)) for each in found]
    return Cost(tuple(starmap(PricedPass, priced)))


def _dollars(billed: Pass, catalog: Catalog, at: float | None) -> float | None:
    if billed.is_free:
        return 0.0
    terms = catalog.terms(billed.model, billed.speed, billed.service_tier, at, billed.regional)
    rates = terms.rates_for(billed.tokens.prompt)
    # A sum that reaches a dearer tier does not say which of its prompts did.
    if rates is None or billed.kind == UNPRICED_TOOL or (billed.is_sum and rates != terms.rates[0]):
        return None
    dollars = rates.of(billed.tokens)
    if billed.web_searches or billed.file_searches or billed.media:
        for count, rate in _surcharges(billed, rates):
            if count and rate is None:
                return None
            dollars += count * (rate or 0.0)
    return round(dollars, _DECIMALS)


def _surcharges(billed: Pass, rates: Rates) -> Iterator[tuple[int, float | None]]:
    """Counts, each with what it costs on top of the price of text."""
    yield billed.web_searches, rates.web_search
    yield billed.file_searches, rates.file_search
    if billed.media and rates.media:
        is_cached = billed.tokens.cache_read > 0  # and no usage says how much of that was text
        sides = [(rates.input, is_cached), (rates.output, False)] * 2
        for count, rate, (text, is_mixed) in zip(astuple(billed.media), rates.media, sides, strict=True):
            yield count, None if rate is None or (is_mixed and rate != text) else rate - text


def _sum_dollars(priced: Iterable[PricedPass]) -> float | None:
    total = 0.0
    for each in priced:
        if each.dollars is None:
            return None
        total += each.dollars
    return round(total, _DECIMALS)


def _describe(priced: PricedPass) -> str:
    searches = {0: "", 1: ", 1 web search"}.get(priced.web_searches, f", {priced.web_searches} web searches")
    return f"{_money(priced.dollars)} on {priced.model} ({_counts(priced.tokens)}{searches})"


def _counts(tokens: Tokens) -> str:
    cached = (
        (tokens.cache_read, "cache read"),
        (tokens.cache_write, "cache write"),
        (tokens.cache_write_long, "long cache write"),
    )
    parts = [f"{count:,} {label}" for count, label in cached if count]
    return ", ".join([f"{tokens.input:,} in", *parts, f"{tokens.output:,} out"])


def _money(dollars: float | None) -> str:
    if dollars is None:
        return "price unknown"
    # A small amount gets more places, so that it does not read as free.
    whole, _, fraction = f"{dollars:,.{4 if dollars >= 0.01 else 9}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"
