"""Turns what a reader found, in order, into a valid history. The repairs of every format live here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

from refold.hosts.logs.lines import value_of
from refold.hosts.logs.transcript import FailedCall, HostCompaction, Json, ModelCall, Transcript, TypedText

UNTIMED_START = 1_767_225_600.0
UNTIMED_GAP = 10.0  # seconds between calls where the file has no clock: the cache stays warm
_THINKING = ("thinking", "redacted_thinking")


@dataclass(slots=True)
class _Result:
    block: Json
    failed: bool
    item: Json | None


@dataclass(slots=True)
class _Said:
    """One piece of a user turn, or a whole reply."""

    role: str
    blocks: list[Json]
    time: float | None = None
    typed: list[str] = field(default_factory=list)
    items: list[Json] = field(default_factory=list)
    action: Json | None = None
    failed: bool = False


class History:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._events: list[_Said | HostCompaction] = []
        self._results: dict[str, _Result] = {}
        self._called: set[str] = set()
        self._marks: dict[object, int] = {}
        self._kept_from: dict[int, int] = {}  # by the index of a compaction: that of the first event it kept

    def user(
        self, content: object, *, typed: Iterable[str] = (), item: Json | None = None, failed: bool = False
    ) -> None:
        """Add to the user's turn. `failed` marks it as the output of a failed action written as text."""
        if blocks := blocks_of(content):
            items = [item] if item else []
            self._events.append(_Said("user", blocks, typed=list(typed), items=items, failed=failed))

    def operator(self, text: str, item: Json | None = None) -> None:
        """Add an instruction given midway. Many models take no system message there, so it is tagged text."""
        if text.strip():
            self.user(f"<system-reminder>\n{text}\n</system-reminder>", item=item)

    def reply(
        self, content: object, time: float | None, *, items: Iterable[Json] = (), action: Json | None = None
    ) -> None:
        self._events.append(_Said("assistant", blocks_of(content), time, items=list(items), action=action))

    def result(
        self,
        call_id: str,
        content: object,
        *,
        is_error: bool = False,
        failed: bool = False,
        item: Json | None = None,
    ) -> None:
        """Add a result, before or after its call. `failed` is for a failure that the host did not flag."""
        body = content if isinstance(content, str) else blocks_of(content) or ""
        block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": body}
        if is_error:
            block["is_error"] = True
        self._results.setdefault(call_id, _Result(block, is_error or failed, item))

    def mark(self, key: object) -> None:
        """Name the place before whatever is added next."""
        self._marks[key] = len(self._events)

    def compaction(self, compaction: HostCompaction, keeps: object = None) -> None:
        """Add a compaction, whatever its position says. It left in view what follows the mark `keeps`."""
        if keeps is not None and keeps in self._marks:
            self._kept_from[len(self._events)] = self._marks[keeps]
        self._events.append(compaction)

    def finish(self) -> Transcript:
        transcript = self._transcript
        positions: list[int] = []
        mid_step = False
        for index, (event, following) in enumerate(pairwise([*self._events, None])):
            messages = transcript.messages
            joins = bool(messages) and isinstance(event, _Said) and messages[-1]["role"] == event.role
            positions.append(len(messages) - joins)
            if isinstance(event, HostCompaction):
                kept_from = positions[self._kept_from[index]] if index in self._kept_from else None
                placed = replace(event, position=len(messages), mid_step=mid_step, kept_from=kept_from)
                transcript.compactions.append(replace(placed, typed_before=len(transcript.typed)))
            elif event and event.role == "user":
                self._add_user(event)
                mid_step = mid_step and not event.typed
            elif event:
                if isinstance(following, HostCompaction):
                    self._supply_lost_results(event)
                self._add_reply(event, is_last=following is None)
                mid_step = any(block["type"] == "tool_use" for block in event.blocks)
        return transcript

    def _supply_lost_results(self, said: _Said) -> None:
        """A host that compacts as a result arrives may never write that result down."""
        for block in said.blocks:
            if block["type"] == "tool_use":
                text = "(No result was recorded.)"
                item = {"type": "function_call_output", "call_id": block["id"], "output": text}
                self.result(block["id"], text, item=item)

    def _extend(self, role: str, blocks: list[Json], items: list[Json]) -> int:
        messages, natives = self._transcript.messages, self._transcript.items
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
            if natives is not None:
                natives.append([])
        messages[-1]["content"] += blocks
        if natives is not None:
            natives[-1] += items
        return len(messages) - 1

    def _add_user(self, said: _Said) -> None:
        transcript = self._transcript
        position = self._extend("user", said.blocks, said.items)
        transcript.typed += [TypedText(position, text) for text in said.typed if text.strip()]
        if said.failed and transcript.calls and transcript.calls[-1].inputs:
            action = transcript.calls[-1].inputs[-1]
            transcript.failures.append(FailedCall(position, "bash", action, text_of(said.blocks)))

    def _add_reply(self, said: _Said, is_last: bool) -> None:
        transcript = self._transcript
        blocks = [block for block in said.blocks if block["type"] != "tool_use" or self._ran(block, is_last)]
        if not blocks:
            return
        if not transcript.messages:
            text = "(The recording starts here.)"
            self._extend("user", blocks_of(text), [{"type": "message", "role": "user", "content": text}])
        uses = [block for block in blocks if block["type"] == "tool_use"]
        kept = [None, *(use["id"] for use in uses)]
        items = [item for item in said.items if item.get("call_id") in kept]
        position = self._extend("assistant", blocks, items)
        if not transcript.calls or transcript.calls[-1].position != position:
            transcript.calls.append(ModelCall(position, self._time(said.time), []))
        transcript.calls[-1].inputs.extend([said.action] if said.action else [use["input"] for use in uses])
        if all(use["id"] in self._results for use in uses):
            for use in uses:
                result = self._results[use["id"]]
                self._extend("user", [result.block], [result.item] if result.item else [])
                if result.failed:
                    output = text_of(result.block["content"])
                    transcript.failures.append(FailedCall(position + 1, use["name"], use["input"], output))

    def _ran(self, use: Json, is_last: bool) -> bool:
        """Whether to keep a call: one with no result never ran, unless the recording ends on it."""
        repeated = use["id"] in self._called
        self._called.add(use["id"])
        return not repeated and (is_last or use["id"] in self._results)

    def _time(self, recorded: float | None) -> float:
        if not self._transcript.calls:
            times = (event.time for event in self._events if event.time is not None)
            return next(times, UNTIMED_START) if recorded is None else recorded
        previous = self._transcript.calls[-1].time
        return previous + UNTIMED_GAP if recorded is None else max(recorded, previous)


def blocks_of(content: object) -> list[Json]:
    """Anthropic content as blocks that can be sent again: no thinking, empty text or cache markers."""
    blocks: list[Json] = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, str):
            block = {"type": "text", "text": block}
        if (
            not isinstance(block, dict)
            or not isinstance(block.get("type"), str)
            or block["type"] in _THINKING
        ):
            continue
        if block["type"] == "text":
            if isinstance(block.get("text"), str) and block["text"].strip():
                blocks.append({"type": "text", "text": block["text"]})
        elif block["type"] == "tool_use":
            blocks.append(tool_use(block.get("id"), block.get("name"), block.get("input")))
        elif block["type"] == "tool_reference":  # it points into tool definitions, which are not recorded
            blocks.append({"type": "text", "text": f"Loaded the tool {block.get('tool_name')}."})
        else:
            blocks.append({key: value for key, value in block.items() if key != "cache_control"})
    return blocks


def text_of(content: object) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def tool_use(call_id: object, name: object, arguments: object) -> Json:
    """A call whose arguments are an object, JSON text, or free text such as a patch."""
    parsed = arguments or {}
    if isinstance(parsed, str):
        parsed = value_of(parsed.encode())
    tool_input = parsed if isinstance(parsed, dict) else {"input": arguments}
    return {"type": "tool_use", "id": str(call_id), "name": str(name), "input": tool_input}


def openai_blocks(content: object) -> list[Json]:
    """The content of a chat message or a Responses item as Anthropic blocks. Other parts pass through."""
    blocks = []
    for part in blocks_of(content):
        if part["type"] in ("input_text", "output_text", "refusal"):
            blocks += blocks_of(part.get("text") or part.get("refusal"))
        elif part["type"] in ("image_url", "input_image"):
            url = part.get("image_url")
            blocks.append(_image(str(url.get("url") if isinstance(url, dict) else url)))
        else:
            blocks.append(part)
    return blocks


def _image(url: str) -> Json:
    if inline := re.match(r"data:([^;,]+);base64,", url):
        source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
        return {"type": "image", "source": source}
    return {"type": "image", "source": {"type": "url", "url": url}}
