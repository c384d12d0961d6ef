"""What a Claude Code session was charged for, read without decoding what its tools returned."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

import msgspec

from refold.billing.usage import is_regional
from refold.hosts.claude_code import HOME_VARIABLE
from refold.hosts.claude_code.lines import (
    ClaudeLine,
    ClaudeMessage,
    CompactMetadata,
    main_branch,
    typed_texts,
)
from refold.hosts.host import folders_in
from refold.hosts.logs.history import text_of
from refold.hosts.logs.lines import Lines, decode, seconds, value_of
from refold.hosts.logs.usage import (
    Boundary,
    Count,
    Delegation,
    RecordedUsage,
    UsageLog,
    recorded_passes,
)
from refold.wire.size import BYTES_PER_TOKEN

_NULL = msgspec.Raw(b"null")
_MOST_CHARACTERS_PER_TOKEN = 6
_OPENING_LINES = 100
_NOT_IN_A_NAME = re.compile("[^A-Za-z0-9]")


class _CacheCreation(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class _ServerTools(msgspec.Struct, gc=False):
    web_search_requests: Count | None = None


class _ClaudeUsage(msgspec.Struct, gc=False):
    """A usage or one of its iterations. Reading plain ones with `billing` makes a log a third slower."""

    type: str | None = None
    model: str | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _CacheCreation | None = None
    server_tool_use: _ServerTools | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: "list[_ClaudeUsage] | None" = None

    def recorded(self, response_id: str | None, model: str | None, time: float | None) -> list[RecordedUsage]:
        if self.iterations and (len(self.iterations) > 1 or self.iterations[0].type != "message"):
            return recorded_passes(msgspec.to_builtins(self), response_id, model, time)
        written = self.cache_creation_input_tokens or 0
        long = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        usage = RecordedUsage(
            response_id,
            model,
            time,
            self.input_tokens or 0,
            self.cache_read_input_tokens or 0,
            written,
            self.output_tokens or 0,
            min(long or 0, written),
            speed=self.speed,
            service_tier=self.service_tier,
            web_searches=(self.server_tool_use.web_search_requests or 0) if self.server_tool_use else 0,
            regional=is_regional(self.inference_geo),
        )
        return [usage]


class _BilledMessage(ClaudeMessage, gc=False):
    stop_reason: str | None = None
    usage: _ClaudeUsage | None = None
    content: msgspec.Raw = _NULL


class _SubagentResult(msgspec.Struct, rename="camel", gc=False):
    """Any tool may write any object here. These fields are those of a finished subagent."""

    agent_id: Any = None
    usage: Any = None
    total_tool_use_count: Any = None


class _BilledLine(ClaudeLine, gc=False):
    agent_id: str | None = None
    message: _BilledMessage | None = None
    data: msgspec.Raw = _NULL
    tool_use_result: _SubagentResult | list[msgspec.Raw] | str | float | bool | None = None


class _OpeningLine(msgspec.Struct, rename="camel"):
    type: str
    session_id: str | None = None
    cwd: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: dict[str, Any] = {}


class _Progress(msgspec.Struct, rename="camel", gc=False):
    """A subagent's line, relayed in its parent's file."""

    agent_id: str | None = None
    message: _BilledLine | str | None = None


class _Block(msgspec.Struct, gc=False):
    text: str = ""
    thinking: str = ""
    input: Any = None


class _Response(msgspec.Struct, gc=False):
    """What the lines of one response add up to."""

    id: str | None
    model: str | None
    stamp: str | float | None
    agent: str
    usage: _ClaudeUsage
    written: int = 0  # characters, counted only where the stream was not seen to end
    ended: bool = False
    in_tree: bool = False
    on_branch: bool = False


_decode_progress = msgspec.json.Decoder(_Progress, strict=False).decode
_decode_blocks = msgspec.json.Decoder(list[_Block]).decode


def read_usage(path: Path, lines: Lines) -> UsageLog:
    log, reader = UsageLog(path, "claude-code"), _SessionUsage()
    _read_opening(log, lines)
    for line in lines.decoded(_BilledLine):
        if line.uuid not in reader.nodes:  # a resumed file repeats lines
            reader.add(line)
    log.events, log.delegations = reader.finish(), reader.delegations
    log.subagent = bool(reader.nodes) and all(node.is_sidechain for node in reader.nodes.values())
    return log


def _read_opening(log: UsageLog, lines: Lines) -> None:
    for raw in islice(lines, _OPENING_LINES):
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            line = msgspec.convert(decode(raw), _OpeningLine)
            log.label, log.folder = log.label or line.session_id, log.folder or line.cwd
            if line.type == "user" and not (line.is_meta or line.is_compact_summary):
                log.note_prompt(typed_texts(line.message.get("content")))
        if log.prompt:
            break
    # A project's folder is named after where Claude Code was started, which the agent may have left.
    log.project = next((each.name for each in log.path.parents if _is_project(each)), None)
    if log.project:
        places = [log.folder, *map(str, PurePath(log.folder).parents)] if log.folder else []
        log.folder = next((each for each in places if _NOT_IN_A_NAME.sub("-", each) == log.project), None)


def _is_project(folder: Path) -> bool:
    home = folder.parent.parent
    return folder.parent.name == "projects" and ("claude" in home.name or home in folders_in(HOME_VARIABLE))


class _SessionUsage:
    def __init__(self) -> None:
        self.nodes: dict[str | None, _BilledLine] = {}
        self.delegations: list[Delegation] = []
        self._events: list[_Response | Boundary] = []
        self._responses: dict[object, _Response] = {}
        self._response_on: dict[str | None, _Response] = {}
        self._boundary: Boundary | None = None
        self._unmeasured: list[tuple[_Response, msgspec.Raw]] = []

    def add(self, line: _BilledLine) -> None:
        agent = self._agent_of(line) if line.is_sidechain else ""
        if line.type == "assistant":
            self._add_response(line, agent)
        elif line.type == "progress":
            if b'"usage"' in bytes(line.data):
                self._add_relayed(line)
        elif line.subtype == "compact_boundary":
            about = line.compact_metadata or CompactMetadata()
            time = seconds(line.timestamp)
            self._boundary = Boundary(line.uuid, time, about.pre_tokens, trigger=about.trigger, agent=agent)
            self._events.append(self._boundary)
        elif line.is_compact_summary and self._boundary and line.message:
            self._boundary.summary_length = len(text_of(value_of(bytes(line.message.content))))
        elif type(line.tool_use_result) is _SubagentResult and line.tool_use_result.usage:
            self._add_delegation(line.tool_use_result, seconds(line.timestamp))
        # These point into the file's bytes, and would keep them all in memory.
        line.message, line.data, line.tool_use_result = None, _NULL, None
        if line.uuid:
            self.nodes[line.uuid] = line

    def finish(self) -> list[RecordedUsage | Boundary]:
        self._measure()
        for line in main_branch(list(self.nodes.values())):
            if response := self._response_on.get(line.uuid):
                response.on_branch = True
        events: list[RecordedUsage | Boundary] = []
        for event in self._events:
            if isinstance(event, Boundary):
                events.append(event)
                continue
            for usage in event.usage.recorded(event.id, event.model, seconds(event.stamp)):
                usage.agent, usage.rewound = (
                    event.agent,
                    event.in_tree and not (event.on_branch or event.agent),
                )
                events.append(usage)
            if not event.ended and event.written > _MOST_CHARACTERS_PER_TOKEN * usage.output:
                usage.unlogged_output = event.written // BYTES_PER_TOKEN - usage.output
        return events

    def _agent_of(self, line: _BilledLine) -> str:
        if not line.agent_id:  # older logs tell subagents apart only by their roots
            parent = self.nodes.get(line.parent_uuid)
            line.agent_id = (parent and parent.agent_id) or line.uuid or "subagent"
        return line.agent_id

    def _add_response(self, line: _BilledLine, agent: str) -> None:
        message = line.message
        if message is None or message.usage is None or not line.is_response:
            return
        response_id = message.id or line.uuid
        response = self._responses.get(response_id) if response_id else None
        if response is None:
            response = _Response(response_id, message.model, line.timestamp, agent, message.usage)
            self._measure()
            self._responses[response_id] = response
            self._events.append(response)
        elif (message.usage.output_tokens or 0) >= (response.usage.output_tokens or 0):
            response.usage = message.usage
        self._response_on[line.uuid] = response
        response.in_tree = bool(line.uuid)
        if message.stop_reason:
            response.ended = True
        else:
            self._unmeasured.append((response, message.content))

    def _measure(self) -> None:
        """Count what was written since the last response began, unless its usage proved to be final."""
        for response, content in self._unmeasured:
            if not response.ended:
                response.written += _characters(content)
        self._unmeasured.clear()

    def _add_relayed(self, line: _BilledLine) -> None:
        with suppress(ValueError, msgspec.DecodeError):
            progress = _decode_progress(line.data)
            relayed = progress.message
            if isinstance(relayed, _BilledLine) and relayed.type == "assistant":
                if relayed.uuid and relayed.uuid in self._response_on:
                    return
                self._add_response(relayed, progress.agent_id or "subagent")

    def _add_delegation(self, outcome: _SubagentResult, time: float | None) -> None:
        with suppress(msgspec.ValidationError):
            usage, tool_calls, agent = msgspec.convert(
                (outcome.usage, outcome.total_tool_use_count, outcome.agent_id),
                tuple[_ClaudeUsage, Count, str],
            )
            last = usage.recorded(None, None, time)[-1]
            if last.prompt:
                last.agent = agent
                self.delegations.append(Delegation(last, tool_calls))


def _characters(content: msgspec.Raw) -> int:
    try:
        blocks = _decode_blocks(content)
    except (ValueError, msgspec.DecodeError):
        return 0
    return sum(
        len(block.text or block.thinking or (msgspec.json.encode(block.input) if block.input else ""))
        for block in blocks
    )
