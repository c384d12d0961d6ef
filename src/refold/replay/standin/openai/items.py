"""Chat messages and Responses items, reduced to what the rules, the cache and the bill need."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_intdigest

from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.memory import by_bytes
from refold.replay.standin.script import Call, Json
from refold.replay.standin.tokens import count_pages, count_tokens

T = TypeVar("T")

# Opens the `encrypted_content` of a compaction that replaces all before it, unlike an explicit one.
REPLACES_HISTORY = "gAAA"
_NOT_IN_PROMPT = ("id", "status", "type", "prompt_cache_breakpoint", "cache_control")


class InputItem(msgspec.Struct, frozen=True, gc=False):
    kind: str
    digest: int
    tokens: int
    role: str = ""
    id: str = ""
    call_id: str = ""
    calls: tuple[str, ...] = ()  # the ids of a chat message's tool calls
    pages: int = 0
    is_async: bool = False
    is_breakpoint: bool = False
    is_marked: bool = False  # for Claude's cache, behind a gateway
    replaces_history: bool = False
    user_text: str = ""
    tools: tuple[Json, ...] = ()  # each declared tool's type, name and namespace


def decode_body(call: Call, shape: type[T]) -> T:
    return _checked(lambda: msgspec.json.decode(call.content, type=shape))


def read_items(raws: list[Raw]) -> list[InputItem]:
    return _checked(lambda: list(map(_read_item, raws)))


def read_head(tools: Raw, instructions: str | None = None) -> list[InputItem]:
    """What comes before the history, as items, so that the cache treats it alike."""
    head = [_checked(lambda: _read_tools(tools))]
    return [*head, to_item({"role": "system", "content": instructions})] if instructions else head


def to_item(item: Json) -> InputItem:
    kind, role = str(item.get("type") or "message"), str(item.get("role") or "")
    content = item.get("content") or item.get("output")
    if isinstance(content, str):
        content = [{"text": content}]
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    plain = _plain({**item, "content": content, "output": None})
    return InputItem(
        kind,
        xxh3_64_intdigest(msgspec.json.encode([kind, plain], order="sorted")),
        count_tokens(item),
        role=role,
        id=str(item.get("id") or ""),
        call_id=str(item.get("call_id") or item.get("tool_call_id") or item.get("approval_request_id") or ""),
        calls=tuple(call["id"] for call in item.get("tool_calls") or ()),
        pages=sum(map(count_pages, parts)),
        is_async=bool(item.get("async")),
        is_breakpoint=any(part.get("prompt_cache_breakpoint") for part in parts),
        is_marked=any(holder.get("cache_control") for holder in (item, *parts)),
        replaces_history=kind == "compaction"
        and str(item.get("encrypted_content")).startswith(REPLACES_HISTORY),
        user_text="\n".join(part["text"] for part in parts if part.get("text")) if role == "user" else "",
        tools=tuple(_declared(item.get("tools") or [])),
    )


def _checked(read: Callable[[], T]) -> T:
    try:
        return read()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.DecodeError) as error:
        raise BrokenRule(f"The request body is not valid: {error!r}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(part) for part in value]
    if isinstance(value, dict):
        return {
            name: part if name == "tools" else _plain(part)
            for name, part in value.items()
            if name not in _NOT_IN_PROMPT and part not in (None, [], "")
        }
    return value


def _declared(tools: list[Json], namespace: str | None = None) -> Iterator[Json]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _declared(tool["tools"], tool["name"])
        else:
            yield {"type": tool.get("type"), "name": tool.get("name"), "namespace": namespace}


@by_bytes
def _read_item(raw: Raw) -> InputItem:
    return to_item(msgspec.json.decode(raw, type=Json))


@by_bytes
def _read_tools(raw: Raw) -> InputItem:
    return to_item({"type": "tools", "tools": msgspec.json.decode(raw, type=list[Json] | None)})
