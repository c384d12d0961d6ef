"""The holdout report in words, for the command and the inspector."""

from collections.abc import Callable, Iterator

from refold.figures import counted, dollars
from refold.reports.holdout import FEWEST, Effect, HoldoutReport, Overall

HEADINGS = ("A session's mean", "Managed", "Held out", "Difference", "95% interval")

_NAMES = {"cost": "Cost", "calls": "Calls", "repeated_calls": "Repeated calls", "outcome": "Outcome"}


def totals(overall: Overall) -> Iterator[str]:
    priced = overall.sessions - overall.unpriced
    unpriced = f", and {overall.unpriced:,} with no known price" if overall.unpriced else ""
    if not priced:
        yield f"{counted(overall.sessions, 'session')}{', with no known price' * bool(overall.sessions)}."
        return
    yield f"{counted(priced, 'session')} cost {dollars(overall.dollars)}{unpriced}."
    if overall.simulated:
        yield f"Of that, {dollars(overall.simulated)} is simulated (a demo or a replay), as is its saving."
    if overall.saving or overall.shadow_saving is None:
        outcome = "saving" if overall.saving >= 0 else "extra cost"
        yield f"Estimated {outcome}: {dollars(abs(overall.saving))}."
    if overall.dearer:
        dearer = counted(overall.dearer, "session")
        yield f"{dearer} cost more than without refold, by {dollars(overall.extra_cost)} in all."
    if overall.shadow_saving is not None:
        yield f"Estimated saving in shadow mode, had refold been on: {dollars(overall.shadow_saving)}."


def arms(found: HoldoutReport) -> Iterator[str]:
    if not found.holdout:
        yield "No session was held out, so there is nothing to compare."
        yield "Start with --holdout 0.1, or Policy(holdout=0.1)."
        return
    managed, held_out = found.effects["calls"].managed.sessions, found.effects["calls"].held_out.sessions
    yield f"{managed:,} managed and {held_out:,} held out, at a share of {found.holdout:g}."
    if found.left_out:
        yield f"Not compared: {counted(found.left_out, 'session')} from another share, or from none."


def rows(found: HoldoutReport) -> list[tuple[str, str, str, str, str]]:
    return [_row(measure, effect) for measure, effect in found.effects.items()]


def verdicts(found: HoldoutReport) -> list[str]:
    return [f"{_NAMES[measure]}: {_verdict(measure, effect)}" for measure, effect in found.effects.items()]


def _row(measure: str, effect: Effect) -> tuple[str, str, str, str, str]:
    show: Callable[[float], str] = (lambda x: dollars(x, 4)) if measure == "cost" else "{:.2f}".format
    managed, held_out, difference = (
        "" if value is None else show(value)
        for value in (effect.managed.mean, effect.held_out.mean, effect.difference)
    )
    return _NAMES[measure], managed, held_out, difference, " to ".join(map(show, effect.interval or ()))


def _verdict(measure: str, effect: Effect) -> str:
    if effect.interval is None:
        having = {"cost": " with a price", "outcome": " with an outcome"}.get(measure, "")
        counts = f"{effect.managed.sessions:,} and {effect.held_out.sessions:,}"
        return f"too little data. Each arm needs {FEWEST} sessions{having}, and they have {counts}."
    if effect.verdict == "no clear difference":
        low, high = effect.interval
        leans = " yet. With four measures, chance could explain one such interval."
        return f"no clear difference{'.' if low <= 0 <= high else leans}"
    share = (
        f", by about {abs(effect.difference / effect.held_out.mean):.0%}"
        if effect.difference and effect.held_out.mean
        else ""
    )
    return f"{effect.verdict} with refold{share}."
