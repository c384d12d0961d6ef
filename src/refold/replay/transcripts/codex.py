"""Codex's rollout files: Responses items among display events."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from refold.replay.transcripts.history import History, openai_blocks, text_of, tool_use
from refold.replay.transcripts.lines import decode_lines, seconds
from refold.replay.transcripts.model import Json, RecordedUsage, Transcript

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


class _Tokens(msgspec.Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _TokenInfo(msgspec.Struct):
    total_token_usage: _Tokens
    last_token_usage: _Tokens


def recognises(line: Json) -> bool:
    return line.get("type") in ("session_meta", "response_item", "turn_context") and "payload" in line


def read(path: Path, data: bytes) -> Transcript:
    lines, broken = decode_lines(data, _Line)
    transcript = Transcript(path, "codex", items=[], broken_lines=broken)
    rewound = _rolled_back(lines)
    _read_settings_and_usage(transcript, lines, rewound)
    history = History(transcript)
    reply: list[_Line] = []
    prompt_tokens = None
    for index, line in enumerate(lines):
        item = line.payload
        if index in rewound:
            continue
        if info := _token_info(line):
            prompt_tokens = info.last_token_usage.input_tokens or prompt_tokens
        elif line.type == "compacted":
            _end_reply(history, reply)
            history.compaction(seconds(line.timestamp), text_of(item.get("message")), prompt_tokens)
        elif line.type != "response_item" or item.get("type") in ("ghost_snapshot", "compaction"):
            continue
        elif item.get("type") in _OUTPUTS or item.get("role") in ("user", "developer", "system"):
            _end_reply(history, reply)
            _add_input(history, item)
        else:
            reply.append(line)
    _end_reply(history, reply)
    return history.finish()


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
            for _ in range(min(int(line.payload.get("num_turns", 0)), len(turn_starts))):
                undone.update(range(turn_starts.pop(), index))
    return undone


def _token_info(line: _Line) -> _TokenInfo | None:
    if line.payload.get("type") != "token_count":
        return None
    try:
        return msgspec.convert(line.payload.get("info"), _TokenInfo, strict=False)
    except msgspec.ValidationError:  # null when the event only reports rate limits
        return None


def _read_settings_and_usage(transcript: Transcript, lines: list[_Line], rewound: set[int]) -> None:
    total, subagent = None, False
    for index, line in enumerate(lines):
        if line.type == "session_meta":
            prompt = line.payload.get("base_instructions") or line.payload.get("instructions")
            transcript.system = prompt.get("text") if isinstance(prompt, dict) else prompt
            source = line.payload.get("source")
            subagent = isinstance(source, dict) and "subagent" in source
        elif line.type == "turn_context":
            transcript.model = line.payload.get("model") or transcript.model
        elif (info := _token_info(line)) and info.total_token_usage != total:  # the event repeats
            total, last = info.total_token_usage, info.last_token_usage
            cached, time = last.cached_input_tokens, seconds(line.timestamp)
            usage = RecordedUsage(
                None, transcript.model, time, last.input_tokens - cached, cached, 0, last.output_tokens
            )
            transcript.usage.append(replace(usage, subagent=subagent, rewound=index in rewound))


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
