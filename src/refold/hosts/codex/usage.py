"""What a Codex session was charged for, read without decoding what its tools returned."""

import re
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from refold.hosts.logs.history import openai_blocks, text_of
from refold.hosts.logs.lines import Lines, seconds, value_of
from refold.hosts.logs.transcript import Json
from refold.hosts.logs.usage import Boundary, Count, RecordedUsage, UsageLog

Payload = TypeVar("Payload")

_NULL = msgspec.Raw(b"null")
_HOST_TEXT = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|user_shell_command|skill|subagent_notification)>"
    r"|</?image\b|# AGENTS\.md instructions)"
)


class _Tokens(msgspec.Struct, gc=False):
    """The input includes both kinds of cached token."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0

    def apart(self) -> tuple[int, int, int, int]:
        read = min(self.cached_input_tokens, self.input_tokens)
        written = min(self.cache_write_input_tokens, self.input_tokens - read)
        return self.input_tokens - read - written, read, written, self.output_tokens

    def since(self, earlier: "_Tokens") -> "_Tokens":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(earlier), strict=True)
        return _Tokens(*(max(now - then, 0) for now, then in pairs))


class _TokenInfo(msgspec.Struct, gc=False):
    total_token_usage: _Tokens
    last_token_usage: _Tokens | None = None


class _Settings(msgspec.Struct, gc=False):
    service_tier: str | None = None


class BilledFields(msgspec.Struct, gc=False):
    """The few fields of any payload that bear on the bill."""

    type: str | None = None
    role: str | None = None
    info: _TokenInfo | None = None  # null when the event only reports rate limits
    usage: _Tokens | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    num_turns: Count = 0
    model: str | None = None
    id: Any = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    cwd: Any = None
    service_tier: str | msgspec.UnsetType | None = msgspec.UNSET
    thread_settings: _Settings | None = None
    source: Any = None
    content: msgspec.Raw = _NULL
    message: msgspec.Raw = _NULL

    @property
    def is_subagent(self) -> bool:
        return isinstance(self.source, dict) and "subagent" in self.source

    @property
    def parent(self) -> str | None:
        """The session that it was forked from or spawned by."""
        spawn = self.source
        for field in ("subagent", "thread_spawn", "parent_thread_id"):
            spawn = spawn.get(field) if isinstance(spawn, dict) else None
        return _name(self.forked_from_id) or _name(self.parent_thread_id) or _name(spawn)


class RolloutLine(msgspec.Struct, Generic[Payload], gc=False):
    type: str
    payload: Payload
    timestamp: str | float | None = None

    @property
    def key(self) -> str | None:
        return None if self.timestamp is None else str(self.timestamp)


_Line = RolloutLine[BilledFields]


def read_usage(path: Path, lines: Lines) -> UsageLog:
    reader = _RolloutUsage(UsageLog(path, "codex", ids_are_relative=True))
    for line in lines.decoded(_Line):
        reader.add(line)
    return reader.log


def typed_texts(item: Json) -> list[str]:
    if item.get("role") != "user":
        return []
    texts = [block["text"] for block in openai_blocks(item.get("content")) if block["type"] == "text"]
    return [text for text in texts if not _HOST_TEXT.match(text)]


def undo(turn_starts: list[int], turns: int, end: int) -> int:
    """Take the last turns off the list, and say where the first of them began."""
    for _ in range(min(turns, len(turn_starts))):
        end = turn_starts.pop()
    return end


def _name(value: object) -> str | None:
    return value if isinstance(value, str) else None


class _RolloutUsage:
    def __init__(self, log: UsageLog) -> None:
        self.log = log
        self._turn_starts: list[int] = []
        self._total = _Tokens()
        self._model: str | None = None
        self._tier: str | None = None
        self._agent = ""
        self._record: tuple[_Tokens, RecordedUsage] | None = None  # until the running total includes it
        self._response_id: str | None = None
        self._last_item = ""

    def add(self, line: _Line) -> None:
        payload, events = line.payload, self.log.events
        if (tier := (payload.thread_settings or payload).service_tier) is not msgspec.UNSET:
            self._tier = "priority" if tier == "fast" else tier
        if line.type == "response_item":
            self._last_item = payload.role or ""
            content = value_of(bytes(payload.content)) if payload.role == "user" else None
            if content and (typed := typed_texts({"role": "user", "content": content})):
                self._turn_starts.append(len(events))
                self.log.note_prompt(typed)
        elif payload.info:
            if payload.info.total_token_usage != self._total:  # the event repeats
                self._add_count(line, payload.info)
        elif line.type == "token_usage_record" and payload.usage:
            self._response_id = payload.response_id
            self._record = (payload.usage, self._add_pass(payload.response_id, line, payload.usage))
        elif line.type == "turn_context":
            self._model = payload.model or self._model
        elif line.type == "session_meta":
            self._add_meta(payload)
        elif line.type == "compacted":
            self._add_boundary(line)
        elif payload.type == "thread_rolled_back":
            for event in events[undo(self._turn_starts, payload.num_turns, len(events)) :]:
                if isinstance(event, RecordedUsage):
                    event.rewound = True

    def _add_meta(self, meta: BilledFields) -> None:
        """The first is the file's own. Any other was copied from a session that it was forked from."""
        log, own, parent = self.log, _name(meta.id), meta.parent
        if log.label is None:
            log.label, log.parent, log.folder = own, parent, _name(meta.cwd)
            if meta.is_subagent:
                log.subagent, self._agent = True, str(own)
        elif own != log.label:
            log.parent = parent or own

    def _add_count(self, line: _Line, info: _TokenInfo) -> None:
        total = info.total_token_usage
        used, self._total = info.last_token_usage or total.since(self._total), total
        # A fork copies these events under new times, but the running totals give them away.
        counts = (total.input_tokens, total.cached_input_tokens, total.output_tokens, used.input_tokens)
        key = f"{'' if self.log.label else line.timestamp}:{counts}"
        if self._record and self._record[0] == used:
            self._record[1].id = key
        elif used.input_tokens or used.output_tokens:
            self._add_pass(key, line, used)
        self._record = None

    def _add_pass(self, key: str | None, line: _Line, used: _Tokens) -> RecordedUsage:
        usage = RecordedUsage(key, self._model, seconds(line.timestamp), *used.apart(), agent=self._agent)
        usage.service_tier = self._tier
        self.log.events.append(usage)
        return usage

    def _add_boundary(self, line: _Line) -> None:
        payload, events = line.payload, self.log.events
        length = len(text_of(value_of(bytes(payload.message)))) or None
        boundary = Boundary(line.key, seconds(line.timestamp), None, length, agent=self._agent)
        # Newer logs name the pass. In older ones a readable summary was the reply just before.
        named = payload.compaction_response_id
        is_logged = named == self._response_id if named else bool(length) and self._last_item == "assistant"
        if is_logged and events and isinstance(last := events[-1], RecordedUsage):
            last.kind, boundary.prompt, boundary.tokens_before = "compaction", "logged", last.prompt
        events.append(boundary)
