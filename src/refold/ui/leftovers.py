"""What a person may have wanted rid of when they forgot something, and where that still stands."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from refold.memory import echoes, forgetting, masking
from refold.memory.literals import Literals
from refold.memory.search.phrases import Phrase
from refold.store import records
from refold.store.database import Database
from refold.store.log import Entry
from refold.store.records import Record, Source

_MOST_GUESSES = 4
_SHORTEST = 4  # characters
_WORD = re.compile(r"""(?:(?<!\S)-\w)?([^\s"'`=:,;()<>\[\]{}]+)""")  # without the flag of `-pSECRET`
_LIKE_A_PASSWORD = re.compile(r"(?![0-9a-f-]+$)(?=.*\d)(?=.*[^\W\d])[^/.]{7,64}")


class Holders(NamedTuple):
    text: str
    entries: list[Entry]
    records: list[Record]  # versions


def likely_secrets(texts: Iterable[tuple[Source, str]], query: str) -> list[str]:
    """What was searched for, what masking would hide, and words like passwords outside tools' output."""
    sought: list[str] = []
    masked: list[str] = []
    guessed: list[str] = []
    phrase = Phrase(words) if (words := query.strip('"“” ')) else None
    for source, text in texts:
        if phrase and (span := phrase.find(text)):
            sought.append(text[slice(*span)])
        masked += masking.secrets_in(text)
        if source != "tool":
            guessed += filter(_LIKE_A_PASSWORD.fullmatch, (word.rstrip(".") for word in _WORD.findall(text)))
    found = dict.fromkeys([*sought, *masked, *guessed])
    return [text for text in found if _SHORTEST <= len(text) <= forgetting.MAX_TEXT_CHARACTERS][
        :_MOST_GUESSES
    ]


def holders(database: Database, scope: str, texts: Sequence[str]) -> list[Holders]:
    """For each text, what `forget_text` would change."""
    if not texts:
        return []
    with database.read() as connection:
        suspects = list(echoes.suspects(connection, scope, Literals(texts)))
        written = records.all_in(connection, scope)
    return [
        Holders(
            text,
            [entry for entry in suspects if literal.blanked_body(entry.body or b"")],
            [record for record in written if forgetting.blanked_record(record, literal, in_keys) != record],
        )
        for text in texts
        for literal, in_keys in [forgetting.literals_of(text)]
    ]
