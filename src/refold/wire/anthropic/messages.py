"""The Messages API as a dialect."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from refold.wire.anthropic import blocks, caching, context
from refold.wire.anthropic.stream import AnthropicRelay, is_hidden, to_reply
from refold.wire.charges import NO_CHARGES, Charges
from refold.wire.dialect import (
    CacheMarks,
    Compaction,
    Dialect,
    Endpoint,
    ModelReply,
    Preamble,
    Raw,
    Refusal,
    Relay,
    Request,
    SideCall,
    ToolChoice,
    Window,
    canonical,
    field,
    split_list,
    thinking_type,
    with_fields,
)
from refold.wire.message import Attachment, Json, Message, Result, Summary, Text, ToolCall, input_text
from refold.wire.openai import errors as openai_errors
from refold.wire.size import tokens_in
from refold.wire.splitting import split_messages

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_TOO_LONG = re.compile(r"prompt is too long(?:: (\d+) tokens > (\d+))?|prompt_too_long|Input is too long")
_TOO_MANY_ATTACHMENTS = re.compile(r"too (?:many|much) (?:images|media)|maximum of \d+ (?:PDF|images)", re.I)
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 403: "permission_error"}
_ERROR_TYPES |= {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}

_WITH_FREE_CODE = ("web_search", "web_fetch")  # beside these tools, code execution is not billed
_FREE_DECLINES = (None, "cyber", "cryptanalysis", "general_harms")
_TOOL_CHOICES: dict[str, ToolChoice] = {"any": "any", "tool": "named", "none": "none"}


class AnthropicMessages(Dialect):
    name = provider = "anthropic"
    has_hour_cache = True
    cited_result_mark = '"search_result"'
    compactions = (context.ON_DEMAND, context.THRESHOLD)

    def endpoint(self, path: str) -> Endpoint | None:
        if path.endswith("/v1/messages"):
            return "generate"
        return "count" if path.endswith("/v1/messages/count_tokens") else None

    def parse(self, content: bytes, path: str) -> Request:
        fields, history = split_messages(content)
        thread = field(fields, "thread", {})
        fields.pop("thread", None)  # a thread is append-only, so it could never be folded
        return Request(
            fields,
            history,
            _preamble(bytes(fields.get("system", b"null")), bytes(fields.get("tools", b"null"))),
            model=msgspec.json.decode(fields["model"], type=str),
            stream=field(fields, "stream") is True,
            structured=bool(
                field(fields, "output_config", {}).get("format") or field(fields, "output_format")
            ),
            remote_history=thread.get("type") == "continue",
            compacts_itself=context.clients_compaction(fields),
            long_cache=field(fields, "cache_control", {}).get("ttl") == caching.LONG,
            tool_choice=_TOOL_CHOICES.get(field(fields, "tool_choice", {}).get("type"), "auto"),
            can_drop_thinking=thinking_type(fields) == "adaptive",
            manual_thinking=thinking_type(fields) == "enabled",
        )

    def ask_for_history(self, request: Request) -> tuple[int, bytes]:
        message = "refold keeps no message threads: send the whole history."
        return 404, _error(404, message, details={"error_code": "thread_not_found"})

    def render(self, request: Request, window: Window, headers: Mapping[str, str]) -> tuple[bytes, Json]:
        body: Json = dict(request.fields)
        plan = caching.plan_markers(request, window)
        if plan.lengthen_preamble:
            body |= _with_long_markers(bytes(body.get("system", b"null")), bytes(body.get("tools", b"null")))
        if window.tools:
            own = [
                {"name": t.name, "description": t.description, "input_schema": t.schema} for t in window.tools
            ]
            body["tools"] = [*(split_list(body["tools"]) if request.preamble.tool_names else ()), *own]
        if plan.preamble:
            name = "system" if field(request.fields, "system") else "tools"
            marked = blocks.blocks_of(msgspec.json.decode(msgspec.json.encode(body.get(name))))
            body[name] = caching.with_marker(marked, plan.preamble)
        body["messages"] = caching.marked_messages(window.pieces, plan)
        if window.altered:
            _join_split_results(body["messages"], window)
        if window.question:
            messages = body["messages"]
            # A system message must be last or precede a reply.
            at = len(messages) - (window.pieces[-1].shape.role == "system")
            messages.insert(at, Raw(window.question.raw))
        betas = context.adapt(body, request.fields, window)
        if window.drop_stale_thinking:
            binding = {"prefix_mismatch_behavior": "drop_block"}
            body["thinking"] = {**field(request.fields, "thinking"), "block_binding": binding}
            betas.append(_BINDING_BETA)
        return msgspec.json.encode(body), _with_betas(headers, betas)

    def following(self, request: Request, reply: ModelReply) -> Request:
        container, asked = reply.body.get("container"), field(request.fields, "container")
        if not isinstance(container, dict) or not (started := container.get("id")):
            return request
        return with_fields(
            request, container={**asked, "id": started} if isinstance(asked, dict) else started
        )

    def cache_marks(self, request: Request, window: Window) -> CacheMarks:
        return caching.cache_marks(request, window, caching.plan_markers(request, window))

    def compaction_call(
        self,
        method: Compaction,
        request: Request,
        window: Window,
        headers: Mapping[str, str],
        instructions: str,
    ) -> SideCall:
        fields, beta = context.compaction_fields(method, request.fields, instructions)
        asked = _with_betas(headers, [beta])
        content, changed = self.render(
            msgspec.structs.replace(request, fields=fields), window, {**headers, **asked}
        )
        return SideCall("compaction", content, asked | changed)

    def read(self, message: Json) -> Message:
        return blocks.read(message)

    def essence(self, message: Json) -> Any:
        return blocks.essence(message)

    def markers(self, message: Json) -> tuple[str, ...]:
        return caching.lifetimes(blocks.blocks_of(message.get("content")))

    def unmarked(self, message: Json) -> Json:
        return caching.without_markers(message)

    def user_turn(self, parts: Sequence[Text | Attachment]) -> Json:
        content = [blocks.text_block(part.text) if isinstance(part, Text) else part.block for part in parts]
        return {"role": "user", "content": content}

    def appended(self, message: Json, text: str, *, to_result: bool) -> Json | None:
        return {**message, "content": blocks.appended(blocks.blocks_of(message["content"]), text, to_result)}

    def instructions(self, originals: Sequence[Json]) -> list[Json]:
        return blocks.merged_instructions(originals)

    def calls(self, calls: Sequence[ToolCall]) -> list[Json]:
        content = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input} for call in calls
        ]
        return [{"role": "assistant", "content": content}]

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [{"role": "user", "content": [blocks.result_block(result) for result in results]}]

    def summary_turn(self, summary: Summary) -> Json:
        block = {key: value for key, value in blocks.unmarked(summary.block).items() if value is not None}
        return {"role": "assistant", "content": [block]}

    def without_thinking(self, message: Json) -> Json | None:
        kept = [
            block for block in blocks.blocks_of(message["content"]) if block["type"] not in blocks.THINKING
        ]
        return {**message, "content": kept} if kept else None

    def rewrite(self, message: Json, change: Callable[[str], str], *, attachments: bool = True) -> Json:
        original = blocks.blocks_of(message.get("content") or None)
        content = blocks.rewritten(original, change, attachments)
        return message if content == original else {**message, "content": content}

    def with_results(self, message: Json, texts: Mapping[str, str]) -> Json:
        content = [
            blocks.with_text(block, texts[block["tool_use_id"]])
            if block["type"] == "tool_result" and block["tool_use_id"] in texts
            else block
            for block in blocks.blocks_of(message["content"])
        ]
        return {**message, "content": content}

    def citable_stub(self, attachment: Attachment, text: str) -> Attachment | None:
        stub = blocks.citable_stub(attachment.block, text)
        return Attachment("document", stub, text) if stub else None

    def result_stubs(self, message: Json, text: str) -> list[Attachment]:
        stubs = (blocks.citable_stub(block, text) for block in blocks.citable_results(message))
        return [Attachment("document", stub, text) for stub in stubs if stub]

    def reply(self, content: bytes) -> ModelReply:
        return to_reply(msgspec.json.decode(content, type=dict))

    def charges(self, request: Request, reply: ModelReply) -> Charges:
        body, content = reply.body, reply.body["content"] or ()
        declines = [block.get("trigger") for block in content if block["type"] == "fallback"]
        declines += [body.get("stop_details")] if body.get("stop_reason") == "refusal" else []
        if not (declines or body.get("container")):
            return NO_CHARGES
        ran_code = any(block["type"].endswith("code_execution_tool_result") for block in content)
        return Charges(
            unpriced_tool=ran_code and request.preamble.tool_names.isdisjoint(_WITH_FREE_CODE),
            free_declines=tuple(
                isinstance(why, dict) and why.get("category") in _FREE_DECLINES for why in declines
            ),
        )

    def shown(self, passes: Sequence[ModelReply], hidden: Collection[str]) -> ModelReply:
        content = [
            block for reply in passes for block in reply.body["content"] if not is_hidden(block, hidden)
        ]
        body = {**passes[-1].body, "content": content}
        if passes[-1].awaits_results and not any(block["type"] == "tool_use" for block in content):
            body["stop_reason"] = "end_turn"
        return to_reply(body)

    def relay(self, request: Request, hidden: Collection[str]) -> Relay:
        return AnthropicRelay(hidden)

    def refusal(self, status: int, content: bytes) -> Refusal | None:
        text = content.decode(errors="replace")
        if status == 413 or (status == 400 and _TOO_MANY_ATTACHMENTS.search(text)):
            return Refusal("too_large")
        if status == 400 and (found := _TOO_LONG.search(text)):
            return Refusal("too_long", *(int(number) for number in found.groups() if number))
        # Local servers and gateways speak this format, but word an overflow in their own way.
        return openai_errors.refusal(status, content) if status == 400 else None

    def error(self, status: int, message: str) -> bytes:
        return _error(status, message)


def _with_betas(headers: Mapping[str, str], needed: Sequence[str]) -> Json:
    present = headers.get("anthropic-beta", "")
    missing = [beta for beta in needed if beta not in present]
    return {"anthropic-beta": ",".join(filter(None, [present, *missing]))} if missing else {}


def _error(status: int, message: str, **extra: Json) -> bytes:
    error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message, **extra}
    return msgspec.json.encode({"type": "error", "error": error})


@lru_cache(maxsize=64)
def _preamble(raw_system: bytes, raw_tools: bytes) -> Preamble:
    system = blocks.blocks_of(msgspec.json.decode(raw_system) or None)
    tools = msgspec.json.decode(raw_tools, type=list[dict[str, Any]] | None) or []
    parts = {"system": list(map(blocks.unmarked, system)), "tools": list(map(blocks.unmarked, tools))}
    # A deferred tool is no part of the prompt until a result loads it.
    loaded = [tool for tool in parts["tools"] if not tool.get("defer_loading")]
    return Preamble(
        body=msgspec.json.encode({name: value for name, value in parts.items() if value}),
        digest=hashlib.sha256(canonical([parts["system"], loaded])).hexdigest()[:32],
        tokens=tokens_in("".join(block["text"] for block in system) + input_text(loaded)),
        tool_names=frozenset(tool.get("name") or tool["type"] for tool in tools),
        markers=caching.lifetimes([*tools, *system]),
        marked=caching.marked_prefixes(tools, system),
    )


@lru_cache(maxsize=64)
def _with_long_markers(raw_system: bytes, raw_tools: bytes) -> dict[str, Raw]:
    fields = {"system": msgspec.json.decode(raw_system), "tools": msgspec.json.decode(raw_tools)}
    lists = {name: value for name, value in fields.items() if isinstance(value, list)}
    return {name: Raw(msgspec.json.encode(caching.lengthened(value))) for name, value in lists.items()}


def _join_split_results(messages: list[Raw | Json], window: Window) -> None:
    """All results of one reply belong in one message, also when refold gave some and the client others."""
    shapes = [piece.shape for piece in window.pieces]
    for index in range(len(shapes) - 1, 0, -1):
        first, second = shapes[index - 1], shapes[index]
        if first.role == second.role == "user" and first.closes and (second.closes or second.leaves_running):
            pair = msgspec.json.decode(msgspec.json.encode(messages[index - 1 : index + 1]))
            content = [block for message in pair for block in blocks.blocks_of(message["content"])]
            content.sort(key=lambda block: block["type"] != "tool_result")
            messages[index - 1 : index + 1] = [{**pair[1], "content": content}]
