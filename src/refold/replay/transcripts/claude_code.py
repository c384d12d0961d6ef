"""Claude Code's session files: a tree of lines, several to a response."""

import re
from pathlib import Path

import msgspec

from refold.replay.transcripts.history import History, blocks_of, text_of
from refold.replay.transcripts.lines import branch_ending_at, decode_lines, seconds
from refold.replay.transcripts.model import Json, RecordedUsage, Transcript
from refold.replay.transcripts.usage import AnthropicUsage

_HOST_TEXT = re.compile(
    r"\s*(<(command-|local-command-|task-notification|system-reminder|bash-std|ide_|teammate-message)"
    r"|\[Request interrupted|Caveat: The messages below)"
)


class _Message(msgspec.Struct):
    id: str | None = None
    model: str | None = None
    content: str | list[Json] | None = None
    usage: AnthropicUsage | None = None


class _Attachment(msgspec.Struct):
    type: str = ""
    prompt: str | list[Json] | None = None


class _CompactMetadata(msgspec.Struct, rename="camel"):
    pre_tokens: int | None = None


class _Line(msgspec.Struct, rename="camel"):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: str | float | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: _Message = msgspec.field(default_factory=_Message)
    attachment: _Attachment | None = None
    compact_metadata: _CompactMetadata | None = None

    @property
    def response_id(self) -> str | None:
        """None unless the line is part of a model's response. A `<synthetic>` one is a local error."""
        if self.type != "assistant" or self.message.model == "<synthetic>":
            return None
        return self.message.id or self.uuid

    @property
    def parent(self) -> str | None:
        if self.subtype == "compact_boundary":
            return self.logical_parent_uuid or "the line before"
        return self.parent_uuid


def recognises(line: Json) -> bool:
    return line.get("type") in ("user", "assistant") and "message" in line and "uuid" in line


def read(path: Path, data: bytes) -> Transcript:
    decoded, broken = decode_lines(data, _Line)
    lines = list({line.uuid: line for line in decoded if line.uuid}.values())  # a resumed file repeats lines
    responses: dict[str, list[_Line]] = {}
    for line in lines:
        if line.response_id:
            responses.setdefault(line.response_id, []).append(line)

    transcript = Transcript(path, "claude-code", broken_lines=broken)
    history = History(transcript)
    # The results of parallel calls hang off the branch, so they are gathered from every line.
    for line in lines:
        if line.type == "user" and isinstance(line.message.content, list):
            for block in line.message.content:
                if block.get("type") == "tool_result":
                    is_error = bool(block.get("is_error"))
                    history.result(str(block.get("tool_use_id")), block.get("content"), is_error=is_error)

    branch = _main_branch(lines)
    played: set[str] = set()
    for index, line in enumerate(branch):
        if line.response_id and line.response_id not in played:
            played.add(line.response_id)
            parts = responses[line.response_id]
            blocks = [block for part in parts for block in blocks_of(part.message.content)]
            history.reply(blocks, seconds(parts[0].timestamp))
            transcript.model = line.message.model
        elif line.subtype == "compact_boundary":
            tokens = line.compact_metadata.pre_tokens if line.compact_metadata else None
            history.compaction(seconds(line.timestamp), _summary_after(branch, index), tokens)
        elif line.type == "user" and not line.is_compact_summary:
            _add_prompt(history, line.message.content, line)
        elif line.attachment and line.attachment.type == "queued_command":
            _add_prompt(history, line.attachment.prompt, line)

    for response_id, parts in responses.items():
        off_branch = response_id not in played and not parts[0].is_sidechain
        if usage := _usage(response_id, parts, rewound=off_branch):
            transcript.usage.append(usage)
    return history.finish()


def _main_branch(lines: list[_Line]) -> list[_Line]:
    # A subagent's own file holds nothing but its sidechain.
    own = [line for line in lines if not line.is_sidechain] or lines
    spoken = [
        index
        for index, line in enumerate(own)
        if line.type in ("user", "assistant") or line.subtype == "compact_boundary"
    ]
    links = [(line.uuid, line.parent) for line in own]
    return [own[index] for index in branch_ending_at(max(spoken, default=-1), links)]


def _summary_after(branch: list[_Line], boundary: int) -> str | None:
    for line in branch[boundary + 1 :]:
        if line.is_compact_summary:
            return text_of(line.message.content)
        if line.response_id:
            break
    return None


def _add_prompt(history: History, content: object, line: _Line) -> None:
    blocks = [block for block in blocks_of(content) if block["type"] != "tool_result"]
    texts = [] if line.is_meta else [block["text"] for block in blocks if block["type"] == "text"]
    history.user(blocks, typed=[text for text in texts if not _HOST_TEXT.match(text)])


def _usage(response_id: str, parts: list[_Line], rewound: bool) -> RecordedUsage | None:
    reports = [part.message.usage for part in parts if part.message.usage]
    if not reports:
        return None
    usage = max(reports, key=lambda report: report.output_tokens or 0)
    return RecordedUsage(
        id=response_id,
        model=parts[0].message.model,
        time=seconds(parts[0].timestamp),
        input=usage.input_tokens or 0,
        cache_read=usage.cache_read_input_tokens or 0,
        cache_write=usage.cache_creation_input_tokens or 0,
        output=usage.output_tokens or 0,
        cache_write_long=(usage.cache_creation.ephemeral_1h_input_tokens or 0) if usage.cache_creation else 0,
        subagent=bool(parts[0].is_sidechain),
        rewound=rewound,
    )
