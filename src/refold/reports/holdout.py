"""The sessions that refold managed, against those that were held out at random."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import msgspec

from refold.errors import InvalidInput
from refold.figures import TimeRange
from refold.hosts.requests import session_in
from refold.memory.sources import message_of
from refold.reports import intervals, session_reports
from refold.reports.session_reports import SessionReport
from refold.store import sessions as stored
from refold.store.database import Connection, Database
from refold.wire.dialect import canonical
from refold.wire.message import ToolCall
from refold.wire.shape import SHORTEST_RANDOM_ID

FEWEST = 30  # sessions in each arm; with fewer, the intervals cover too seldom

_LEVEL = 0.95
_FALSE_CLAIMS = 0.01  # the chance that a report with no effect behind it claims one, on any measure

Verdict = Literal["too little data", "no clear difference", "lower", "higher"]


class Trial(msgspec.Struct, frozen=True):
    """The measures of one session, with its subagents and side calls. None where one is unknown."""

    held_out: bool
    cost: float | None
    calls: int
    repeated_calls: int
    outcome: float | None


MEASURES = Trial.__struct_fields__[1:]


class ArmMean(msgspec.Struct, frozen=True):
    sessions: int
    mean: float | None


class Effect(msgspec.Struct, frozen=True):
    managed: ArmMean
    held_out: ArmMean
    verdict: Verdict = "too little data"
    difference: float | None = None  # managed less held out
    interval: tuple[float, float] | None = None


class Overall(msgspec.Struct, frozen=True):
    """Amounts are those of the sessions that have a price. The savings are estimates, for managed ones."""

    sessions: int
    unpriced: int
    dollars: float
    saving: float
    dearer: int  # sessions that cost more than they would have without refold
    extra_cost: float  # of those
    shadow_saving: float | None
    simulated: float  # the part of `dollars` that the demo and replays made up


class HoldoutReport(msgspec.Struct, frozen=True):
    overall: Overall
    holdout: float  # the latest share; 0 if no session had the chance
    left_out: int  # sessions that were drawn at another share, or not at all
    effects: dict[str, Effect]


def record_outcome(database: Database, scope: str | None, session: SessionReport | str, score: float) -> None:
    if not isinstance(score, int | float) or not 0 <= score <= 1:
        raise InvalidInput(f"a score runs from 0 (failed) to 1 (went well), not {score!r}")
    found = session_reports.in_scope(database, scope, session)
    with database.write() as connection:
        stored.set_outcome(connection, found.id, float(score))


def report(database: Database, scope: str | None, period: TimeRange) -> HoldoutReport:
    found = session_reports.begun(database, scope, period)
    # Pooling shares would let a change in the traffic pass for an effect.
    _, share = max(((each.first_at, each.holdout) for each in found if each.holdout), default=(0, 0.0))
    drawn: defaultdict[tuple[str, str], list[SessionReport]] = defaultdict(list)
    for each in found:
        if share and each.holdout == share:
            drawn[each.scope, session_in(each.label) or each.id].append(each)
    with database.read() as connection:
        trials = [_trial(connection, together) for together in drawn.values()]
    left_out = len(found) - sum(map(len, drawn.values()))
    return HoldoutReport(_overall(found), share, left_out, effects(trials) if share else {})


def effects(trials: Sequence[Trial]) -> dict[str, Effect]:
    def known(measure: str, held_out: bool) -> list[float]:
        values = (getattr(trial, measure) for trial in trials if trial.held_out == held_out)
        return [value for value in values if value is not None]

    return {measure: _effect(known(measure, False), known(measure, True)) for measure in MEASURES}


def _effect(managed: list[float], held_out: list[float]) -> Effect:
    first, second = (ArmMean(len(arm), fmean(arm) if arm else None) for arm in (managed, held_out))
    if min(len(managed), len(held_out)) < FEWEST:
        return Effect(first, second)
    low, high = intervals.difference(managed, held_out, 1 - _FALSE_CLAIMS / len(MEASURES))
    verdict: Verdict = "higher" if low > 1e-9 else "lower" if high < -1e-9 else "no clear difference"
    interval = intervals.difference(managed, held_out, _LEVEL)
    return Effect(first, second, verdict, fmean(managed) - fmean(held_out), interval)


def _trial(connection: Connection, sessions: list[SessionReport]) -> Trial:
    bills = [each.dollars for each in sessions if each.dollars is not None]
    scores = [each.outcome for each in sessions if each.outcome is not None]
    return Trial(
        held_out=sessions[-1].held_out,
        cost=sum(bills) if len(bills) == len(sessions) else None,
        calls=sum(each.calls for each in sessions),
        repeated_calls=sum(_repeated_calls(connection, each.id) for each in sessions),
        outcome=fmean(scores) if scores else None,
    )


def _repeated_calls(connection: Connection, session: str) -> int:
    """Tool calls with the name and the input of an earlier one."""
    messages = filter(None, map(message_of, stored.replies(connection, session)))
    calls = [call for message in messages for call in message.of(ToolCall)]
    # A host that compacts sends its last calls again, and they are then logged again.
    made = {call.id if len(call.id) >= SHORTEST_RANDOM_ID else id(call): call for call in calls}
    return len(made) - len({canonical([call.name, call.input]) for call in made.values()})


def _overall(sessions: list[SessionReport]) -> Overall:
    savings = [each.saving for each in sessions if each.saving is not None and not each.shadow]
    watched = [each.saving for each in sessions if each.saving is not None and each.shadow]
    return Overall(
        sessions=len(sessions),
        unpriced=sum(each.dollars is None for each in sessions),
        dollars=sum(each.dollars or 0.0 for each in sessions),
        saving=sum(savings),
        dearer=sum(saving < 0 for saving in savings),
        extra_cost=-sum(saving for saving in savings if saving < 0),
        shadow_saving=sum(watched) if watched else None,
        simulated=sum(each.dollars or 0.0 for each in sessions if each.simulated),
    )
