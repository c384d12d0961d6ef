"""After each call of a host's main session, the note from which its status line is written."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from refold.adapters.hosts.notes import Notes
from refold.errors import NotFound, StoreError
from refold.hosts.requests import session_in
from refold.memory.scopes import checkout_of
from refold.proxy.request_log import RequestRecord
from refold.reports import session_reports
from refold.store.database import Database


class StatusNotes:
    """An observer. `folder` is where sessions work, unless a request says."""

    def __init__(self, database: Database, folder: Path | None = None) -> None:
        self._database, self._folder, self._notes = database, folder, Notes()
        self._writer = ThreadPoolExecutor(1, "refold-notes")  # in order, and off the event loop
        self._writer.submit(self._notes.sweep)

    def __call__(self, logged: RequestRecord) -> None:
        if logged.sender and logged.report:
            self._writer.submit(self._write, logged)

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, logged: RequestRecord) -> None:
        call, sender, folder = logged.report, logged.sender, logged.folder or self._folder
        assert call
        assert sender
        if call.label != session_in(call.label):
            return
        status = self._notes.read("status", sender.session)
        status |= {"scope": call.scope, "notice": "NOT ARCHIVED" if call.store_failed else logged.notice}
        status["quota"] = logged.quota or status.get("quota", {})
        if call.status == 200:
            last_pass = call.costs[-1].passes[-1].tokens.prompt if call.costs else 0
            status |= {
                "window": last_pass or call.decision.size,
                "freed": call.decision.fold and call.decision.freed,
            }
        with suppress(NotFound, StoreError):
            report = session_reports.session(self._database, call.session)
            status |= {"folds": report.folds, "saving": report.saving, "shadow": report.shadow}
            if folder:
                self._notes.worked_in(checkout_of(folder), report.id, report.last_at)
        self._notes.write("status", sender.session, **status)
