"""The limits on what memory accepts, and the checks that enforce them."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Final, cast, get_args

from refold.errors import InvalidInput
from refold.store.log import UNSTORABLE
from refold.store.records import Kind
from refold.wire.chain import REF_LENGTH

MAX_RECORD_CHARACTERS = 4_000
MAX_NOTE_CHARACTERS = 1_000  # a quote, or the reason for a correction
MAX_QUERY_CHARACTERS = 2_000  # any string is a valid query, so the rest is ignored
MAX_HITS = 1_000
MAX_KEY_CHARACTERS = 100
MAX_TAGS, MAX_TAG_CHARACTERS = 20, 200

KINDS: tuple[str, ...] = get_args(Kind)
FILE: Final = "file"  # the kind of the memory tool's records

When = datetime | date | str | float

_LONGEST_WORD = 200  # no more is read of a kind, a ref or a time
_LATEST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_TAG_NAME = re.compile(r"[\w./-]{1,64}")
_REF = re.compile(rf"[0-9a-f]{{{REF_LENGTH},32}}")


def check_storable(text: object, name: str, limit: int) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"{name} must be a string, not {type(text).__name__}")
    if len(text) > limit:
        raise InvalidInput(f"{name} has {len(text):,} characters, and the limit is {limit:,}")
    if UNSTORABLE.search(text):
        raise InvalidInput(f"{name} holds a NUL or a byte that is not text")
    return text


def check_record_text(text: object) -> str:
    if stripped := check_storable(text, "a record", MAX_RECORD_CHARACTERS).strip():
        return stripped
    raise InvalidInput("a record cannot be empty")


def check_note(text: object, name: str) -> str | None:
    return None if text is None else check_storable(text, name, MAX_NOTE_CHARACTERS).strip() or None


def check_kind(kind: object, allowed: tuple[str, ...] = KINDS) -> str:
    name = re.sub("[ -]", "_", kind[:_LONGEST_WORD].lower()) if isinstance(kind, str) else None
    if name is None or name not in allowed:
        raise InvalidInput(f"{_shown(kind)} is not a kind; use one of {', '.join(allowed)}")
    return name


def check_record_kind(kind: object) -> Kind:
    return cast(Kind, check_kind(kind))


def check_key(key: object) -> str | None:
    """Case and spacing do not matter, and a model that writes shipping_address means "shipping address"."""
    if key is None:
        return None
    name = as_key(check_storable(key, "a key", MAX_KEY_CHARACTERS))
    if not name or not name.isprintable():
        raise InvalidInput('a key is a short name, such as "shipping address"')
    return name


def as_key(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())


def check_tags(tags: object) -> dict[str, str]:
    if tags is None:
        return {}
    if not isinstance(tags, Mapping) or len(tags) > MAX_TAGS:
        raise InvalidInput(f'tags are up to {MAX_TAGS} names with their values, such as {{"crm": "4411"}}')
    for name in tags:
        if not isinstance(name, str) or not _TAG_NAME.fullmatch(name):
            raise InvalidInput(f"the tag {_shown(name)} needs a name of up to 64 letters, digits or _ . / -")
    return {name: check_storable(tags[name], f"the tag {name}", MAX_TAG_CHARACTERS) for name in sorted(tags)}


def check_count(value: object, name: str, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1 or (most and value > most):
        raise InvalidInput(f"{name} must be a whole number from 1" + (f" to {most:,}" if most else " up"))
    return value


def check_query(query: object) -> str:
    if not isinstance(query, str):
        raise InvalidInput(f"a query must be a string, not {type(query).__name__}")
    return UNSTORABLE.sub(" ", query[:MAX_QUERY_CHARACTERS])


def check_ref(ref: object) -> str:
    """A ref as people and models copy it: perhaps in brackets or capitals. A `Record` gives its id."""
    text = str(ref)[:_LONGEST_WORD].strip().strip("[]#").lower()
    if not _REF.fullmatch(text):
        raise InvalidInput(f"{_shown(ref)} is not a ref or a record's id, which have {REF_LENGTH} hex digits")
    return text


def check_session(session: object) -> str:
    return check_storable(session, "a session's id", 200)


def timestamp(when: When, *, end_of_day: bool = False) -> float:
    """Seconds since the epoch. A time without a zone is UTC."""
    try:
        seconds = _seconds(when, end_of_day)
    except (ValueError, TypeError, OverflowError):
        seconds = -1
    if not 0 <= seconds < _LATEST_TIME:
        raise InvalidInput(
            f"{_shown(when)} is not a time: give a datetime, ISO text (2026-03-01) or seconds since 1970"
        )
    return seconds


def _seconds(when: When, end_of_day: bool) -> float:
    if isinstance(when, str):
        when = (
            date.fromisoformat(when)
            if len(when) <= len("2026-03-01")
            else datetime.fromisoformat(when[:_LONGEST_WORD])
        )
    if isinstance(when, datetime):
        return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()
    if isinstance(when, date):
        return datetime.combine(when, (datetime.max if end_of_day else datetime.min).time(), UTC).timestamp()
    return float(when)


def _shown(value: object) -> str:
    return ascii(value[:60] if isinstance(value, str) else value)[:60]
