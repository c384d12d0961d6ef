"""Messages of any dialect as cards of escaped text, in which each ref is a link to its original."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, assert_never

import msgspec
from markupsafe import Markup

from refold.memory.reading import speaker
from refold.memory.search.phrases import highlights
from refold.memory.search.query import parse
from refold.memory.sources import message_of
from refold.store import records, sessions
from refold.store.log import Entry
from refold.ui.formats import marked
from refold.ui.site import Site
from refold.wire.chain import REF_LENGTH, ref_of
from refold.wire.message import Attachment, Message, Other, Part, Result, Summary, Text, Thinking, ToolCall

_REF = re.compile(rf"\b[0-9a-f]{{{REF_LENGTH}}}\b")
_SECTION = re.compile(r"^(?=## )", re.MULTILINE)
_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
_OPEN_LINES, _OPEN_CHARACTERS = 14, 2_000


@dataclass(frozen=True)
class ShownBlock:
    kind: str
    label: str = ""
    head: Markup = field(default_factory=Markup)
    rest: Markup = field(default_factory=Markup)  # shown on request
    more: int = 0  # characters in `rest`
    picture: str | None = None


@dataclass(frozen=True)
class Card:
    speaker: str
    blocks: list[ShownBlock]
    ref: str | None = None
    origin: str = "log"
    tokens: int | None = None


class Typesetter:
    """`citing` are the texts that may hold refs. Other runs of hex digits, such as commits, stay plain."""

    def __init__(
        self, site: Site, citing: Iterable[str] = (), *, whole: bool = False, query: str = ""
    ) -> None:
        candidates = sorted({ref for text in citing for ref in _REF.findall(text)})
        with site.database.read() as connection:
            known = sessions.logged_refs(connection, candidates) | set(
                records.with_ids(connection, candidates)
            )
        self._links = {
            ref: Markup('<a class="ref" href="{}">{}</a>').format(site.link("refs", ref), ref)
            for ref in known
        }
        self._whole = whole
        self._sought = parse(query) if query else None

    def entry(self, entry: Entry) -> Card:
        if message := message_of(entry):
            return self.card(message, ref_of(entry.id))
        return Card(entry.role, [], ref_of(entry.id), "forgotten")

    def card(self, message: Message, ref: str | None, origin: str = "log", tokens: int | None = None) -> Card:
        blocks = [block for part in message.parts for block in self._blocks(part, origin == "checkpoint")]
        whose = speaker(message)
        is_refolds = whose == "host" and origin != "log"
        return Card(message.role if is_refolds else whose, blocks, ref, origin, tokens)

    def block(self, kind: str, text: str, label: str = "") -> ShownBlock:
        end = len(text) if self._whole else _end_of_head(text)
        # A browser collapses everything on Back, so what a reader may leave by is never collapsed.
        if self._links and not self._links.keys().isdisjoint(_REF.findall(text, end)):
            end = len(text)
        head, rest = text[:end].removesuffix("\n"), text[end:]
        return ShownBlock(kind, label, self._linked(head), self._linked(rest), len(rest))

    def _blocks(self, part: Part, in_checkpoint: bool) -> Iterator[ShownBlock]:
        match part:
            case Text():
                yield self.block("text", part.text)
            case Thinking():
                yield self.block("thinking", part.text or "(sealed by the provider)", "thinking")
            case ToolCall():
                yield self.block("call", outline(part.input), part.name)
            case Result():
                yield from self._sections(part.text) if in_checkpoint else [self._result(part)]
                yield from map(self._attachment, part.attachments)
            case Attachment():
                yield self._attachment(part)
            case Summary():
                yield self.block("text", part.text or "(sealed by the provider)", "the provider's summary")
            case Other():
                yield self.block("output", outline(part.block), "other")
            case _:
                assert_never(part)

    def _result(self, result: Result) -> ShownBlock:
        return (
            self.block("failed", result.text, "failed")
            if result.failed
            else self.block("output", result.text)
        )

    def _sections(self, text: str) -> Iterator[ShownBlock]:
        for section in filter(None, _SECTION.split(text)):
            heading, _, body = section.partition("\n") if section.startswith("## ") else ("", "", section)
            yield self.block("section", body, heading.removeprefix("## "))

    def _attachment(self, attachment: Attachment) -> ShownBlock:
        if picture := _picture(attachment.block):
            return ShownBlock("text", attachment.kind, picture=picture)
        return self.block("output", attachment.text or "(not shown here; it is in the JSON)", attachment.kind)

    def _linked(self, text: str) -> Markup:
        spans = highlights(text, self._sought.phrases, self._sought.words) if self._sought else ()
        html = str(marked(text, spans))
        return Markup(
            _REF.sub(lambda found: self._links.get(found[0], found[0]), html) if self._links else html
        )


def outline(value: Any) -> str:
    """A call's input with its strings as they are, so that code and commands can be read."""
    if isinstance(value, Mapping):
        texts = {name: item if isinstance(item, str) else as_json(item) for name, item in value.items()}
        return "\n".join(name + (":\n" if "\n" in text else ": ") + text for name, text in texts.items())
    return value if isinstance(value, str) else as_json(value)


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _end_of_head(text: str) -> int:
    end = sum(map(len, text[:_OPEN_CHARACTERS].splitlines(keepends=True)[:_OPEN_LINES]))
    if end == _OPEN_CHARACTERS:  # not in the middle of a word, which might be a ref
        end = text.rfind("\n", end // 2, end) + 1 or text.rfind(" ", end // 2, end) + 1 or end
    return end if len(text) - end > _OPEN_CHARACTERS // 10 else len(text)


def _picture(block: Mapping[str, Any]) -> str | None:
    """Only a picture that the message itself holds: the page fetches nothing."""
    for value in (f"data:{block.get('media_type')};base64,{block.get('data')}", *block.values()):
        if isinstance(value, str) and _PICTURE.fullmatch(value):
            return value
        if isinstance(value, Mapping) and (found := _picture(value)):
            return found
    return None
