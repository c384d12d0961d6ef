"""What became of one request, and the line that says so."""

import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from refold.billing.usage import Tokens
from refold.exchange.engine import CallReport
from refold.figures import printable
from refold.hosts.requests import Sender

CLIENT_LEFT = 499

logger = logging.getLogger("refold.proxy")


@dataclass
class RequestRecord:
    """It holds no query and no text of the conversation, and shows no header."""

    method: str
    path: str
    status: int = CLIENT_LEFT
    problem: str = ""
    report: CallReport | None = None
    began: float = field(default_factory=time.monotonic)
    answered: float | None = None  # when the first byte went out
    sender: Sender | None = field(default=None, repr=False)
    folder: Path | None = None  # where the sender works
    quota: dict[str, float] = field(default_factory=dict)
    notice: str = ""  # for the user, whose only view of a background proxy is the status line

    @property
    def tokens(self) -> Tokens:
        return sum((cost.tokens for cost in self.report.costs), Tokens()) if self.report else Tokens()

    @property
    def dollars(self) -> float | None:
        """None if any price is unknown."""
        totals = [cost.total for cost in self.report.costs] if self.report else []
        return None if None in totals else sum(filter(None, totals))


Observer = Callable[[RequestRecord], None]

# An exchange reports from a worker thread, which inherits the context of the request that it works for.
current_request: ContextVar[RequestRecord] = ContextVar("request")


def attach_report(report: CallReport) -> None:
    if logged := current_request.get(None):
        logged.report = report


def log_line(logged: RequestRecord) -> None:
    if logger.isEnabledFor(logging.INFO):
        parts = [f"{logged.status} {time.monotonic() - logged.began:.2f}s", *_facts(logged), logged.problem]
        logger.info("  ".join(filter(None, parts)))


def _facts(logged: RequestRecord) -> list[str]:
    report, tokens = logged.report, logged.tokens
    if report is None:
        return [f"{logged.method} {logged.path[:200]}"]
    outer, _, inner = report.scope.partition("/")  # the rest often names a person, and a log cannot be erased
    facts = [report.model[:80], f"session {report.session}", outer and f"scope {outer}{'/…' * bool(inner)}"]
    if tokens.prompt:
        facts.append(
            f"{tokens.prompt:,} in ({tokens.cache_read / tokens.prompt:.0%} cached), {tokens.output:,} out"
        )
    if logged.dollars:
        facts.append(f"${logged.dollars:.4f}")
    if report.hidden_turns:
        facts.append(f"{report.hidden_turns} hidden")
    if (decision := report.decision).fold:
        verb = "would fold" if decision.shadow else "folded"
        facts.append(f"{verb} {decision.freed:,} tokens: {decision.reason}")
    if report.store_failed:
        facts.append("NOT ARCHIVED: the store failed")
    return facts


class _Printable(logging.Formatter):
    """Clients choose the model names and paths that are logged."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record)).replace("\n", "\\n")


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_Printable("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("refold").setLevel(logging.INFO)
