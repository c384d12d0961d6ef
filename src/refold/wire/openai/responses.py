"""The Responses API as a dialect."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from itertools import dropwhile, groupby
from typing import Any

import msgspec

from refold.wire.charges import Charges
from refold.wire.dialect import (
    Compaction,
    Endpoint,
    ModelReply,
    OwnCompaction,
    Piece,
    Raw,
    Relay,
    Request,
    SideCall,
    Window,
    canonical,
    field,
    split_object,
    with_fields,
)
from refold.wire.history import EncodedHistory
from refold.wire.message import Attachment, Json, Message, Result, Text, ToolCall
from refold.wire.openai import item_edits, items, responses_reply
from refold.wire.openai.base import (
    OpenAIDialect,
    is_structured,
    model_of,
    tool_choice,
    wants_long_cache,
)
from refold.wire.openai.breakpoints import with_breakpoints
from refold.wire.openai.content import appended, write_arguments, write_content
from refold.wire.openai.preamble import head_of, preamble_of, split_lead
from refold.wire.openai.responses_stream import ResponsesRelay
from refold.wire.shape import Shape
from refold.wire.splitting import split_body

_COMPACT_FIELDS = ("model", "instructions", "tools", "prompt_cache_key")
_ATTACHMENT_TYPES = ("input_image", "input_file", "input_audio", "input_video")
# A reference or a trigger is no more than a type and an id, so longer items need no look.
_BARE_ITEM_BYTES = 200
_UPDATE = "configuration_update"


class Responses(OpenAIDialect):
    name = "responses"
    history_field = "input"
    compactions = (Compaction("compact"),)

    def endpoint(self, path: str) -> Endpoint | None:
        if path.endswith("/responses"):
            return "generate"
        return "count" if path.endswith("/responses/input_tokens") else None

    def parse(self, content: bytes, path: str) -> Request:
        fields, listed = split_body(content, "input")
        lead, history = split_lead(listed or _lone_input(fields.pop("input", Raw(b"null"))))
        bare = [head_of(raw) for raw in history if len(raw) < _BARE_ITEM_BYTES]
        kinds = {head.type or head.role or "item_reference" for head in bare}
        conversation = field(fields, "conversation", "")
        conversation = conversation.get("id") if isinstance(conversation, dict) else conversation
        stored = field(fields, "previous_response_id") or conversation
        remote = bool(stored) or "item_reference" in kinds
        edits = field(fields, "context_management", ())
        return Request(
            fields,
            history,
            preamble_of(fields, "input", lead),
            model=model_of(fields, path),
            stream=field(fields, "stream") is True,
            structured=is_structured(field(fields, "text", {}).get("format")),
            lead=lead,
            remote_history=remote,
            continues=str(stored or ""),
            in_conversation=bool(conversation),
            is_stored=field(fields, "store") is not False,
            compacts_itself=_clients_compaction(kinds, edits),
            long_cache=wants_long_cache(fields),
            tool_choice=tool_choice(fields),
            takes_hidden_turns=not (remote or field(fields, "background")),
        )

    def render(self, request: Request, window: Window, headers: Mapping[str, str]) -> tuple[bytes, Json]:
        body: Json = dict(request.fields)
        window = with_breakpoints(request, window, "input_text")
        lead: list[Raw | Json] = list(request.lead)
        if window.tools:
            holders = [i for i, raw in enumerate(request.lead) if head_of(raw).type == "additional_tools"]
            if holders and not field(request.fields, "tools"):
                lead[holders[0]] = self.with_tools(split_object(request.lead[holders[0]]), window)
            else:
                body = self.with_tools(request.fields, window)
            body |= self.allowing(request.fields, window.tools)
        history = _updates_merged(window.pieces) if window.altered else [Raw(p.raw) for p in window.pieces]
        if entries := [*lead, *history, *([Raw(window.question.raw)] if window.question else [])]:
            body["input"] = entries
        return msgspec.json.encode(body), {}

    def continued(self, request: Request, response_id: str, results: Sequence[Json]) -> Request:
        lead = [*(Raw(msgspec.json.encode(result)) for result in results), *request.lead]
        return msgspec.structs.replace(with_fields(request, previous_response_id=response_id), lead=lead)

    def compaction_call(
        self,
        method: Compaction,
        request: Request,
        window: Window,
        headers: Mapping[str, str],
        instructions: str,
    ) -> SideCall:
        """The endpoint takes no prompt for the summary: its `instructions` are the conversation's own.

        It refuses updates of the configuration, which `carried_over` puts back after the summary.
        """
        fields = {name: value for name, value in request.fields.items() if name in _COMPACT_FIELDS}
        lead = [raw for raw in request.lead if head_of(raw).type != _UPDATE]
        window = msgspec.structs.replace(window, pieces=[p for p in window.pieces if not _is_update(p)])
        content, _ = self.render(msgspec.structs.replace(request, fields=fields, lead=lead), window, headers)
        return SideCall("compaction", content, {"accept": "application/json"}, path_suffix="/compact")

    def compacted(self, reply: ModelReply) -> list[Json]:
        """All of the output but the leading instructions, which every request brings anyway."""
        return list(dropwhile(lambda item: self.read(item).role == "system", reply.messages))

    def function(self, definition: Json) -> Json:
        return {"type": "function", **definition}

    def read(self, message: Json) -> Message:
        return items.read(message)

    def essence(self, message: Json) -> Any:
        return items.essence(message)

    def user_turn(self, parts: Sequence[Text | Attachment]) -> Json:
        return {"type": "message", "role": "user", "content": _content(parts)}

    def appended(self, message: Json, text: str, *, to_result: bool) -> Json | None:
        kind = items.kind_of(message)
        name = (
            "content"
            if kind == "message"
            else "output"
            if to_result and kind in items.CONTENT_OUTPUTS
            else ""
        )
        if not isinstance(message.get(name), str | list):
            return None
        return {**message, name: appended(message[name], text, "input_text")}

    def calls(self, calls: Sequence[ToolCall]) -> list[Json]:
        return [_call_item(call) for call in calls]

    def results(self, results: Sequence[Result]) -> list[Json]:
        """A running call has no output yet. Tools that a folded search had loaded are declared outright."""
        written: list[Json] = [
            {
                "type": "function_call_output",
                "call_id": r.call_id,
                "output": _content([Text(r.text), *r.attachments]),
            }
            for r in results
            if not r.running
        ]
        loaded = {
            canonical(tool): tool for result in results for tool in map(_undeferred, result.loaded_tools)
        }
        if tools := [tool for tool in loaded.values() if tool.get("type") != "tool_reference"]:
            written.append({"type": "additional_tools", "role": "developer", "tools": tools})
        return written

    def without_thinking(self, message: Json) -> Json | None:
        if items.kind_of(message) == "reasoning":  # first, since LiteLLM gives it a role, as a reply has
            return None
        if items.tie_to_reasoning(message):
            return {key: value for key, value in message.items() if key != "id"}
        return message

    def shape_of(self, original: Json, message: Message, size: int) -> Shape:
        """An item that is tied to reasoning is sealed too, so that it is untied when thinking is left out."""
        shape = super().shape_of(original, message, size)
        tie = items.tie_to_reasoning(original) if shape.role == "assistant" else ""
        return msgspec.structs.replace(shape, seal=tie) if tie else shape

    def rewrite(self, message: Json, change: Callable[[str], str], *, attachments: bool = True) -> Json:
        return item_edits.rewrite(message, change, attachments)

    def with_results(self, message: Json, texts: Mapping[str, str]) -> Json:
        return item_edits.with_results(message, texts)

    def reply(self, content: bytes) -> ModelReply:
        return responses_reply.to_reply(msgspec.json.decode(content, type=dict))

    def charges(self, request: Request, reply: ModelReply) -> Charges:
        return responses_reply.charges(reply)

    def shown(self, passes: Sequence[ModelReply], hidden: Collection[str]) -> ModelReply:
        return responses_reply.shown(passes, hidden)

    def relay(self, request: Request, hidden: Collection[str]) -> Relay:
        return ResponsesRelay(hidden)


def _clients_compaction(kinds: Collection[str], edits: Sequence[Json]) -> OwnCompaction | None:
    for edit in edits:
        if edit["type"] == "compaction":
            return OwnCompaction(edit.get("compact_threshold"))
    return OwnCompaction() if "compaction_trigger" in kinds else None


def _is_update(piece: Piece) -> bool:
    return piece.shape.role == "system" and head_of(piece.raw).type == _UPDATE


def _updates_merged(pieces: Sequence[Piece]) -> list[Raw]:
    """A fold brings updates of the configuration together, and the API refuses two in a row."""
    entries: list[Raw] = []
    for are_updates, run in groupby(pieces, _is_update):
        raws = [Raw(piece.raw) for piece in run]
        if are_updates and len(raws) > 1:
            raws = [Raw(msgspec.json.encode(reduce(_overlaid, map(msgspec.json.decode, raws))))]
        entries += raws
    return entries


def _overlaid(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return earlier if later is None else later
    return earlier | {name: _overlaid(earlier.get(name), value) for name, value in later.items()}


def _lone_input(raw: Raw) -> EncodedHistory:
    text = msgspec.json.decode(raw, type=str | None)
    return EncodedHistory.of([] if text is None else [msgspec.json.encode({"role": "user", "content": raw})])


def _content(parts: Sequence[Text | Attachment]) -> Any:
    return write_content(parts, "input_text", _ATTACHMENT_TYPES)


def _undeferred(tool: Json) -> Json:
    loaded = {key: value for key, value in tool.items() if key != "defer_loading" and value is not None}
    if tool.get("type") == "namespace":
        loaded["tools"] = [_undeferred(inner) for inner in tool["tools"]]
    return loaded


def _call_item(call: ToolCall) -> Json:
    if isinstance(call, items.AsyncCall):  # without the id, which would demand the folded reasoning
        return {key: value for key, value in call.item.items() if key != "id" and value is not None}
    arguments = write_arguments(call.input)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
