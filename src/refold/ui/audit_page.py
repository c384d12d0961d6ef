"""An audit as one HTML file, with no script and nothing to fetch."""

import os
from pathlib import Path

from markupsafe import Markup

from refold.errors import InvalidInput
from refold.figures import dollars
from refold.reports.audit.report import KIND_NAMES, Report, amount, charged, day, name_of, payback, project_of
from refold.reports.audit.results import KINDS, AuditedSession
from refold.reports.charts import Mark, WindowChart
from refold.ui import templating

_CHARTED = 8  # sessions
_SHORTEST_CHARTED = 2  # calls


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
    sessions = sorted(report.audit.sessions, key=lambda each: (-each.total.dollars, -each.peak))
    charted = [session for session in sessions if len(session.windows) >= _SHORTEST_CHARTED][:_CHARTED]
    return templates.get_template("audit.html").render(
        report=report,
        css=Markup(templating.stylesheet("audit.css")),
        kinds={kind: KIND_NAMES[kind] for kind in KINDS},
        sessions=sessions,
        charts=[(session, WindowChart(session.windows), _lanes(session)) for session in charted],
    )


def _lanes(session: AuditedSession) -> list[tuple[str, str, list[Mark]]]:
    own = [each for each in session.compactions if not each.in_subagent]
    compactions = [
        Mark(each.after_call, f"compacted, for {amount(each.cost, each.estimated)}") for each in own
    ]
    missed = [miss for miss in session.misses if not miss.subagent and miss.cause != "uncached"]
    misses = [Mark(miss.call, f"a cache miss, for {dollars(miss.dollars)}") for miss in missed]
    return [("folds", "Cuts", compactions), ("misses", "Misses", misses)]
