"""pi's session files: a list of entries, or in newer files a tree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from refold.hosts.logs.history import History, blocks_of, text_of, tool_use
from refold.hosts.logs.lines import Lines, branch_ending_at, seconds
from refold.hosts.logs.transcript import HostCompaction, Json, Transcript
from refold.hosts.logs.usage import Boundary, Count, RecordedUsage, UsageLog


class _PiUsage(msgspec.Struct, rename="camel", gc=False):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0


class _Billed(msgspec.Struct, gc=False):
    model: str | None = None
    usage: _PiUsage | None = None


class _PiMessage(msgspec.Struct, rename="camel"):
    role: str = ""
    content: str | list[Json] | None = None
    model: str | None = None
    tool_call_id: str = ""
    is_error: bool = False
    command: str = ""
    output: str = ""
    exclude_from_context: bool = False


Message = TypeVar("Message", _Billed, _PiMessage)  # the bill needs none of what was said


class _Entry(msgspec.Struct, Generic[Message], rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | float | None = None
    summary: str | None = None
    tokens_before: Count | None = None
    cwd: str | None = None
    message: Message | None = None
    content: str | list[Json] | None = None
    usage: _PiUsage | None = None  # of the pass that wrote a summary
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None

    @property
    def key(self) -> str | None:
        """A branched session copies entries with their times. Their ids are short, or missing."""
        return None if self.timestamp is None else f"{self.timestamp}:{self.id}"


def recognises(line: Json) -> bool:
    kind = line.get("type")
    return (kind == "session" and "cwd" in line) or (kind == "message" and "message" in line)


def read(path: Path, lines: Lines) -> Transcript:
    entries = list(lines.decoded(_Entry[_PiMessage]))
    transcript = Transcript(path, "pi", folder=next((entry.cwd for entry in entries if entry.cwd), None))
    history = History(transcript)
    for index in _main_branch(entries):
        history.mark(index)
        history.mark(entries[index].id)
        message = entries[index].message or _PiMessage()
        _add(history, entries[index], message)
        transcript.model = message.model or transcript.model
    return history.finish()


def read_usage(path: Path, lines: Lines) -> UsageLog:
    said = (entry.message for entry in lines.decoded(_Entry[_PiMessage]) if entry.message)
    prompt = next((text_of(message.content) for message in said if message.role == "user"), "")
    entries = list(lines.decoded(_Entry[_Billed]))
    log = UsageLog(path, "pi", folder=next((entry.cwd for entry in entries if entry.cwd), None))
    log.note_prompt([prompt])
    on_branch, model = set(_main_branch(entries)), None
    for index, entry in enumerate(entries):
        usage = entry.message.usage if entry.message else entry.usage
        if usage and usage != _PiUsage():  # a turn aborted before it began reports zeros
            model = (entry.message and entry.message.model) or model
            tokens = (usage.input, usage.cache_read, usage.cache_write, usage.output)
            key, time = entry.key and f"{entry.key}:{tokens}", seconds(entry.timestamp)
            rewound = index not in on_branch
            log.events.append(RecordedUsage(key, model, time, *tokens, rewound=rewound, kind=entry.type))
        if entry.type == "compaction":
            boundary = Boundary(entry.key, seconds(entry.timestamp), entry.tokens_before)
            boundary.summary_length = len(entry.summary or "") or None
            boundary.prompt = "logged" if usage else "new"
            log.events.append(boundary)
    return log


def _main_branch(entries: Sequence[_Entry[Message]]) -> list[int]:
    own = [index for index, entry in enumerate(entries) if entry.type != "session"]
    links = [(entries[index].id, entries[index].parent_id) for index in own]
    if not any(parent for _, parent in links):
        return own
    return [own[index] for index in branch_ending_at(len(own) - 1, links)]


def _add(history: History, entry: _Entry[_PiMessage], message: _PiMessage) -> None:
    if entry.type == "compaction":
        history.compaction(
            HostCompaction(
                0, seconds(entry.timestamp), entry.summary or None, entry.tokens_before, entry.key
            ),
            keeps=entry.first_kept_entry_id or entry.first_kept_entry_index,
        )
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
