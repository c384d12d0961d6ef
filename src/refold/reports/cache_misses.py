"""Why each cache miss of a session happened, and what it cost."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec

from refold.billing.prices import Catalog
from refold.figures import duration
from refold.reports.audit.ledger import recorded_usage
from refold.reports.audit.pricing import Prices, premium
from refold.reports.session_reports import CallSummary, prompt_passes
from refold.store import sessions as stored
from refold.store.database import Database
from refold.store.log import CallRow
from refold.window.view import View

_HOUR = 3_600


class ExplainedMiss(NamedTuple):
    cause: str
    tokens: int  # that had been sent before, and were not read from the cache
    dollars: float | None  # above what reading them from the cache would have cost


def explained(database: Database, session: str, calls: Sequence[CallSummary]) -> dict[int, ExplainedMiss]:
    """By the number of the call. `calls` are all of the session's."""
    if not any(call.cache_missed for call in calls):
        return {}
    with database.read() as connection:
        rows = {row.id: row for row in stored.calls_of(connection, session)}
    billed = [(call, passes) for call in calls if (passes := prompt_passes(call.passes)) and call.id in rows]
    ever_cached = any(
        row.cache_read or row.cache_write or row.cache_write_long for _, own in billed for row in own
    )
    prices, found, long_lived = Prices(Catalog()), {}, False
    for (before, earlier), (call, passes) in pairwise(billed):
        if earlier[-1].cache_write or earlier[-1].cache_write_long:
            long_lived = bool(earlier[-1].cache_write_long)
        if call.cache_missed:
            usage = recorded_usage(passes[0])
            tokens = min(before.size, usage.prompt) - usage.cache_read
            rates = None if usage.dollars is None else prices.rates(usage, usage.prompt)
            lifetime = _HOUR if long_lived else prices.catalog.cache_seconds(before.model)
            found[call.number] = ExplainedMiss(
                _cause(rows[before.id], rows[call.id], lifetime)
                if ever_cached
                else "nothing in this session was cached, so the client may not be asking for it",
                tokens,
                tokens * premium(usage, rates) if rates else None,
            )
    return found


def _cause(before: CallRow, call: CallRow, lifetime: float) -> str:
    pause = call.at - before.at
    if call.model != before.model:
        return f"the model changed from {before.model}, and each model has its own cache"
    earlier = msgspec.json.decode(before.view, type=View)
    if pause > (lifetime := max(lifetime, earlier.meter.retention)):
        return f"the cache expired in a pause of {duration(pause)}; it lasts {duration(lifetime)}"
    if call.preamble != before.preamble:
        return "the system prompt or the tools changed"
    if call.length <= before.length or msgspec.json.decode(call.view, type=View).trimmed != earlier.trimmed:
        return "the client went back, or shortened its history"
    return "the provider dropped its cache early, or something early in the request changed"
