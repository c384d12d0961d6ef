"""Finding the logged call that a request goes on from."""

import hashlib
from collections.abc import Sequence

from refold.memory.sources import message_of
from refold.store import log
from refold.store.database import Connection
from refold.store.log import CallRow
from refold.window.branch import Branch

_SHORT_OPENING = 8  # messages


def by_reply(connection: Connection, branch: Branch, preamble: str) -> CallRow | None:
    """The call that this request retries, or else the one that gave its last reply."""
    retried = log.call_with_request(connection, branch.ids[-1], preamble)
    if retried and retried.reply is None:
        return retried
    position = branch.last_reply()[-1]
    return _own(
        connection, branch, preamble, log.calls_with_reply(connection, branch.ids[position]), position
    )


def despite_changes(connection: Connection, branch: Branch, preamble: str) -> CallRow | None:
    """For a client that changed the reply, or the turn that it answered, or more."""
    ids, reply = branch.ids, branch.last_reply()
    if reply.start and (call := log.call_with_request(connection, ids[reply.start - 1], preamble)):
        return call
    if key := reply_key(branch, reply):
        found = log.calls_with_reply_key(connection, key)
        calls = [call for call in found if _answered_this_turn(connection, branch, call)]
        if call := _own(connection, branch, preamble, calls, reply[-1]):
            return call
    replies = [id_ for id_, shape in zip(ids, branch.shapes, strict=True) if shape.role == "assistant"]
    if known := log.last_known_reply(connection, replies[::-1]):
        return _own(connection, branch, preamble, log.calls_with_reply(connection, known), ids.index(known))
    return None


def reply_key(branch: Branch, reply: range) -> str | None:
    """Names a reply without the turn before it, where clients put what they do not keep: the time, say."""
    start = branch.turn_start(reply.start)
    if not reply or not (start or is_unique(branch, reply)):
        return None
    before = branch.ids[start - 1] if start else branch.scope
    return hashlib.sha256(f"{before}\0".encode() + branch.shapes[reply[-1]].digest).hexdigest()[:32]


def is_unique(branch: Branch, positions: range) -> bool:
    return any(branch.shapes[position].is_unique for position in positions)


def could_be_a_strangers(branch: Branch, call: CallRow) -> bool:
    """Whether all that ties the branch to the call is an opening that anyone might have had."""
    shared = range(min(call.length + 1, len(branch)))
    return call.reply is not None and call.length < _SHORT_OPENING and not is_unique(branch, shared)


def is_taken(connection: Connection, branch: Branch, call: CallRow) -> bool:
    """Whether someone else has gone on from a shared opening."""
    latest = log.latest_call(connection, call.session) if could_be_a_strangers(branch, call) else None
    return latest is not None and latest.id != call.id and not was_asked(branch, latest)


def was_asked(branch: Branch, call: CallRow) -> bool:
    """Whether the branch still holds the call's request."""
    return call.length <= len(branch) and branch.ids[call.length - 1] == call.request


def _answered_this_turn(connection: Connection, branch: Branch, call: CallRow) -> bool:
    """Whether the call's last turn was the one that the client kept, with something before or after it."""
    end = branch.last_reply().start
    start = branch.turn_start(end)
    sent, entry_id = "", call.request
    for _ in range(start, call.length):
        entry = next(iter(log.entries_with_ref(connection, entry_id)), None)
        if entry is None or (message := message_of(entry)) is None:
            return False
        sent, entry_id = message.text + sent, entry.parent or ""
    kept = "".join("".join(branch.message(position).text for position in range(start, end)).split())
    sent = "".join(sent.split())
    return bool(kept) and (sent.startswith(kept) or sent.endswith(kept))


def _own(
    connection: Connection, branch: Branch, preamble: str, calls: Sequence[CallRow], position: int
) -> CallRow | None:
    """Strangers can get the same reply to the same opening. What tells them apart decides."""
    seal = branch.shapes[position].seal
    candidates = [call for call in calls if call.seal == seal] or calls
    if len({call.preamble for call in candidates}) > 1:
        candidates = [call for call in candidates if call.preamble == preamble]
    free = (call for call in candidates if len(candidates) == 1 or not is_taken(connection, branch, call))
    return next(free, candidates[0] if candidates else None)
