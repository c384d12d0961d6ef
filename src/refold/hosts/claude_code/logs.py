"""Claude Code's session files: a tree of lines, several to a response."""

from pathlib import Path

import msgspec

from refold.hosts.claude_code.lines import (
    ClaudeLine,
    ClaudeMessage,
    CompactMetadata,
    main_branch,
    typed_texts,
)
from refold.hosts.claude_code.usage import read_usage
from refold.hosts.logs.folders import subagents_of
from refold.hosts.logs.history import History, blocks_of, text_of
from refold.hosts.logs.lines import Lines, seconds
from refold.hosts.logs.transcript import HostCompaction, Json, Transcript

__all__ = ["read", "read_usage", "recognises", "subagents_of"]


class _SaidMessage(ClaudeMessage):
    content: str | list[Json] | None = None


class _Attachment(msgspec.Struct):
    type: str = ""
    prompt: str | list[Json] | None = None


class _SaidLine(ClaudeLine):
    cwd: str | None = None
    is_meta: bool | None = None
    message: _SaidMessage = msgspec.field(default_factory=_SaidMessage)
    attachment: _Attachment | None = None

    @property
    def response_id(self) -> str | None:
        """None unless the line is part of a model's response."""
        return (self.message.id or self.uuid) if self.is_response else None


def recognises(line: Json) -> bool:
    message = line.get("message")
    has_id = "uuid" in line or "sessionId" in line
    return line.get("type") in ("user", "assistant") and isinstance(message, dict) and has_id


def read(path: Path, source: Lines) -> Transcript:
    decoded = source.decoded(_SaidLine)
    lines = list({line.uuid: line for line in decoded if line.uuid}.values())  # a resumed file repeats lines
    responses: dict[str, list[_SaidLine]] = {}
    for line in lines:
        if line.response_id:
            responses.setdefault(line.response_id, []).append(line)

    transcript = Transcript(path, "claude-code", folder=next((line.cwd for line in lines if line.cwd), None))
    transcript.is_subagent = all(line.is_sidechain for line in lines)
    history = History(transcript)
    # The results of parallel calls hang off the branch, so they are gathered from every line.
    for line in lines:
        if line.type == "user" and isinstance(line.message.content, list):
            for block in line.message.content:
                if block.get("type") == "tool_result":
                    is_error = bool(block.get("is_error"))
                    history.result(str(block.get("tool_use_id")), block.get("content"), is_error=is_error)

    branch = main_branch(lines)
    played: set[str] = set()
    for index, line in enumerate(branch):
        history.mark(line.uuid)
        if line.response_id and line.response_id not in played:
            played.add(line.response_id)
            parts = responses[line.response_id]
            blocks = [block for part in parts for block in blocks_of(part.message.content)]
            history.reply(blocks, seconds(parts[0].timestamp))
            transcript.model = line.message.model
        elif line.subtype == "compact_boundary":
            about, summary = line.compact_metadata or CompactMetadata(), _summary_after(branch, index)
            history.compaction(
                HostCompaction(0, seconds(line.timestamp), summary or None, about.pre_tokens, line.uuid),
                keeps=about.preserved_segment and about.preserved_segment.head_uuid,
            )
        elif line.type == "user" and not line.is_compact_summary:
            _add_prompt(history, line.message.content, line)
        elif line.attachment and line.attachment.type == "queued_command":
            _add_prompt(history, line.attachment.prompt, line)
    return history.finish()


def _summary_after(branch: list[_SaidLine], boundary: int) -> str | None:
    for line in branch[boundary + 1 :]:
        if line.is_compact_summary:
            return text_of(line.message.content)
        if line.response_id:
            break
    return None


def _add_prompt(history: History, content: object, line: _SaidLine) -> None:
    blocks = [block for block in blocks_of(content) if block["type"] != "tool_result"]
    history.user(blocks, typed=() if line.is_meta else typed_texts(blocks))
