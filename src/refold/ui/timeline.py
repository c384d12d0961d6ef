"""A session's window over time, as a chart."""

from collections.abc import Callable, Sequence

from markupsafe import Markup

from refold.figures import tokens
from refold.reports.charts import Line, Mark, Marks, line_chart
from refold.reports.session_reports import CallSummary

# Text in an SVG shrinks with it, so a phone gets a drawing of its own.
_SIZES = {"wide": (1_060, 290), "narrow": (360, 240)}
_CROWDED = 14  # pixels for each mark


def timeline(calls: Sequence[CallSummary], link: Callable[[int], str], *, shadow: bool) -> dict[str, Markup]:
    def mark(call: CallSummary, what: str) -> Mark:
        return Mark((call.number, call.size), f"Call {call.number}: {what}", link(call.number))

    lines = [
        Line("unfolded", [(call.number, call.unfolded) for call in calls if call.unfolded and not shadow]),
        Line("window", [(call.number, call.size) for call in calls], filled=True),
    ]
    folds = [mark(call, f"a fold, as {call.decision.reason}") for call in calls if call.decision.fold]
    misses = [mark(call, "the cache was missed") for call in calls if call.cache_missed]
    peak = tokens(max(call.size for call in calls))
    charts = {}
    for name, (width, height) in _SIZES.items():
        radius = 4.5 if len(folds) * _CROWDED < width * 0.7 else 3
        charts[name] = line_chart(
            lines,
            [Marks("miss", misses, radius + 3), Marks("fold", folds, radius)],
            description=f"Tokens in the window at each call, {peak} at most",
            width=width,
            height=height,
            y_label=tokens,
        )
    return charts
