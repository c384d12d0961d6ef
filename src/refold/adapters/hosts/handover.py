"""A session as one text, from which a client that knows nothing of refold can carry on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from refold.adapters.hosts.notes import Notes
from refold.errors import InvalidInput, NotFound
from refold.hosts.requests import HELPER_SUFFIX, SUBAGENT_SUFFIX
from refold.memory import briefing, lookup
from refold.memory.service import Memory
from refold.store import log, sessions
from refold.store.database import Connection
from refold.store.log import Entry
from refold.window.activity.tracker import Activity
from refold.window.branch import Branch
from refold.window.checkpoint.cached_part import CachedPart, write_cached_part
from refold.window.checkpoint.compose import fenced
from refold.window.checkpoint.rewritten_part import Additions, write_rewritten_part
from refold.window.view import View
from refold.wire.size import tokens_in

SMALLEST_BUDGET = 500

_CACHED_SHARE = 0.75  # and whatever the rest leaves unused
_FRAME_TOKENS = 150  # headings and the fence
_RECORDS_SHARE = 1 / 3  # so that a hook's budget holds every pinned record
_SIDE_REQUEST_LENGTH = 2  # a host's request for a title, say: one question and its answer


def latest_tip(connection: Connection, scope: str, checkout: Path | None = None) -> Entry:
    """The end of the latest main session: this checkout's if it has had one, or else the scope's."""
    if checkout and (noted := Notes().read("latest", str(checkout)).get("session")):
        with suppress(NotFound):
            return named_tip(connection, noted, scope)
    for shortest in (_SIDE_REQUEST_LENGTH, 0):
        if tip := sessions.newest_entry(connection, scope, shortest, (SUBAGENT_SUFFIX, HELPER_SUFFIX)):
            return sessions.tip(connection, tip.session) or tip
    raise NotFound(f"the scope {scope} has no session yet; name a session or a ref, or give --scope")


def named_tip(connection: Connection, name: str, scope: str | None) -> Entry:
    """The end of a session, by refold's id or the host's; otherwise the entry with this ref."""
    labelled = sessions.with_label(connection, name, _SIDE_REQUEST_LENGTH)
    tip = sessions.tip(connection, name) or sessions.tip(connection, labelled)
    if tip and scope in (lookup.ANY_SCOPE, tip.scope):
        return tip
    try:
        return lookup.find_entry(connection, name, scope)
    except (InvalidInput, NotFound) as error:
        raise NotFound(f"no session or log entry is called {name!a}") from error


def write_handover(memory: Memory, tip: Entry, budget: int, *, can_recall: bool) -> str:
    """Everything up to `tip`, in at most `budget` tokens. `can_recall`: the reader has the MCP server."""
    if budget < SMALLEST_BUDGET:
        raise InvalidInput(f"a handover needs a budget of at least {SMALLEST_BUDGET} tokens")
    with memory.database.read() as connection:
        history = [
            entry for end in (*_compacted_before(connection, tip), tip.id) for entry in _kept(connection, end)
        ]
    if not history:
        raise NotFound(f"all of session {tip.session} was forgotten")
    activity = Activity()
    # Plain text reads the same in every dialect, so a branch may have begun in another.
    activity.read_on(Branch.from_log(tip.scope, [(id_, tip.dialect, body) for id_, body in history]))
    # The reader's host supplies its own instructions, and the originals make its summary needless.
    activity.standing.clear()
    if can_recall:
        activity.host_summary = None
    records = briefing.for_checkpoint(memory, tip.scope, tip.session, (), int(budget * _RECORDS_SHARE)).text
    room = budget
    while (
        excess := tokens_in(text := _write(activity, records, room, can_recall)) - budget
    ) > 0 and room > 0:
        room -= max(excess, room // 20)
    return text


def _write(activity: Activity, records: str, budget: int, can_recall: bool) -> str:
    def write_parts(cached_budget: int) -> tuple[CachedPart, str]:
        cached = write_cached_part(
            activity, range(activity.length), max(cached_budget, 0), can_recall=can_recall
        )
        told = "\n".join([*cached.words, cached.history])
        left = max(budget - tokens_in(told), 0)
        additions = Additions(records=records)
        return cached, write_rewritten_part(
            activity, activity.length, left, additions, in_view=told, care=1.0, can_recall=can_recall
        )

    share = int((budget - tokens_in(records)) * _CACHED_SHARE)
    cached, rewritten = write_parts(share)
    if not cached.whole and (spare := budget - tokens_in(rewritten) - _FRAME_TOKENS) > share:
        cached, rewritten = write_parts(spare)
    words = "\n\n".join(cached.words)
    text = "\n\n".join([words, fenced("\n".join(filter(None, [rewritten, cached.history])))])
    # Hosts put added context inside this tag, which nothing that is quoted may close.
    return text.replace("</system-reminder", "<\u200b/system-reminder")


def _kept(connection: Connection, tip: str) -> list[tuple[str, bytes]]:
    return [(entry.id, entry.body) for entry in log.ancestry(connection, tip) if entry.body]


def _compacted_before(connection: Connection, tip: Entry) -> Sequence[str]:
    """The ends of the histories that the host had replaced by a summary when it reached `tip`."""
    view = sessions.view_at(connection, tip)
    return msgspec.json.decode(view, type=View).earlier if view else ()
