"""What a reply cost: each of its passes, at the rates of the model that ran it."""

from collections.abc import Iterable, Mapping

import msgspec

from refold.billing.prices import Catalog, Price
from refold.billing.usage import Pass, Tokens, passes
from refold.errors import InvalidInput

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
    return Cost(tuple([_priced(each, catalog, at) for each in passes(usage, model)]))


def _priced(billed: Pass, catalog: Catalog, at: float | None) -> PricedPass:
    return PricedPass(
        billed.kind,
        billed.model,
        billed.tokens,
        billed.web_searches,
        billed.speed,
        billed.service_tier,
        _dollars(billed, catalog, at),
    )


def _dollars(billed: Pass, catalog: Catalog, at: float | None) -> float | None:
    rates = catalog.terms(billed.model, billed.speed, billed.service_tier, at).rates_for(billed.tokens.prompt)
    if rates is None or (billed.web_searches and rates.web_search is None):
        return None
    return round(rates.of(billed.tokens) + billed.web_searches * (rates.web_search or 0.0), _DECIMALS)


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
