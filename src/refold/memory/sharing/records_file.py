"""The file that a team shares: a list item for each record. It is sorted, so a diff shows only news."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from refold.errors import InvalidInput
from refold.memory import inputs
from refold.memory.masking import mask
from refold.memory.service import Memory
from refold.memory.sharing.merging import SharedRecord, shared_records
from refold.store import records

MARK = "<!-- refold records"

_OPENING = f"""\
{MARK} 1. Take them in with `refold import THIS_FILE`. To add one, add a list item. -->
# Project memory
"""
_KINDS = {f"{kind.replace('_', ' ').capitalize()}s": kind for kind in inputs.KINDS}
_ORIGINS = {"agent": "by an agent", "tool": "from tool output"}
# Outside code, HTML and images could hide a record's words from a reviewer, or pass for its details.
_MARKUP = re.compile(r"`[^`\n]*+`|(?<!\\)(\\*+)(<|!\[)")
_DETAIL = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^;"]++)++')
_IDS = re.compile(r"[0-9a-f]{12}(?: [0-9a-f]{12})*+")


def write(memory: Memory, scope: str, *, verbatim: bool = False) -> Iterator[bytes]:
    with memory.database.read() as connection:
        shared = shared_records(records.all_in(connection, scope))
    yield _OPENING.encode()
    for heading, kind in _KINDS.items():
        items = sorted(_item(each, verbatim) for each in shared if each.kind == kind)
        if items:
            yield f"\n## {heading}\n\n{''.join(items)}".encode()


def _item(record: SharedRecord, verbatim: bool) -> str:
    def shown(text: str) -> str:
        return text if verbatim else mask(text)

    def as_json(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")

    details = ["pinned" * record.pinned, _ORIGINS.get(record.origin, "")]
    if record.key:
        details.append(f"key {as_json(shown(record.key))}")
    if record.tags:
        details.append(f"tags {as_json({name: shown(value) for name, value in record.tags.items()})}")
    if record.expires is not None:
        moment = datetime.fromtimestamp(record.expires, UTC).isoformat()
        details.append(f"expires {moment.removesuffix('T00:00:00+00:00')}")
    details += [f"id {record.id}", f"replaces {' '.join(record.replaces)}" * bool(record.replaces)]
    text = _MARKUP.sub(
        lambda found: f"{found[1] * 2}\\{found[2]}" if found[2] else found[0], shown(record.text)
    )
    first, *rest = [*re.split(r"\r\n?|\n", text), f"<sub>{'; '.join(filter(None, details))}</sub>"]
    return f"- {first}\n" + "".join(f"  {line}\n" if line else "\n" for line in rest)


def read(text: str, name: str) -> list[SharedRecord]:
    if not text.startswith(f"{MARK} 1."):
        raise InvalidInput(f"{name} was written by a newer refold; upgrade refold")
    found = []
    for number, kind, lines in _items(text.split("\n"), name):
        try:
            found.append(_record(kind, lines, f"{name}, line {number}"))
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{name}, line {number}: {str(error)[:200]}") from None
    return found


def _items(lines: Iterable[str], name: str) -> list[tuple[int, str, list[str]]]:
    items: list[tuple[int, str, list[str]]] = []
    kind, in_item = "fact", False
    for number, line in enumerate(lines, 1):
        if line.startswith(("- ", "* ")):
            items.append((number, kind, [line[2:]]))
            in_item = True
        elif in_item and (line.startswith(("  ", "\t")) or not line.strip()):
            items[-1][2].append(line.removeprefix("  " if line.startswith("  ") else "\t"))
        elif line.startswith("## ") and line[3:].strip().capitalize() in _KINDS:
            kind, in_item = _KINDS[line[3:].strip().capitalize()], False
        elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise InvalidInput(f"{name}, line {number}: a merge conflict has yet to be resolved")
        elif line.startswith("## "):
            raise InvalidInput(f"{name}, line {number}: a heading is one of {', '.join(_KINDS)}")
        elif line.strip() and (items or not line.startswith(("<!--", "# "))):
            raise InvalidInput(f"{name}, line {number}: begin a record with '- ', and indent its other lines")
    return items


def _record(kind: str, lines: list[str], place: str) -> SharedRecord:
    text, _, last = "\n".join(lines).rstrip().rpartition("\n")
    has_details = last.strip().startswith("<sub>")
    text = _MARKUP.sub(_unescaped, text if has_details else f"{text}\n{last}")
    record = SharedRecord(inputs.check_record_text(text), kind, place)
    for detail in _DETAIL.findall(last.strip()[5:].removesuffix("</sub>")) if has_details else ():
        word, _, value = detail.strip().partition(" ")
        if origin := next((each for each, words in _ORIGINS.items() if words == detail.strip()), None):
            record.origin = origin
        elif word == "pinned":
            record.pinned = True
        elif word == "key":
            record.key = inputs.check_key(json.loads(value))
        elif word == "tags":
            record.tags = inputs.check_tags(json.loads(value))
        elif word == "expires":
            record.expires = inputs.timestamp(value)
        elif word == "id" and _IDS.fullmatch(value) and " " not in value:
            record.id = value
        elif word == "replaces" and _IDS.fullmatch(value):
            record.replaces = value.split()
        else:
            raise InvalidInput(f"{detail.strip()[:60]!a} is not a detail of a record")
    return record


def _unescaped(found: re.Match[str]) -> str:
    return found[1][: len(found[1]) // 2] + found[2] if found[2] and len(found[1]) % 2 else found[0]
