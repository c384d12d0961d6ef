"""A few recommendations, each drawn from a figure of the audit."""

from collections.abc import Iterator

import msgspec

from refold.figures import counted, dollars, tokens
from refold.reports.audit.results import CEILING, Audit, AuditedSession, Bill, CompactionTotals, Waste

SHORT = 100_000  # tokens; a session that stays below this is nowhere near any window
_WORTH_SAYING = 0.03  # of the bill


class Advice(msgspec.Struct):
    headline: str
    reason: str
    dollars: float = 0.0  # what is at stake, where that is money


def advise(audit: Audit, bill: Bill, losses: CompactionTotals) -> list[Advice]:
    """Whether compaction is needed, then what it lost, then the rest by what it costs."""
    hosts = [session for session in audit.sessions if session.format != "refold" and session.saving is None]
    least = _WORTH_SAYING * bill.total.dollars
    costly = [each for each in _about_money(audit, hosts, bill) if each.dollars > least]
    costly.sort(key=lambda each: -each.dollars)
    found = [*_about_need(audit, hosts, losses), *_about_losses(losses), *_about_folds(audit), *costly]
    return found or [Advice("Nothing to change.", "No loss and no avoidable cost stands out.")]


def _about_need(audit: Audit, hosts: list[AuditedSession], losses: CompactionTotals) -> Iterator[Advice]:
    peak = max((session.peak for session in audit.sessions), default=0)
    compactions = [each for session in hosts for each in session.compactions if not each.is_fold]
    if not losses.compactions and peak < SHORT:
        yield Advice("You do not need compaction.", f"No window grew past {tokens(peak)} tokens.")
    elif not losses.compactions and peak <= CEILING:
        yield Advice("You do not need compaction yet.", f"No window grew past {tokens(peak)} tokens.")
    unpaid = [each for each in compactions if each.paid_back is False]
    if unpaid and 2 * len(unpaid) >= len(compactions):
        which = f"{len(unpaid):,} of {counted(len(compactions), 'compaction')}"
        cost = sum(each.cost or 0 for each in unpaid)
        reason = f"{which} never paid back, at a cost of {dollars(cost)}."
        yield Advice("You do not need compaction to save money.", reason, cost)


def _about_losses(losses: CompactionTotals) -> Iterator[Advice]:
    if losses.rules:
        reason = f"Summaries dropped {counted(losses.rules, 'rule')} of yours."
        yield Advice("Put rules in CLAUDE.md or AGENTS.md.", reason)
    if losses.sentences or losses.failures or losses.names:
        yield Advice("Keep the originals.", "`refold import` makes what was dropped searchable.")


def _about_folds(audit: Audit) -> Iterator[Advice]:
    folds = [each for session in audit.sessions for each in session.compactions if each.is_fold]
    unpaid = [each for each in folds if each.paid_back is False and "ceiling" in (each.trigger or "")]
    if 2 * len(unpaid) > len(folds):
        cost = sum(each.cost or 0 for each in unpaid)
        reason = (
            f"It forced {counted(len(unpaid), 'fold')} that never paid back, at a cost of {dollars(cost)}."
        )
        yield Advice("Raise refold's ceiling, if the model has the room.", reason, cost)


def _about_money(audit: Audit, hosts: list[AuditedSession], bill: Bill) -> Iterator[Advice]:
    def costing(headline: str, what: str, amount: float) -> Advice:
        return Advice(headline, f"{what} {dollars(amount)}.", amount)

    expired, broken, uncached = (
        bill.waste.get(cause, Waste()) for cause in ("expired", "broken", "uncached")
    )
    carried = sum(session.past_ceiling for session in hosts)
    yield costing("Fold long sessions with `refold run`.", f"Context past {tokens(CEILING)} cost", carried)
    hour = sum(session.hour_cache_gain for session in audit.sessions)
    if hour > max(expired.dollars / 4, _WORTH_SAYING * bill.total.dollars):
        yield costing("Use the one-hour cache.", "Net of its dearer writes, it saves", hour)
    else:
        yield costing("Start afresh after a break.", "Returning to an expired cache cost", expired.dollars)
    yield costing("Keep model, tools and prompt unchanged.", "Broken prefixes cost", broken.dollars)
    yield costing("Turn on prompt caching.", "Repeating prompts at the full price cost", uncached.dollars)
