"""What stands before the history: instructions, tools, and the leading items that hold more of both."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

import msgspec

from refold.wire.dialect import Preamble, Raw, canonical
from refold.wire.history import EncodedHistory
from refold.wire.message import Json, input_text
from refold.wire.openai import gateway
from refold.wire.openai.content import plain
from refold.wire.size import tokens_in

SYSTEM_ROLES = ("system", "developer")
SYSTEM_ITEMS = ("additional_tools", "configuration_update")

_FIELDS = ("instructions", "prompt", "tools", "functions")


class EntryKind(msgspec.Struct, gc=False):
    """What kind of entry this is, read without building its content."""

    type: str | None = None
    role: str | None = None

    @property
    def instructs(self) -> bool:
        return self.role in SYSTEM_ROLES or self.type in SYSTEM_ITEMS


head_of = msgspec.json.Decoder(EntryKind).decode


def split_lead(entries: EncodedHistory) -> tuple[list[Raw], EncodedHistory]:
    lead = list(map(Raw, takewhile(lambda raw: head_of(raw).instructs, entries)))
    return lead, entries[len(lead) :]


def preamble_of(fields: Mapping[str, Raw], history_field: str, lead: Sequence[Raw]) -> Preamble:
    parts: Json = {name: fields[name] for name in _FIELDS if name in fields}
    return _preamble(msgspec.json.encode({**parts, history_field: lead}), history_field)


@lru_cache(maxsize=64)
def _preamble(encoded: bytes, history_field: str) -> Preamble:
    parts = {name: value for name, value in msgspec.json.decode(encoded).items() if value}
    lead = parts.get(history_field, [])
    tools = list(parts.get("functions", ()))
    for holder in (parts, *lead):
        if isinstance(holder.get("tools"), list):
            holder["tools"] = [_without_credentials(tool) for tool in holder["tools"]]
            tools += holder["tools"]
    # A deferred tool is no part of the prompt until a search loads it.
    loaded = [tool for tool in parts.get("tools", ()) if not tool.get("defer_loading")]
    prompt = plain({**parts, "tools": loaded, history_field: [{**item, "id": None} for item in lead]})
    return Preamble(
        body=msgspec.json.encode(parts),
        digest=hashlib.sha256(canonical(prompt)).hexdigest()[:32],
        tokens=tokens_in(input_text([value for value in prompt.values() if value])),
        tool_names=frozenset(_names(tools)),
        markers=tuple(lifetime for holder in (*tools, *lead) for lifetime in gateway.lifetimes(holder)),
    )


def _without_credentials(tool: Json) -> Json:
    """The preamble is stored, and a hosted tool's definition can hold the keys to its server."""
    if tool.get("type") in (None, "function", "custom", "namespace"):
        return tool
    stripped: Json = plain(tool, without=("authorization", "headers", "domain_secrets"))
    return stripped


def _names(tools: Sequence[Any]) -> Iterator[str]:
    for tool in tools:
        definition = tool.get("function") or tool.get("custom") or tool
        yield definition.get("name") or tool["type"]
        if tool.get("type") == "namespace":
            yield from _names(tool["tools"])
