"""A session's title: the user's first words, and more if those are too few to tell what it is about."""

import re
from collections.abc import Iterator

from refold.hosts.authorship import as_first_prompt
from refold.memory.sources import message_of, texts_by_source
from refold.store import conversations
from refold.store.database import Connection

_LENGTH = 120
_SHORTEST_TELLING = 12  # characters; "hi" and "go on" are shorter
_TURNS_READ = 24
_COMMAND = re.compile(r"/[\w:-]+(?: \S+)?$|<")  # with one argument at most, or in a host's tags
_TAG = re.compile(r"</?[a-z][\w-]*>")


def title_of(connection: Connection, session: str) -> str:
    """Empty if the user said nothing, or it was forgotten."""
    first = command = ""
    for words in _said(connection, session):
        if _COMMAND.match(words):
            command = command or " ".join(_TAG.sub(" ", words).split())
        elif len(words) >= _SHORTEST_TELLING:
            return _shortened(f"{first} … {words}" if first else words)
        else:
            first = first or words
    return first or _shortened(command)


def _said(connection: Connection, session: str) -> Iterator[str]:
    for message in filter(None, map(message_of, conversations.opening(connection, session, _TURNS_READ))):
        for source, text in texts_by_source(message):
            if source == "user":
                yield " ".join(as_first_prompt(text.lstrip())[: 4 * _LENGTH].split())


def _shortened(words: str) -> str:
    return words if len(words) <= _LENGTH else words[:_LENGTH].rsplit(" ", 1)[0] + "…"
