"""Formats that refold does not read, told apart so that each is refused by name and none is misread."""

from refold.hosts.logs.transcript import Json

_OPENINGS = {
    b"\x1f\x8b": "a gzip file; unpack it first",
    b"PK\x03\x04": "a zip file; unpack it first",
    b"\xfd7zXZ": "an xz file; unpack it first",
    b"SQLite format 3": "a SQLite database, not a transcript",
    b"# aider chat started": "a format that refold does not read: Aider's chat history",
}
# Each by the fields of the document, of a line, or of an item in its list.
_FIELDS = {
    "Gemini CLI's session": {"sessionId", "projectHash"},
    "OpenCode's export": {"info", "parts"},
    "Cline's ui_messages.json (its api_conversation_history.json is read)": {"ts", "say"},
    "tau2's results (the `messages` of one simulation are read)": {"simulations", "tasks"},
    "tau-bench's results (one `traj` is read)": {"task_id", "traj"},
    "SWE-agent's trajectory": {"trajectory", "environment"},
    "OpenHands' events": {"source", "action", "args"},
    "ChatGPT's export": {"mapping", "current_node"},
    "Claude.ai's export": {"chat_messages"},
    "ShareGPT's conversations": {"from", "value"},
    "LangChain's serialised messages": {"lc", "kwargs"},
    "messages in `parts`, as Gemini and the AI SDK have them": {"role", "parts"},
    "Bedrock's Converse messages": {"toolUse"},
    "the AI SDK's model messages": {"toolCallId", "toolName"},
    "a list of Responses items": {"call_id", "arguments"},
}
_LISTS = ("messages", "contents", "conversations", "history", "input", "content")
_DEEPEST = 3


def refuse_by_opening(opening: bytes) -> None:
    for magic, what in _OPENINGS.items():
        if opening.lstrip().startswith(magic):
            raise ValueError(what)


def refuse_by_fields(value: object, depth: int = 0) -> None:
    """Of JSON that no host's reader has claimed."""
    if isinstance(value, dict):
        if name := _format_of(value):
            raise ValueError(f"a format that refold does not read: {name}")
        value = [item for name in _LISTS if isinstance(value.get(name), list) for item in value[name]]
    for inner in value if isinstance(value, list) and depth < _DEEPEST else ():
        refuse_by_fields(inner, depth + 1)


def _format_of(fields: Json) -> str | None:
    return next((name for name, needed in _FIELDS.items() if needed <= fields.keys()), None)
