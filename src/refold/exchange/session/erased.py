"""Knowing erased messages when a client sends them again, also where it has lost its session.

The same words said in another conversation were not erased, so the text alone is never enough.
"""

from collections.abc import Iterator
from functools import cache, partial

import msgspec

from refold.exchange.session.matching import ECHOES_TRIED, Match, Matcher
from refold.store import lineage as lineages
from refold.store import log, sessions
from refold.store.database import Connection
from refold.store.lineage import Lineage
from refold.window.branch import Branch
from refold.wire.chain import chain_id, digest_key, path_key
from refold.wire.dialect import Dialect
from refold.wire.dialects import DIALECTS
from refold.wire.message import Json, Text, Thinking
from refold.wire.shape import Shape

Erased = dict[int, bytes | None]  # by the index of the client's message: what is left of it

_TELLING_REPLY = 12  # tokens; a shorter one is heard in many conversations


def leave_out(
    connection: Connection, branch: Branch, matcher: Matcher, match: Match | None, name: str | None
) -> None:
    """Before the branch is placed, since a session that only began alike must not bring it back either."""
    is_known = match and match.continues and match.stop >= branch.last_reply().stop
    erased = {} if is_known else _in_likest_lineage(branch, matcher)
    if match and (match.continues or match.lineage.relayed):
        erased |= _in_second_try(connection, branch, match) | in_lineage(connection, branch, match)
    elif name and not branch.last_reply():
        erased |= _in_named_opening(connection, branch, name)
    branch.erase(erased)


def in_lineage(connection: Connection | None, branch: Branch, match: Match) -> Erased:
    lineage, alignment = match.lineage, match.alignment
    slots = alignment.slots if alignment else range(len(lineage.ids))
    erased = {slot: left for at, left in _erased_in(lineage).items() if (slot := slots[at]) is not None}
    if alignment and (lineage.amended or any(match.logged.values())):
        changes = branch.changes_by(lineage.ids, alignment)
        # The logged body is another text, and where this one holds what was erased is not known.
        for change in (change for change in changes if erased.get(change.sent_at)):
            erased[change.sent_at] = None
            if change.id in match.logged:
                del erased[change.sent_at]
        if connection:
            erased |= _logged(
                connection, {each.id: each.sent_at for each in changes if each.id in match.logged}
            )
    return erased


def _in_named_opening(connection: Connection, branch: Branch, name: str) -> Erased:
    named = sessions.named(connection, branch.scope, name)
    found = lineages.with_path(connection, path_key(branch.paths[-1])) if named else []
    ours = next((entry.id for entry in found if entry.session in named), None)
    return _erased_in(lineage) if ours and (lineage := lineages.read(connection, ours)) else {}


def _in_second_try(connection: Connection, branch: Branch, match: Match) -> Erased:
    """What follows the match was sent before, in the same place, if a reply is being asked for again."""
    entry_id, index_of = match.lineage.ids[-1], {}
    if match.latest and match.latest.reply == entry_id:
        return {}
    for index in range(match.stop, len(branch)):
        index_of[entry_id := chain_id(entry_id, branch.shapes[index].digest)] = index
    return _logged(connection, index_of)


def _in_likest_lineage(branch: Branch, matcher: Matcher) -> Erased:
    """For a history that was changed too much to go on from the log, or that has moved to another API."""
    forms = cache(partial(_forms, branch))
    history = range(branch.last_reply().stop)
    replies = [index for index in history if branch.shapes[index].role == "assistant"]
    heard = [
        lineage
        for index in replies[-ECHOES_TRIED:]
        for _, shape in forms(index)
        for entry in matcher.echoes_of(shape)
        if (lineage := matcher.lineage_of(entry.id))
        and (
            shape.tokens >= _TELLING_REPLY
            or (index and any([digest_key(each)] == lineage.digests[-2:-1] for _, each in forms(index - 1)))
        )
    ]
    if not any(lineage.forgotten or lineage.amended for lineage in heard):
        return {}
    sent = {(index, dialect, digest_key(shape)) for index in history for dialect, shape in forms(index)}
    keys = {key for *_, key in sent}
    # Of two conversations that said the same, the one that still stands.
    lineage = max(heard, key=lambda each: (len(keys.intersection(each.digests)), -len(each.forgotten)))
    left_of = {lineage.digests[at]: left for at, left in _erased_in(lineage).items()}
    return {
        index: _translated(left_of[key], dialect, branch.dialect)
        for index, dialect, key in sent
        if key in left_of
    }


def _erased_in(lineage: Lineage) -> Erased:
    return dict.fromkeys(lineage.forgotten) | lineage.amended


def _logged(connection: Connection, index_of: dict[str, int]) -> Erased:
    ids = [id_ for id_, is_erased in lineages.logged_among(connection, list(index_of)).items() if is_erased]
    return {index_of[entry.id]: entry.body for entry in log.read_entries(connection, ids)}


def _forms(branch: Branch, index: int) -> list[tuple[Dialect, Shape]]:
    """The message as it is, and if it is plain text, as it would be in each other dialect."""

    def others() -> Iterator[tuple[Dialect, Shape]]:
        message = branch.message(index)
        if message.role != "system" and all(isinstance(part, Text | Thinking) for part in message.parts):
            for dialect in DIALECTS.values():
                yield dialect, dialect.piece(_plain(dialect, message.role, message.text)).shape

    own = branch.shapes[index]
    return [(branch.dialect, own), *(form for form in others() if form[1].digest != own.digest)]


def _translated(body: bytes | None, logged_in: Dialect, dialect: Dialect) -> bytes | None:
    if body is None or logged_in is dialect:
        return body
    message = logged_in.read(msgspec.json.decode(body))
    return msgspec.json.encode(_plain(dialect, message.role, message.text))


def _plain(dialect: Dialect, role: str, text: str) -> Json:
    return dialect.reply_turn(text) if role == "assistant" else dialect.user_turn([Text(text)])
