"""What a run came to, told once the command has given the terminal back."""

import logging
from collections import Counter

from refold.billing.usage import Tokens
from refold.figures import counted, dollars
from refold.proxy.request_log import RequestRecord

_MOST_WARNINGS = 5


class Receipt(logging.Handler):
    """Also a log handler, since a warning printed at once would land in the command's own screen."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._calls = self._folds = self._hidden_turns = self._relayed = self._held_out = 0
        self._tokens = Tokens()
        self._dollars = self._saving = 0.0
        self._all_priced = True
        self._warnings: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        self._warnings[record.getMessage()] += 1

    def count(self, logged: RequestRecord) -> None:
        if logged.status >= 500 and logged.problem:
            self._warnings[logged.problem] += 1
        report = logged.report
        if report is None:
            self._relayed += 1
            return
        self._calls += 1
        self._folds += report.decision.fold
        self._held_out += report.decision.held_out
        self._hidden_turns += report.hidden_turns
        self._tokens += logged.tokens
        self._all_priced &= logged.dollars is not None
        self._dollars += logged.dollars or 0
        self._saving += report.saving

    @property
    def has_folded(self) -> bool:
        return self._folds > 0

    def lines(self, mode: str, *, goes_on: bool = False) -> list[str]:
        warnings = [
            text if times == 1 else f"{text} ({times} times)"
            for text, times in self._warnings.most_common(_MOST_WARNINGS)
        ]
        return [*([] if goes_on and not self._calls else self._summary(mode)), *warnings]

    def _summary(self, mode: str) -> list[str]:
        if mode == "relay":
            return [f"{counted(self._relayed, 'request')} relayed unchanged."]
        if not self._calls:
            return ["No model call came through refold."]
        facts = [counted(self._calls, "call"), counted(self._folds, "fold")]
        if mode == "shadow":
            facts[1] += " proposed (shadow mode)"
        if self._hidden_turns:
            facts.append(counted(self._hidden_turns, "hidden turn"))
        if prompt := self._tokens.prompt:
            facts.append(f"{prompt:,} tokens in ({self._tokens.cache_read / prompt:.0%} cached)")
            facts.append(f"{self._tokens.output:,} out")
        return [", ".join(facts) + ".", self._bill(mode)]

    def _bill(self, mode: str) -> str:
        if not self._all_priced:
            return "The cost is unknown: a model has no listed price. See --prices."
        bill = f"{dollars(self._dollars)} at list prices"
        if self._held_out == self._calls:
            return f"{bill}. The session was held out, so refold left it unmanaged."
        outcome = "saving" if round(self._saving, 4) >= 0 else "extra cost"
        against = "had refold been on" if mode == "shadow" else "against the same calls without refold"
        return f"{bill}; estimated {outcome} {dollars(abs(round(self._saving, 4)))} {against}."
