"""Read a request body. Each message is decoded once, however many requests repeat it."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from refold.replay.standin.anthropic.blocks import (
    SentBlock,
    SentMessage,
    read_content,
    read_message,
    read_tool,
    stand_for,
)
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.memory import by_bytes
from refold.replay.standin.models import Model, find_model
from refold.replay.standin.script import Call, Json

_MODEL_IN_PATH = re.compile(
    r"/models?/(?!count-tokens:)(.{1,300}?)(?:/invoke|:rawPredict|:streamRawPredict)$"
)
_ATTRIBUTION = "x-anthropic-billing-header"


class MessagesBody(msgspec.Struct):
    messages: list[Raw]
    model: str = ""
    max_tokens: int | None = None
    system: Raw = Raw(b"null")
    tools: Raw = Raw(b"null")
    stream: bool | None = None
    cache_control: Json | None = None
    thinking: Json | None = None
    tool_choice: Json | None = None
    output_config: Json | None = None
    context_management: Json | None = None
    compaction: Json | None = None
    thread: Json | None = None
    container: str | Json | None = None
    stop_sequences: list[str] | None = None
    speed: str | None = None
    anthropic_beta: list[str] = []
    temperature: Any = None
    top_p: Any = None
    top_k: Any = None


@dataclass(frozen=True)
class Tools:
    loaded: tuple[SentBlock, ...]
    deferred: dict[str, SentBlock]
    names: frozenset[str]
    can_wait: bool
    run_code: bool


@dataclass
class MessagesRequest:
    body: MessagesBody
    model: Model
    betas: frozenset[str]
    tools: Tools
    system: tuple[SentBlock, ...]
    messages: list[SentMessage]

    @property
    def head(self) -> tuple[SentBlock, ...]:
        return self.tools.loaded + self.system

    def blocks(self) -> list[SentBlock]:
        return [*self.head, *[block for message in self.messages for block in message.blocks]]

    def tokens(self) -> int:
        return sum([block.tokens for block in self.blocks()])

    def require_beta(self, beta: str, feature: str) -> None:
        if beta not in self.betas:
            raise BrokenRule(f"{feature}: requires the `anthropic-beta` header `{beta}`")


def read_request(call: Call) -> MessagesRequest:
    try:
        body = _decode_body(call.content)
        tools, system = _read_tools(body.tools), _read_system(body.system)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BrokenRule(f"The request body is not valid: {error}") from None
    if in_path := _MODEL_IN_PATH.search(call.path):
        body.model = in_path[1]
    if not body.model:
        raise BrokenRule("model: Field required")
    messages: list[SentMessage] = []
    try:
        for raw in body.messages:
            messages.append(_read_message(raw))
    except BrokenRule as refusal:
        raise BrokenRule(f"messages.{len(messages)}.{refusal}", code=refusal.code) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BrokenRule(f"messages.{len(messages)}: {error}") from None
    betas = frozenset([*call.headers.get_list("anthropic-beta", split_commas=True), *body.anthropic_beta])
    if tools.deferred:
        messages = [_with_loaded_tools(message, tools) for message in messages]
    return MessagesRequest(body, find_model(body.model), betas, tools, system, messages)


def _with_loaded_tools(message: SentMessage, tools: Tools) -> SentMessage:
    """A deferred tool joins the prefix at the result that refers to it."""
    if not any(block.references for block in message.blocks):
        return message
    blocks = []
    for block in message.blocks:
        loaded = [tools.deferred[name] for name in block.references if name in tools.deferred]
        if loaded:
            whole = stand_for(block.kind, [part.digest for part in (block, *loaded)])
            tokens = block.tokens + sum(tool.tokens for tool in loaded)
            block = msgspec.structs.replace(
                block, digest=whole.digest, cache_key=whole.cache_key, tokens=tokens
            )
        blocks.append(block)
    return SentMessage(message.role, tuple(blocks))


_decode_body = msgspec.json.Decoder(MessagesBody).decode


@by_bytes
def _read_message(raw: Raw) -> SentMessage:
    return read_message(msgspec.json.decode(raw))


@by_bytes
def _read_system(raw: Raw) -> tuple[SentBlock, ...]:
    system = msgspec.json.decode(raw, type=str | list[Json] | None)
    if isinstance(system, list) and system and str(system[0].get("text")).startswith(_ATTRIBUTION):
        system = system[1:]  # Claude Code's attribution line never reaches the model
    try:
        return read_content(system, "system")
    except BrokenRule as refusal:
        raise BrokenRule(f"system{refusal}") from None


@by_bytes
def _read_tools(raw: Raw) -> Tools:
    tools = msgspec.json.decode(raw, type=list[Json] | None) or []
    names = [str(tool["name"]) for tool in tools if "name" in tool]
    if len(set(names)) < len(names):
        raise BrokenRule("tools: Tool names must be unique.")
    return Tools(
        loaded=tuple(read_tool(tool) for tool in tools if not tool.get("defer_loading")),
        deferred={str(tool.get("name")): read_tool(tool) for tool in tools if tool.get("defer_loading")},
        names=frozenset(names),
        can_wait=any(str(tool.get("type")).startswith("wait_") for tool in tools),
        run_code=any(str(tool.get("type")).startswith("code_execution_") for tool in tools),
    )
