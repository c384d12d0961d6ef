"""An audit as one HTML file, with no script and nothing to fetch."""

import os
from importlib.resources import files
from pathlib import Path

from markupsafe import Markup

from refold.errors import InvalidInput
from refold.figures import dollars, tokens
from refold.reports.audit.report import KIND_NAMES, Report, amount, charged, day, name_of, payback, project_of
from refold.reports.audit.results import KINDS, AuditedSession
from refold.reports.charts import CHART_CSS, Line, Mark, Marks, line_chart
from refold.ui import templating

_CHARTED = 8  # sessions
_SHORTEST_CHARTED = 2  # calls
# Text in an SVG shrinks with it, so each layout gets a drawing of its own.
_HALF, _WHOLE, _PHONE = (520, 200), (1_060, 260), (360, 200)


def write_report(report: Report, path: Path) -> None:
    """Owner-only, since it quotes what the user typed."""
    page = render(report).encode()
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(page)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from error


def render(report: Report) -> str:
    templates = templating.environment()
    templates.filters.update(
        amount=amount, charged=charged, day=day, project=project_of, name=name_of, payback=payback
    )
    static = files("refold.ui") / "static"
    sheets = [(static / name).read_text("utf-8") for name in ("base.css", "parts.css", "audit.css")]
    sessions = sorted(report.audit.sessions, key=lambda each: (-each.total.dollars, -each.peak))
    charted = [session for session in sessions if len(session.windows) >= _SHORTEST_CHARTED][:_CHARTED]
    wide = _WHOLE if len(charted) == 1 else _HALF
    return templates.get_template("audit.html").render(
        report=report,
        css=Markup(CHART_CSS + "".join(sheets)),
        kinds={kind: KIND_NAMES[kind] for kind in KINDS},
        sessions=sessions,
        charts=[
            (session, {"wide": _windows(session, wide), "narrow": _windows(session, _PHONE)})
            for session in charted
        ],
    )


def _windows(session: AuditedSession, size: tuple[int, int]) -> Markup:
    windows = session.windows

    def mark(call: int, what: str) -> Mark:
        call = min(max(call, 1), len(windows))
        return Mark((call, windows[call - 1]), f"Call {call}: {what}")

    own = [each for each in session.compactions if not each.in_subagent]
    compactions = [
        mark(each.after_call, f"compacted, for {amount(each.cost, each.estimated)}") for each in own
    ]
    missed = [miss for miss in session.misses if not miss.subagent and miss.cause != "uncached"]
    misses = [mark(miss.call, f"a cache miss, for {dollars(miss.dollars)}") for miss in missed]
    return line_chart(
        [Line("window", list(enumerate(windows, 1)), filled=True)],
        [Marks("miss", misses, 4), Marks("fold", compactions, 5)],
        description=f"Tokens in the window at each call, {tokens(session.peak)} at most",
        width=size[0],
        height=size[1],
        y_label=tokens,
    )
