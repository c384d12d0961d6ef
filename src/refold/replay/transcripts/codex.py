"""Codex's rollout files: Responses items among display events."""

import re
from pathlib import Path
from typing import Any

import msgspec

from refold.replay.transcripts.history import History, openai_blocks, text_of, tool_use
from refold.replay.transcripts.lines import Lines, seconds, value_of
from refold.replay.transcripts.model import Compaction, Json, Transcript
from refold.replay.transcripts.usage import Boundary, Count, RecordedUsage, UsageLog

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_HOST_TEXT = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|user_shell_command|skill|subagent_notification)>"
    r"|</?image\b|# AGENTS\.md instructions)"
)
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)", re.MULTILINE)
_JSON_EXIT_CODE = re.compile(r'"metadata": ?\{"exit_code": ?(-?\d+)[^{}]*\}\}\s*$')
_ERROR_PREFIX = re.compile(
    r"(\w+ (verification )?failed|failed to|aborted|execution error|unsupported call)\b"
)


class _Line(msgspec.Struct):
    type: str
    payload: Json
    timestamp: str | float | None = None


class _Tokens(msgspec.Struct, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    output_tokens: Count = 0


class _TokenInfo(msgspec.Struct, gc=False):
    total_token_usage: _Tokens
    last_token_usage: _Tokens | None = None


class _Facts(msgspec.Struct, gc=False):
    """The few fields of any payload that bear on the bill."""

    type: str | None = None
    role: str | None = None
    info: _TokenInfo | None = None  # null when the event only reports rate limits
    num_turns: Count = 0
    model: str | None = None
    id: Any = None
    forked_from_id: Any = None
    source: Any = None
    content: msgspec.Raw = msgspec.Raw(b"null")
    message: msgspec.Raw = msgspec.Raw(b"null")


class _BriefLine(msgspec.Struct, gc=False):
    type: str
    payload: _Facts
    timestamp: str | float | None = None


def recognises(line: Json) -> bool:
    return line.get("type") in ("session_meta", "response_item", "turn_context") and "payload" in line


def read(path: Path, source: Lines) -> Transcript:
    lines = list(source.decoded(_Line))
    transcript = Transcript(path, "codex", items=[])
    rewound = _rolled_back(lines)
    _read_settings(transcript, lines)
    history = History(transcript)
    reply: list[_Line] = []
    prompt_tokens: int | None = None
    for index, line in enumerate(lines):
        item = line.payload
        if index in rewound:
            continue
        if item.get("type") == "token_count":
            info = _facts(line).info
            prompt_tokens = (
                info and info.last_token_usage and info.last_token_usage.input_tokens
            ) or prompt_tokens
        elif line.type == "compacted":
            _end_reply(history, reply)
            history.compaction(_compaction(line, prompt_tokens))
        elif line.type != "response_item" or item.get("type") in ("ghost_snapshot", "compaction"):
            continue
        elif item.get("type") in _OUTPUTS or item.get("role") in ("user", "developer", "system"):
            _end_reply(history, reply)
            _add_input(history, item)
        else:
            reply.append(line)
    _end_reply(history, reply)
    return history.finish()


def read_usage(path: Path, lines: Lines) -> UsageLog:
    log = UsageLog(path, "codex")
    turn_starts: list[int] = []
    total, model, family, agent = _Tokens(), None, None, ""
    for line in lines.decoded(_BriefLine):
        facts = line.payload
        if facts.info and facts.info.total_token_usage != total:  # the event repeats
            used, total = _used(facts.info, total), facts.info.total_token_usage
            cached = min(used.cached_input_tokens, used.input_tokens)
            tokens = (used.input_tokens - cached, cached, 0, used.output_tokens)
            # A fork copies these events under new times, but the running totals give them away.
            key = f"{family or line.timestamp}:{total.input_tokens}:{total.output_tokens}:{tokens}"
            log.events.append(RecordedUsage(key, model, seconds(line.timestamp), *tokens, agent=agent))
        elif facts.role == "user" and line.type == "response_item":
            if _typed({"role": "user", "content": value_of(bytes(facts.content))}):
                turn_starts.append(len(log.events))
        elif line.type == "turn_context":
            model = facts.model or model
        elif line.type == "session_meta":
            if family is None and isinstance(facts.source, dict) and "subagent" in facts.source:
                log.subagent, agent = True, str(facts.id)
            family = facts.forked_from_id or facts.id
        elif line.type == "compacted":
            length = len(text_of(value_of(bytes(facts.message)))) or None
            log.events.append(Boundary(_id_of(line), seconds(line.timestamp), None, length, agent=agent))
        elif facts.type == "thread_rolled_back":
            for event in log.events[_undo(turn_starts, facts.num_turns, len(log.events)) :]:
                if isinstance(event, RecordedUsage):
                    event.rewound = True
    log.broken_lines = lines.broken
    return log


def _used(info: _TokenInfo, before: _Tokens) -> _Tokens:
    totals = zip(
        msgspec.structs.astuple(info.total_token_usage), msgspec.structs.astuple(before), strict=True
    )
    return info.last_token_usage or _Tokens(*(max(now - then, 0) for now, then in totals))


def has_failed(output: str) -> bool:
    """Codex has no error flag: look for an exit code in the output's header, or an error prefix."""
    header = output.partition("\nOutput:")[0] if "\nOutput:" in output else ""
    code = _EXIT_CODE.search(header) or _JSON_EXIT_CODE.search(output[-200:])
    return int(code[1]) != 0 if code else bool(_ERROR_PREFIX.match(output))


def _typed(item: Json) -> list[str]:
    if item.get("role") != "user":
        return []
    texts = [block["text"] for block in openai_blocks(item.get("content")) if block["type"] == "text"]
    return [text for text in texts if not _HOST_TEXT.match(text)]


def _rolled_back(lines: list[_Line]) -> set[int]:
    """The indexes of the lines in turns that the user undid."""
    turn_starts: list[int] = []
    undone: set[int] = set()
    for index, line in enumerate(lines):
        if line.type == "response_item" and _typed(line.payload):
            turn_starts.append(index)
        elif line.payload.get("type") == "thread_rolled_back":
            undone.update(range(_undo(turn_starts, _facts(line).num_turns, index), index))
    return undone


def _undo(turn_starts: list[int], turns: int, end: int) -> int:
    """Take the last turns off the list, and say where the first of them began."""
    for _ in range(min(turns, len(turn_starts))):
        end = turn_starts.pop()
    return end


def _facts(line: _Line) -> _Facts:
    fields = {name: line.payload[name] for name in ("info", "num_turns") if name in line.payload}
    try:
        return msgspec.convert(fields, _Facts, strict=False)
    except msgspec.ValidationError:
        return _Facts()


def _id_of(line: _Line | _BriefLine) -> str | None:
    return None if line.timestamp is None else str(line.timestamp)


def _compaction(line: _Line, prompt_tokens: int | None) -> Compaction:
    items = line.payload.get("replacement_history")
    kept = (
        [item.get("content") for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    )
    retained = "\n".join(text_of(openai_blocks(content)) for content in kept)
    summary = text_of(line.payload.get("message")) or None
    return Compaction(0, seconds(line.timestamp), summary, prompt_tokens, _id_of(line), retained=retained)


def _read_settings(transcript: Transcript, lines: list[_Line]) -> None:
    for line in lines:
        if line.type == "session_meta":
            prompt = line.payload.get("base_instructions") or line.payload.get("instructions")
            transcript.system = text_of(prompt.get("text") if isinstance(prompt, dict) else prompt) or None
            transcript.folder = transcript.folder or text_of(line.payload.get("cwd")) or None
        elif line.type == "turn_context":
            transcript.model = text_of(line.payload.get("model")) or transcript.model


def _add_input(history: History, item: Json) -> None:
    if item.get("type") in _OUTPUTS:
        output = item.get("output")
        content = output if isinstance(output, str) else openai_blocks(output)
        history.result(str(item.get("call_id")), content, failed=has_failed(text_of(content)), item=item)
    elif item["role"] == "user":
        history.user(openai_blocks(item.get("content")), typed=_typed(item), item=item)
    else:
        history.operator(text_of(openai_blocks(item.get("content"))), item)


def _end_reply(history: History, reply: list[_Line]) -> None:
    """A response is the run of the model's items up to the next input."""
    if not reply:
        return
    items, blocks = [line.payload for line in reply], []
    for item in items:
        if item.get("type") in _CALLS:
            arguments = item.get("arguments") or {"input": item.get("input", "")}
            blocks.append(tool_use(item.get("call_id"), item.get("name"), arguments))
        elif item.get("role") == "assistant":
            blocks += openai_blocks(item.get("content"))
    history.reply(blocks, seconds(reply[0].timestamp), items=items)
    reply.clear()
