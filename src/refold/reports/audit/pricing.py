"""The price of recorded passes, by kind of token."""

from datetime import date
from functools import lru_cache

import msgspec

from refold.billing.listings import spellings
from refold.billing.prices import PERIOD_SECONDS, Catalog, Rates, Terms
from refold.hosts.logs.usage import RecordedUsage
from refold.reports.audit.results import UNKNOWN_MODEL, ByKind, Charge, ChargeKey, Part

_QUARTER_HOUR = 900  # every time zone's day begins on one


class Prices:
    """A catalog that answers in the time that a few hundred thousand passes allow."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._terms: dict[tuple[object, ...], Terms] = {}

    def rates(self, usage: RecordedUsage, prompt: int) -> Rates | None:
        """Those in force when the pass was made."""
        key = (
            usage.model,
            usage.speed,
            usage.service_tier,
            usage.regional,
            usage.time and usage.time // PERIOD_SECONDS,
        )
        if (terms := self._terms.get(key)) is None:
            terms = self.catalog.terms(
                usage.model or "", usage.speed, usage.service_tier, usage.time, usage.regional
            )
            self._terms[key] = terms
        rates = None if usage.has_media else terms.rates_for(prompt)
        return rates if usage.dollars is None else _scaled(rates, usage, usage.dollars)


class TokenSums:
    """Adds up tokens that share their rates, and prices them once."""

    def __init__(self, *, by_day: bool) -> None:
        self._by_day = by_day
        self._sums: dict[tuple[str | None, Part, str, Rates | None], list[int]] = {}

    def add(self, usage: RecordedUsage, part: Part, rates: Rates | None, calls: int = 1) -> None:
        day = _day(usage.time // _QUARTER_HOUR) if self._by_day and usage.time is not None else ""
        sums = self._sums.get((usage.model, part, day, rates))
        if sums is None:
            sums = self._sums[usage.model, part, day, rates] = [0] * 7
        sums[0] += calls
        sums[1] += usage.input
        sums[2] += usage.cache_read
        sums[3] += usage.cache_write
        sums[4] += usage.output
        sums[5] += usage.cache_write_long
        sums[6] += usage.web_searches

    def empty_into(self, charges: dict[ChargeKey, Charge]) -> None:
        for (model, part, day, rates), sums in self._sums.items():
            calls, fresh, read, written, output, long, searches = sums
            usage = RecordedUsage(
                None, model, None, fresh, read, written, output, long, web_searches=searches
            )
            charge = Charge(calls, ByKind(fresh, read, written, output))
            if rates is None:
                charge.unpriced_tokens = charge.usage.total
            else:
                charge.dollars_by_kind, charge.dollars = _by_kind(usage, rates), dollars_of(usage, rates)
            key = (spellings(model)[-1] if model else UNKNOWN_MODEL, part, day)
            charges[key] = charges[key] + charge if key in charges else charge
        self._sums.clear()


@lru_cache(maxsize=4096)
def _day(quarter_hour: float) -> str:
    return date.fromtimestamp(quarter_hour * _QUARTER_HOUR).isoformat()


def dollars_of(usage: RecordedUsage, rates: Rates) -> float:
    return _by_kind(usage, rates).total + usage.web_searches * (rates.web_search or 0.0)


def premium(usage: RecordedUsage, rates: Rates) -> float:
    """How much more than a cache read this pass paid for each token that was not one."""
    priced, uncached = _by_kind(usage, rates), usage.input + usage.cache_write
    return max((priced.input + priced.cache_write) / uncached - rates.cache_read, 0.0) if uncached else 0.0


def _by_kind(usage: RecordedUsage, rates: Rates) -> ByKind[float]:
    long = usage.cache_write_long
    return ByKind(
        usage.input * rates.input,
        usage.cache_read * rates.cache_read,
        (usage.cache_write - long) * rates.cache_write + long * rates.cache_write_long,
        usage.output * rates.output,
    )


def _scaled(rates: Rates | None, usage: RecordedUsage, recorded: float) -> Rates | None:
    """The ledger's amount stands, whatever prices it was made with. The rates only split it by kind."""
    from refold.window.policy import TYPICAL_RATES

    rates = rates or TYPICAL_RATES
    listed = dollars_of(usage, rates)
    if not listed or abs(listed - recorded) < 1e-9:
        return rates
    return Rates(*(rate * recorded / listed for rate in msgspec.structs.astuple(rates)[:5]))
