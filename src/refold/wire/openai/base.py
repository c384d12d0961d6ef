"""What the two dialects do alike."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import msgspec

from refold.wire.dialect import (
    Dialect,
    ModelReply,
    Raw,
    Refusal,
    Request,
    ToolChoice,
    Window,
    field,
    split_list,
)
from refold.wire.message import Json, Summary, ToolSpec
from refold.wire.openai import errors
from refold.wire.openai.content import plain

_RETENTIONS = {"12h": 43_200, "24h": 86_400}
_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")


class OpenAIDialect(Dialect):
    provider = "openai"

    @abstractmethod
    def function(self, definition: Json) -> Json:
        """A function as `tools` and `tool_choice` list it."""

    def with_tools(self, holder: Mapping[str, Raw], window: Window) -> Json:
        """A request or an item with refold's tools after the client's."""
        declared = split_list(holder["tools"]) if bytes(holder.get("tools", b"null")) != b"null" else []
        strictness = self.strictness(declared, window)
        closed = {"additionalProperties": False} if strictness.get("strict") else {}
        added = [
            self.function(
                {"name": t.name, "description": t.description, "parameters": t.schema | closed, **strictness}
            )
            for t in window.tools
        ]
        return {**holder, "tools": [*declared, *added]}

    def strictness(self, declared: Sequence[Raw], window: Window) -> Json:
        """What refold's tools say of `strict`."""
        if not window.profile.strict_must_agree or not declared:
            return {"strict": False}
        tool = msgspec.json.decode(declared[0])
        return {name: value for name, value in (tool.get("function") or tool).items() if name == "strict"}

    def allowing(self, fields: Mapping[str, Raw], own: Sequence[ToolSpec]) -> Json:
        """The `tool_choice` to set. A free choice among some tools takes in refold's; a forced one stays."""
        choice = field(fields, "tool_choice")
        if not isinstance(choice, dict) or choice.get("type") != "allowed_tools":
            return {}
        allowed = choice.get("allowed_tools") or choice
        if allowed.get("mode") != "auto" or not allowed.get("tools"):
            return {}
        allowed["tools"] += [self.function({"name": tool.name}) for tool in own]
        return {"tool_choice": choice}

    def instructions(self, originals: Sequence[Json]) -> list[Json]:
        return list(originals)

    def summary_turn(self, summary: Summary) -> Json:
        item: Json = plain(summary.block, without=("created_by",))
        return item

    def billed(self, reply: ModelReply) -> Json:
        tier = reply.body.get("service_tier")
        return {**reply.usage, "service_tier": tier} if reply.usage and isinstance(tier, str) else reply.usage

    def retention(self, request: Request, reply: ModelReply) -> int:
        named = reply.body.get("prompt_cache_retention") or _cache_lifetime(request.fields)
        return _RETENTIONS.get(str(named), 0)

    def refusal(self, status: int, content: bytes) -> Refusal | None:
        return errors.refusal(status, content)

    def error(self, status: int, message: str) -> bytes:
        return errors.error_body(status, message)


def model_of(fields: Mapping[str, Raw], path: str) -> str:
    """Azure may name it only in the path, and a local server or a stored prompt needs no name."""
    deployment = _AZURE_DEPLOYMENT.search(path)
    model = field(fields, "model", deployment[1] if deployment else "")
    if not isinstance(model, str):
        raise TypeError("model must be a string")
    return model


def is_structured(text_format: Json | None) -> bool:
    return (text_format or {}).get("type") not in (None, "text")


def wants_long_cache(fields: Mapping[str, Raw]) -> bool:
    return str(_cache_lifetime(fields)) in _RETENTIONS


def _cache_lifetime(fields: Mapping[str, Raw]) -> object:
    return field(fields, "prompt_cache_options", {}).get("ttl") or field(fields, "prompt_cache_retention")


def tool_choice(fields: Mapping[str, Raw]) -> ToolChoice:
    choice = field(fields, "tool_choice") or field(fields, "function_call", "auto")
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        return "auto" if (choice.get("allowed_tools") or choice).get("mode") == "auto" else "named"
    return choice if choice in ("auto", "none") else "any" if choice == "required" else "named"
