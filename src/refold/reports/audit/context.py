"""One context, call by call: what its cache misses and its compactions cost."""

from refold.billing.cache import is_miss
from refold.billing.counterfactual import SUMMARY_TOKENS
from refold.billing.prices import Rates
from refold.hosts.logs.usage import Boundary, RecordedUsage
from refold.reports.audit.pricing import Prices, TokenSums, dollars_of, premium
from refold.reports.audit.results import CEILING, AuditedSession, Cause, CompactionReport, Miss
from refold.wire.size import BYTES_PER_TOKEN

_HOUR = 3_600.0
_PASS_SECONDS = 120.0  # a compaction is logged when it ends, which is up to this long after it began
_LEAST_TRIMMED = 2_000  # tokens


class Context:
    """Follows a conversation or one subagent. Passes that another file was billed for only set the scene."""

    def __init__(
        self, session: AuditedSession, prices: Prices, sums: TokenSums, *, side: bool, in_order: bool
    ) -> None:
        self._session, self._prices, self._sums = session, prices, sums
        self._side, self._in_order = side, in_order
        self.calls = 0
        self.last: RecordedUsage | None = None
        self._lifetime = 0.0
        self._uses_cache = False
        self._misses: list[tuple[Miss, float]] = []  # each with the pause before it
        self._boundary: Boundary | None = None  # until the call after it
        self._compaction: CompactionReport | None = None
        self._logged_passes: list[float | None] = []

    def side_pass(self, usage: RecordedUsage, rates: Rates | None) -> None:
        """A pass that wrote the summary of the compaction that follows."""
        self._logged_passes.append(dollars_of(usage, rates) if rates else None)

    def boundary(self, boundary: Boundary, *, is_new: bool) -> None:
        self._close_compaction()
        self._boundary = boundary
        if is_new:
            last = self.last
            self._compaction = CompactionReport(
                id=boundary.id,
                time=boundary.time,
                after_call=self.calls,
                in_subagent=self._side,
                trigger=boundary.trigger,
                tokens_before=boundary.tokens_before or (last.prompt + last.output if last else None),
                estimated=boundary.prompt != "logged",
            )
            self._session.compactions.append(self._compaction)

    def call(self, usage: RecordedUsage, prompt: int, rates: Rates | None, *, is_new: bool) -> None:
        last = self.last
        self.calls += usage.kind != "hidden"
        if usage.cache_read or usage.cache_write:
            self._uses_cache = True
        if self._boundary:
            self._price_compaction(usage, rates)
        elif is_new and last and self._in_order:
            expected = min(last.prompt, prompt)
            if is_miss(usage.cache_read, expected):
                self._miss(last, usage, expected - usage.cache_read, rates)
        if self._compaction:
            self._compaction.calls_after += usage.kind != "hidden"
        if is_new and rates:
            if prompt > CEILING:
                self._session.past_ceiling += (prompt - CEILING) * rates.cache_read
            if usage.cache_write and _sells_an_hour(usage):
                short_lived = usage.cache_write - usage.cache_write_long
                self._session.hour_cache_gain -= short_lived * (rates.cache_write_long - rates.cache_write)
        if usage.cache_write:
            self._lifetime = _HOUR if usage.cache_write_long else 0.0
        self.last = usage

    def finish(self) -> None:
        self._close_compaction()
        for miss, pause in self._misses:
            if not self._uses_cache:
                if miss.cause == "expired" or pause > _HOUR:
                    continue  # no cache would have lasted
                miss.cause = "uncached"
            self._session.misses.append(miss)

    def _miss(self, last: RecordedUsage, usage: RecordedUsage, tokens: int, rates: Rates | None) -> None:
        pause = _pause(last.time, usage.time)
        cause: Cause = "expired" if pause > self._cache_seconds(last) else "broken"
        if last.time is None or usage.time is None:
            cause = "untimed"
        elif cause == "broken" and _was_trimmed(last, usage):
            cause = "trimmed"
        dollars = tokens * premium(usage, rates) if rates else None
        self._misses.append((Miss(self.calls, cause, tokens, dollars, self._side), pause))
        if rates and usage.cache_write and _sells_an_hour(usage) and cause == "expired" and pause <= _HOUR:
            self._session.hour_cache_gain += tokens * (rates.cache_write_long - rates.cache_read)

    def _cache_seconds(self, last: RecordedUsage) -> float:
        return self._lifetime or self._prices.catalog.cache_seconds(last.model or "")

    def _has_expired(self, time: float | None) -> bool:
        last = self.last
        return last is not None and _pause(last.time, time) > self._cache_seconds(last) + _PASS_SECONDS

    def _price_compaction(self, following: RecordedUsage | None, rates: Rates | None) -> None:
        boundary, report, logged = self._boundary, self._compaction, self._logged_passes
        self._boundary, self._logged_passes = None, []
        if boundary is None or report is None:
            return
        if boundary.prompt != "logged":
            report.cost = self._estimate_pass(boundary, report, following)
        elif logged and None not in logged:  # some providers do not tell the pass from the reply
            report.cost = sum(filter(None, logged))
        if following is None or not self._in_order:
            return
        report.tokens_after = following.prompt
        if rates is None or report.cost is None or report.tokens_before is None:
            return
        freed = max(report.tokens_before - following.prompt, 0)
        report.saving_per_call = freed * (rates.cache_read if self._uses_cache else rates.input)
        spared = 0.0
        if self._uses_cache and self._has_expired(following.time):
            spared = freed * premium(following, rates)  # the whole history would have been written again
        elif self._uses_cache:
            report.cost += (following.prompt - following.cache_read) * premium(following, rates)
        if report.saving_per_call:
            report.payback_calls = round(max(report.cost - spared, 0) / report.saving_per_call, 1)

    def _estimate_pass(
        self, boundary: Boundary, report: CompactionReport, following: RecordedUsage | None
    ) -> float | None:
        like, size = self.last or following, report.tokens_before
        if like is None or size is None:
            return None
        read = 0
        if boundary.prompt == "new":  # only the part that is dropped is sent
            size = max(size - following.prompt, 0) if following else size
        elif self._uses_cache and not self._has_expired(boundary.time):
            read = min(like.prompt, size) if self.last else size
        length = boundary.summary_length
        output = length // BYTES_PER_TOKEN if length else SUMMARY_TOKENS
        usage = RecordedUsage(None, like.model, boundary.time or like.time, size - read, read, 0, output)
        usage.speed, usage.service_tier = like.speed, like.service_tier
        rates = self._prices.rates(usage, size)
        self._sums.add(usage, "compaction_passes", rates, calls=0)
        return dollars_of(usage, rates) if rates else None

    def _close_compaction(self) -> None:
        if self._boundary:
            self._price_compaction(None, None)
        report, self._compaction = self._compaction, None
        if report and report.cost is not None and self._in_order:
            report.paid_back = report.payback_calls is not None and report.calls_after >= report.payback_calls


def _was_trimmed(last: RecordedUsage, usage: RecordedUsage) -> bool:
    """A history only grows, unless it is rewound, or cleared or folded on its way to the model."""
    return usage.model == last.model and not last.rewound and usage.prompt < last.prompt - _LEAST_TRIMMED


def _sells_an_hour(usage: RecordedUsage) -> bool:
    return "claude" in (usage.model or "")


def _pause(earlier: float | None, later: float | None) -> float:
    return 0.0 if earlier is None or later is None else later - earlier
