"""Marking what a session has left behind, by a rewind, a second try or a cancelled turn."""

from bisect import bisect_right

from refold.store import lineage as lineages
from refold.store import records, sessions
from refold.store.database import Connection
from refold.store.log import CallRow
from refold.window.branch import Branch


def mark(
    connection: Connection,
    branch: Branch,
    session: str,
    now: float,
    previous: CallRow | None,
    latest: CallRow | None,
) -> None:
    """`previous` is the call that this one went on from, and `latest` the one before it in time."""
    if latest is None or (previous and previous.id == latest.id):
        return
    ours, theirs = set(branch.ids), lineages.read(connection, latest.reply or latest.request)
    # Another root is a summary, or a call that only shares a name.
    newly = theirs.ids if theirs and theirs.ids[0] == branch.ids[0] else []
    left = lineages.abandoned_in(connection, session).union(newly) - ours
    written = [
        each
        for each in records.written_in(connection, branch.scope, session)
        if each.author == "agent" and each.at < now
    ]
    made = sessions.ends_of_calls(connection, session) if written else []
    for record in written:
        during = bisect_right(made, record.at, key=lambda call: call[0]) - 1
        left = left | {record.id} if during >= 0 and made[during][1] in left else left - {record.id}
    lineages.set_abandoned(connection, branch.scope, session, left)
