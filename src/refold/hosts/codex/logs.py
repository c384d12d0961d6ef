"""Codex's rollout files: Responses items among display events."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from refold.hosts.codex.usage import BilledFields, RolloutLine, read_usage, typed_texts, undo
from refold.hosts.logs.history import History, openai_blocks, text_of, tool_use
from refold.hosts.logs.lines import Lines, seconds, value_of
from refold.hosts.logs.transcript import HostCompaction, Json, Transcript

__all__ = ["has_failed", "read", "read_usage", "recognises", "subagents_of"]

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)", re.MULTILINE)
_JSON_EXIT_CODE = re.compile(r'"metadata": ?\{"exit_code": ?(-?\d++)[^{}]*\}\}\s*$')
_ERROR_PREFIX = re.compile(
    r"(\w+ (verification )?failed|failed to|aborted|execution error|unsupported call)\b"
)


_Line = RolloutLine[Json]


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
            info = _billed(line).info
            prompt_tokens = (
                info and info.last_token_usage and info.last_token_usage.input_tokens
            ) or prompt_tokens
        elif line.type == "compacted":
            compaction = _compaction(line, prompt_tokens)
            if not _wrote_the_summary(reply, compaction):
                _end_reply(history, reply)
            reply.clear()
            history.compaction(compaction)
        elif line.type != "response_item" or item.get("type") in ("ghost_snapshot", "compaction"):
            continue
        elif item.get("type") in _OUTPUTS or item.get("role") in ("user", "developer", "system"):
            _end_reply(history, reply)
            _add_input(history, item)
        else:
            reply.append(line)
    _end_reply(history, reply)
    return history.finish()


def subagents_of(path: Path) -> list[Path]:
    """And theirs in turn. Each is a later rollout whose first line names its parent."""
    root = next((folder for folder in path.parents if folder.name == "sessions"), None)
    # Names begin with the local time, which may go back, so all of the first day counts as later.
    day = path.name.partition("T")[0]
    later = {file: _meta(file) for file in root.rglob("rollout-*.jsonl") if file.name >= day} if root else {}
    found, parents = list[Path](), [_meta(path).id]
    for parent in filter(None, parents):  # it grows
        children = [file for file, meta in later.items() if meta.is_subagent and meta.parent == parent]
        found += sorted(children)
        parents += [later.pop(file).id for file in children]
    return found


def _meta(path: Path) -> BilledFields:
    with suppress(OSError, msgspec.ValidationError), path.open("rb") as file:
        if isinstance(line := value_of(file.readline()), dict):
            return msgspec.convert(line.get("payload"), BilledFields, strict=False)
    return BilledFields()


def has_failed(output: str) -> bool:
    """Codex has no error flag: look for an exit code in the output's header, or an error prefix."""
    header = output.partition("\nOutput:")[0] if "\nOutput:" in output else ""
    code = _EXIT_CODE.search(header) or _JSON_EXIT_CODE.search(output[-200:])
    return int(code[1]) != 0 if code else bool(_ERROR_PREFIX.match(output))


def _rolled_back(lines: list[_Line]) -> set[int]:
    """The indexes of the lines in turns that the user undid."""
    turn_starts: list[int] = []
    undone: set[int] = set()
    for index, line in enumerate(lines):
        if line.type == "response_item" and typed_texts(line.payload):
            turn_starts.append(index)
        elif line.payload.get("type") == "thread_rolled_back":
            undone.update(range(undo(turn_starts, _billed(line).num_turns, index), index))
    return undone


def _billed(line: _Line) -> BilledFields:
    fields = {name: line.payload[name] for name in ("info", "num_turns") if name in line.payload}
    try:
        return msgspec.convert(fields, BilledFields, strict=False)
    except msgspec.ValidationError:
        return BilledFields()


def _compaction(line: _Line, prompt_tokens: int | None) -> HostCompaction:
    items = line.payload.get("replacement_history")
    kept = (
        [item.get("content") for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    )
    retained = "\n".join(text_of(openai_blocks(content)) for content in kept)
    summary = text_of(line.payload.get("message")) or None
    return HostCompaction(0, seconds(line.timestamp), summary, prompt_tokens, line.key, retained=retained)


def _wrote_the_summary(reply: list[_Line], compaction: HostCompaction) -> bool:
    """Where Codex has the model write a summary, it logs that as a reply like any other."""
    said = "".join(text_of(openai_blocks(line.payload.get("content"))) for line in reply).strip()
    return bool(said) and (compaction.summary or "").strip().endswith(said)


def _read_settings(transcript: Transcript, lines: list[_Line]) -> None:
    for line in lines:
        if line.type == "session_meta":
            prompt = line.payload.get("base_instructions") or line.payload.get("instructions")
            transcript.system = text_of(prompt.get("text") if isinstance(prompt, dict) else prompt) or None
            transcript.folder = transcript.folder or text_of(line.payload.get("cwd")) or None
            transcript.is_subagent |= (
                isinstance(origin := line.payload.get("source"), dict) and "subagent" in origin
            )
        elif line.type == "turn_context":
            transcript.model = text_of(line.payload.get("model")) or transcript.model


def _add_input(history: History, item: Json) -> None:
    if item.get("type") in _OUTPUTS:
        output = item.get("output")
        content = output if isinstance(output, str) else openai_blocks(output)
        history.result(str(item.get("call_id")), content, failed=has_failed(text_of(content)), item=item)
    elif item["role"] == "user":
        history.user(openai_blocks(item.get("content")), typed=typed_texts(item), item=item)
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
