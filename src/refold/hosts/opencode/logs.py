"""OpenCode's sessions: from its database, or as `opencode export` prints one."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from refold.hosts.logs.history import History, tool_use
from refold.hosts.logs.lines import seconds, value_of
from refold.hosts.logs.transcript import HostCompaction, Json, Transcript
from refold.hosts.logs.usage import Boundary, Count, RecordedUsage, UsageLog


class _CacheCounts(msgspec.Struct):
    read: Count = 0
    write: Count = 0


class _StepTokens(msgspec.Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    total: Count = 0
    cache: _CacheCounts = msgspec.field(default_factory=_CacheCounts)

    @property
    def prompt(self) -> int:
        return self.input + self.cache.read + self.cache.write

    @property
    def billed_output(self) -> int:
        """Versions differ on whether `output` includes `reasoning`."""
        return max(self.total - self.prompt, self.output) if self.total else self.output + self.reasoning


class _ToolState(msgspec.Struct):
    input: Json = {}
    output: str | None = None
    error: str | None = None
    metadata: Json = {}


class _MessagePart(msgspec.Struct):
    type: str = ""
    text: str = ""
    synthetic: bool = False
    ignored: bool = False
    auto: bool = False
    tool: str = ""
    call_id: str = msgspec.field(default="", name="callID")
    state: _ToolState | None = None
    tokens: _StepTokens | None = None
    mime: str = ""
    url: str = ""


class _MessageInfo(msgspec.Struct):
    id: str = ""
    role: str = ""
    time: dict[str, float | None] = {}
    model_id: str | None = msgspec.field(default=None, name="modelID")
    summary: bool | Json = False  # True on a reply that sums up the history


class _ExportedMessage(msgspec.Struct):
    info: _MessageInfo
    parts: list[_MessagePart] = []

    @property
    def at(self) -> float | None:
        return seconds(self.info.time.get("created"))

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.type == "text")

    @property
    def typed(self) -> list[str]:
        own = (part for part in self.parts if part.type == "text" and not (part.synthetic or part.ignored))
        return [part.text for part in own] if self.info.role == "user" else []

    @property
    def steps(self) -> list[_StepTokens]:
        return [part.tokens for part in self.parts if part.tokens and part.tokens.prompt]


class _SessionInfo(msgspec.Struct):
    id: str
    directory: str | None = None
    parent_id: str | None = msgspec.field(default=None, name="parentID")
    revert: Json | None = None


class _ExportedSession(msgspec.Struct):
    info: _SessionInfo
    messages: list[_ExportedMessage]

    @property
    def kept(self) -> int:
        """How many messages come before those that the user has undone."""
        undone = (self.info.revert or {}).get("messageID")
        return next((n for n, each in enumerate(self.messages) if each.info.id == undone), len(self.messages))


def sessions_in(file: Path) -> dict[str, int]:
    with _opened(file) as database:
        return dict(database.execute("SELECT session_id, sum(length(data)) FROM part GROUP BY 1 ORDER BY 1"))


def document(file: Path, session: str) -> bytes:
    with _opened(file) as database:
        query = "SELECT directory, parent_id, revert FROM session WHERE id = ?"
        if (row := database.execute(query, [session]).fetchone()) is None:
            raise ValueError("the database has no such session")
        parts = defaultdict(list)
        query = "SELECT message_id, CAST(data AS BLOB) FROM part WHERE session_id = ? ORDER BY id"
        for message, data in database.execute(query, [session]):
            parts[message].append(value_of(data) or {})
        query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
        messages = [
            {"info": info | {"id": id_}, "parts": parts[id_]}
            for id_, data in database.execute(query, [session])
            if isinstance(info := value_of(data), dict)
        ]
    about = {
        "id": session,
        "directory": row[0],
        "parentID": row[1],
        "revert": value_of((row[2] or "").encode()),
    }
    return msgspec.json.encode({"info": about, "messages": messages})


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise ValueError(f"not a database of OpenCode's that refold can read ({error})") from error


def recognises(document: Json) -> bool:
    info = document.get("info")
    return "messages" in document and isinstance(info, dict) and str(info.get("id")).startswith("ses_")


def read(path: Path, document: Json) -> Transcript:
    session = msgspec.convert(document, _ExportedSession)
    transcript = Transcript(
        path, "opencode", folder=session.info.directory, is_subagent=bool(session.info.parent_id)
    )
    history, size = History(transcript), None
    for message in session.messages[: session.kept]:
        if message.info.role == "user":
            history.user(_blocks(message), typed=message.typed)
        elif message.info.summary is True:
            history.compaction(HostCompaction(0, message.at, message.text or None, size, message.info.id))
        elif blocks := _blocks(message):
            history.reply(blocks, message.at)
            _add_results(history, message)
            transcript.model = message.info.model_id or transcript.model
            size = message.steps[-1].prompt if message.steps else size
    return history.finish()


def read_usage(path: Path, document: Json) -> UsageLog:
    session = msgspec.convert(document, _ExportedSession)
    about, kept = session.info, session.kept
    log = UsageLog(path, "opencode", label=about.id, folder=about.directory, subagent=bool(about.parent_id))
    agent, size, trigger = about.id if about.parent_id else "", None, None
    for number, message in enumerate(session.messages):
        log.note_prompt(message.typed)
        trigger = next(
            ("auto" if p.auto else "manual" for p in message.parts if p.type == "compaction"), trigger
        )
        is_summary = message.info.summary is True
        for step in message.steps:
            tokens = (step.input, step.cache.read, step.cache.write, step.billed_output)
            key = f"opencode:{message.at}:{tokens}"  # a fork copies messages under new ids
            usage = RecordedUsage(key, message.info.model_id, message.at, *tokens, agent=agent)
            usage.rewound, usage.kind = number >= kept, "compaction" if is_summary else "message"
            log.events.append(usage)
            size = size if is_summary else step.prompt
        if is_summary:
            length = len(message.text) or None
            log.events.append(Boundary(message.info.id, message.at, size, length, trigger, agent, "logged"))
    return log


def _blocks(message: _ExportedMessage) -> list[Json]:
    blocks: list[Json] = []
    for part in message.parts:
        if part.type == "text" and part.text and not part.ignored:
            blocks.append({"type": "text", "text": part.text})
        elif part.type == "tool" and part.state:
            blocks.append(tool_use(part.call_id, part.tool, part.state.input))
        elif part.type == "file" and part.mime.startswith("image/") and ";base64," in part.url[:100]:
            source = {"type": "base64", "media_type": part.mime, "data": part.url.partition(",")[2]}
            blocks.append({"type": "image", "source": source})
    return blocks


def _add_results(history: History, message: _ExportedMessage) -> None:
    for part in message.parts:
        if (state := part.state) and (state.output is not None or state.error):
            failed = bool(state.metadata.get("exit"))
            history.result(
                part.call_id, state.error or state.output, is_error=bool(state.error), failed=failed
            )
