"""A session as one text, from which a client that knows nothing of refold can carry on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from refold.adapters.hosts.notes import Notes
from refold.errors import InvalidInput, NotFound
from refold.hosts.requests import HELPER_SUFFIX, SUBAGENT_SUFFIX
from refold.memory import briefing, lookup
from refold.memory.masking import mask_json
from refold.memory.service import Memory
from refold.store import log, sessions
from refold.store.database import Connection
from refold.store.log import Entry
from refold.window.activity.steps import Step
from refold.window.activity.tracker import Activity
from refold.window.branch import Branch
from refold.window.checkpoint.compose import fenced
from refold.window.checkpoint.conversation import write_conversation
from refold.window.checkpoint.sections import Additions, write_sections
from refold.window.view import View
from refold.wire.size import tokens_in

SMALLEST_BUDGET = 500

_SECTIONS_SHARE = 0.3  # of what the records leave, unless the conversation needs less
_FRAME_TOKENS = 160  # headings and the fence
_RECORDS_SHARE = 1 / 3  # so that a hook's budget holds every pinned record


def latest_tip(connection: Connection, scope: str, checkout: Path | None = None) -> Entry:
    """The end of the latest main session: this checkout's if it has had one, or else the scope's."""
    if checkout and (noted := Notes().read("latest", str(checkout)).get("session")):
        with suppress(NotFound):
            return named_tip(connection, noted, scope)
    for shortest in (lookup.SIDE_REQUEST_LENGTH, 0):
        if tip := sessions.newest_entry(connection, scope, shortest, (SUBAGENT_SUFFIX, HELPER_SUFFIX)):
            return sessions.tip(connection, tip.session) or tip
    raise NotFound(f"the scope {scope} has no session yet; name a session or a ref, or give --scope")


def named_tip(connection: Connection, name: str, scope: str | None) -> Entry:
    """The end of a session, by refold's id or its caller's; otherwise the entry with this ref."""
    if tip := lookup.end_of_session(connection, name, scope):
        return tip
    try:
        return lookup.find_entry(connection, name, scope)
    except (InvalidInput, NotFound) as error:
        raise NotFound(f"no session or log entry is called {name!a}") from error


def write_handover(memory: Memory, tip: Entry, budget: int, *, can_recall: bool, masked: bool) -> str:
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
    branch = Branch.from_log(tip.scope, [(id_, tip.dialect, body) for id_, body in history])
    if masked:  # whole messages, since an excerpt may cut a secret beyond recognition
        branch.redact = mask_json
    activity.read_on(branch)
    # The reader's host supplies its own instructions, and the originals make its summary needless.
    activity.standing.clear()
    if can_recall:
        activity.events = [
            each for each in activity.events if isinstance(each, Step) or each.kind != "summary"
        ]
    records = briefing.for_checkpoint(memory, tip.scope, tip.session, (), int(budget * _RECORDS_SHARE)).text
    room = budget
    while (
        excess := tokens_in(text := _write(activity, records, room, can_recall)) - budget
    ) > 0 and room > 0:
        room -= max(excess, room // 20)
    return text


def _write(activity: Activity, records: str, budget: int, can_recall: bool) -> str:
    everything, additions = range(activity.length), Additions(records=records)
    room = budget - _FRAME_TOKENS
    for_sections = tokens_in(records) + int((room - tokens_in(records)) * _SECTIONS_SHARE)
    status = write_sections(activity, activity.length, for_sections, additions, "", care=0)
    room = max(room - tokens_in(status), 0)
    conversation = write_conversation(activity, everything, room, room, can_recall=can_recall)
    words = "\n\n".join(conversation.words)
    told = f"{words}\n{conversation.record}"
    if conversation.whole:
        status = write_sections(activity, activity.length, budget - tokens_in(told), additions, told, care=1)
    text = "\n\n".join([words, fenced(f"{conversation.record}\n{status}")])
    # Hosts put added context inside this tag, which nothing that is quoted may close.
    return text.replace("</system-reminder", "<\u200b/system-reminder")


def _kept(connection: Connection, tip: str) -> list[tuple[str, bytes]]:
    return [(entry.id, entry.body) for entry in log.ancestry(connection, tip) if entry.body]


def _compacted_before(connection: Connection, tip: Entry) -> Sequence[str]:
    """The ends of the histories that the host had replaced by a summary when it reached `tip`."""
    view = sessions.view_at(connection, tip)
    return msgspec.json.decode(view, type=View).earlier if view else ()
