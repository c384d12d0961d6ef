"""pi's session files: a list of entries, or in newer files a tree."""

from pathlib import Path

import msgspec

from refold.replay.transcripts.history import History, blocks_of, text_of, tool_use
from refold.replay.transcripts.lines import branch_ending_at, decode_lines, seconds
from refold.replay.transcripts.model import Json, RecordedUsage, Transcript


class _Usage(msgspec.Struct, rename="camel"):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class _Message(msgspec.Struct, rename="camel"):
    role: str = ""
    content: str | list[Json] | None = None
    model: str | None = None
    usage: _Usage | None = None
    tool_call_id: str = ""
    is_error: bool = False
    command: str = ""
    output: str = ""
    exclude_from_context: bool = False


class _Entry(msgspec.Struct, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | float | None = None
    message: _Message = msgspec.field(default_factory=_Message)
    content: str | list[Json] | None = None
    summary: str | None = None
    tokens_before: int | None = None


def recognises(line: Json) -> bool:
    kind = line.get("type")
    return (kind == "session" and "cwd" in line) or (kind == "message" and "message" in line)


def read(path: Path, data: bytes) -> Transcript:
    decoded, broken = decode_lines(data, _Entry)
    entries = [entry for entry in decoded if entry.type != "session"]
    branch = list(range(len(entries)))
    if any(entry.parent_id for entry in entries):
        branch = branch_ending_at(len(entries) - 1, [(entry.id, entry.parent_id) for entry in entries])

    transcript = Transcript(path, "pi", broken_lines=broken)
    history = History(transcript)
    for index in branch:
        _add(history, entries[index])
        transcript.model = entries[index].message.model or transcript.model

    on_branch = set(branch)
    for index, entry in enumerate(entries):
        usage = entry.message.usage
        if usage and usage != _Usage():  # a turn aborted before it began reports zeros
            tokens = (usage.input, usage.cache_read, usage.cache_write, usage.output)
            model, time = entry.message.model, seconds(entry.timestamp)
            transcript.usage.append(RecordedUsage(None, model, time, *tokens, rewound=index not in on_branch))
    return history.finish()


def _add(history: History, entry: _Entry) -> None:
    message = entry.message
    if entry.type == "compaction":
        history.compaction(seconds(entry.timestamp), entry.summary, entry.tokens_before)
    elif entry.type in ("branch_summary", "custom_message"):
        history.user(_blocks(entry.summary or entry.content))
    elif message.role == "user":
        history.user(_blocks(message.content), typed=[text_of(message.content)])
    elif message.role == "assistant":
        history.reply(_blocks(message.content), seconds(entry.timestamp))
    elif message.role == "toolResult":
        history.result(message.tool_call_id, _blocks(message.content), is_error=message.is_error)
    elif message.role == "bashExecution" and not message.exclude_from_context:
        history.user(f"Ran `{message.command}`\n```\n{message.output}\n```")


def _blocks(content: object) -> list[Json]:
    blocks = []
    for block in blocks_of(content):
        if block["type"] == "toolCall":
            block = tool_use(block.get("id"), block.get("name"), block.get("arguments"))
        elif block["type"] == "image":
            source = {"type": "base64", "media_type": block.get("mimeType"), "data": block.get("data")}
            block = {"type": "image", "source": source}
        blocks.append(block)
    return blocks
