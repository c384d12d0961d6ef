"""The price of recorded passes, by kind of token."""

from bisect import bisect_left

import msgspec

from refold.billing.listings import spellings
from refold.billing.prices import Catalog, Rates
from refold.hosts.logs.usage import RecordedUsage
from refold.reports.audit.results import UNKNOWN_MODEL, ByKind, Charge, Part

_Tariff = tuple[tuple[int, ...], list[Rates | None]]


class Prices:
    """A catalog that answers in the time that a few hundred thousand passes allow."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._tariffs: dict[tuple[str | None, str | None, str | None], _Tariff] = {}

    def rates(self, usage: RecordedUsage, prompt: int) -> Rates | None:
        key = (usage.model, usage.speed, usage.service_tier)
        starts, tiers = self._tariffs.get(key) or self._tariffs.setdefault(key, self._tariff(*key))
        rates = tiers[bisect_left(starts, prompt)]
        return rates if usage.dollars is None else _scaled(rates, usage, usage.dollars)

    def _tariff(self, model: str | None, speed: str | None, service_tier: str | None) -> _Tariff:
        if not model:
            return (), [None]
        starts = self.catalog.tier_starts(model)
        sizes = (0, *(start + 1 for start in starts))
        return starts, [
            self.catalog.rates(model, size, speed=speed, service_tier=service_tier) for size in sizes
        ]


class TokenSums:
    """Adds up tokens that share their rates, and prices them once."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str | None, Part, Rates | None], list[int]] = {}

    def add(self, usage: RecordedUsage, part: Part, rates: Rates | None, calls: int = 1) -> None:
        sums = self._sums.get((usage.model, part, rates))
        if sums is None:
            sums = self._sums[usage.model, part, rates] = [0] * 7
        sums[0] += calls
        sums[1] += usage.input
        sums[2] += usage.cache_read
        sums[3] += usage.cache_write
        sums[4] += usage.output
        sums[5] += usage.cache_write_long
        sums[6] += usage.web_searches

    def empty_into(self, charges: dict[tuple[str, Part], Charge]) -> None:
        for (model, part, rates), (calls, fresh, read, written, output, long, searches) in self._sums.items():
            usage = RecordedUsage(
                None, model, None, fresh, read, written, output, long, web_searches=searches
            )
            charge = Charge(calls, ByKind(fresh, read, written, output))
            if rates is None:
                charge.unpriced_tokens = charge.usage.total
            else:
                charge.dollars_by_kind, charge.dollars = _by_kind(usage, rates), dollars_of(usage, rates)
            key = (spellings(model)[-1] if model else UNKNOWN_MODEL, part)
            charges[key] = charges[key] + charge if key in charges else charge
        self._sums.clear()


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
