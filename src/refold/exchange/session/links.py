"""Linking a request to a history that it does not repeat: a summarised one, or one that the provider holds.

A summary links by its content, if a model wrote it through refold for one session alone. Otherwise it
links, within a scope, by the host's id.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

import msgspec

from refold.hosts.authorship import asks_for_summary, split_message
from refold.store import log, sessions
from refold.store.database import Connection
from refold.store.log import CallRow
from refold.window.branch import Branch
from refold.wire.dialects import DIALECTS
from refold.wire.message import Message, Summary, Text

_OPENING_MESSAGES = 200  # a host may put the user's earlier turns before its summary
_LINES_TRIED = 8
_TAGGED = re.compile(r"\A(?>.*?<summary>)(.*)</summary>", re.DOTALL)


def summary_key(branch: Branch, length: int) -> str | None:
    """If the reply that follows the first `length` messages is a summary, the key to find it by."""
    replies = range(length, len(branch))
    if not any(branch.shapes[position].has_summary for position in replies):
        asked = next((p for p in reversed(range(length)) if branch.shapes[p].role == "user"), None)
        if asked is None or any(branch.shapes[position].opens for position in replies):
            return None
        if not any(asks_for_summary(part.text) for part in branch.message(asked).of(Text)):
            return None
    text = _summary_in([branch.message(position) for position in replies])
    return next(_keys(branch.scope, text), None)


def summaries_in(branch: Branch) -> Iterator[tuple[int, str]]:
    """Those that the history opens with, each with its position."""
    for position in range(min(len(branch), _OPENING_MESSAGES)):
        shape = branch.shapes[position]
        if shape.role == "assistant" and not shape.has_summary:
            return
        message = branch.message(position)
        if shape.has_summary:
            yield position, _summary_in([message])
        for author, span in split_message(message.of(Text)):
            if author == "summary":
                yield position, span


def find_summarised(connection: Connection, branch: Branch, label: str | None) -> CallRow | None:
    texts = [text for _, text in summaries_in(branch)]
    for text in texts:
        found = [call for key in _keys(branch.scope, text) for call in log.calls_with_link(connection, key)]
        calls = [call for call in found if call.label == label and _is_quoted(connection, call, text)]
        if len({call.session for call in calls}) == 1:
            return calls[0]
    # The host compacted it elsewhere. Its id opens nothing that the scope does not.
    return (
        sessions.last_main_call(connection, branch.scope, label) if texts and label and branch.scope else None
    )


def response_key(scope: str, response_id: str) -> str:
    """For a history that the provider holds, which clients continue by a response's id."""
    return hashlib.sha256(f"{scope}\0response\0{response_id}".encode()).hexdigest()[:32]


def earlier_branches(connection: Connection, scope: str, tips: Sequence[str]) -> list[Branch]:
    return [Branch.from_log(scope, found) for tip in tips if (found := _entries(connection, tip))]


def _entries(connection: Connection, tip: str) -> list[tuple[str, str, bytes]]:
    return [(entry.id, entry.dialect, entry.body) for entry in log.ancestry(connection, tip) if entry.body]


def _summary_in(messages: Sequence[Message]) -> str:
    for summary in (summary for message in messages for summary in message.of(Summary)):
        return str(summary.block.get("signature") or summary.block.get("encrypted_content") or summary.text)
    text = "\n".join(part.text for message in messages for part in message.of(Text))
    tagged = _TAGGED.search(text)
    return tagged[1] if tagged else text


def _keys(scope: str, text: str) -> Iterator[str]:
    """Hosts wrap a summary in words of their own, but leave its lines as they are."""
    lines = sorted({line.strip() for line in text.split("\n")} - {""}, key=lambda line: (-len(line), line))
    return (hashlib.sha256(f"{scope}\0{line}".encode()).hexdigest()[:32] for line in lines[:_LINES_TRIED])


def _is_quoted(connection: Connection, call: CallRow, text: str) -> bool:
    replies = log.ancestry(connection, call.reply or "")[call.length :]
    messages = [
        DIALECTS[call.dialect].read(msgspec.json.decode(entry.body)) for entry in replies if entry.body
    ]
    summary = "".join(_summary_in(messages).split())
    return bool(summary) and summary in "".join(text.split())
