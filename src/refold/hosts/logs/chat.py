"""Lists of messages in the Anthropic or the OpenAI chat shape, alone or in a log of one request."""

from collections import Counter
from pathlib import Path

import msgspec

from refold.hosts.logs.history import History, openai_blocks, text_of, tool_use
from refold.hosts.logs.lines import seconds
from refold.hosts.logs.transcript import Json, Transcript

_OTHER_NAMES = {"human": "user", "ai": "assistant", "model": "assistant"}


class _Function(msgspec.Struct):
    name: str
    arguments: str | Json | None = None
    input: str | None = None  # of a custom tool


class _ToolCall(msgspec.Struct):
    id: str
    function: _Function | None = None
    custom: _Function | None = None


class LoggedMessage(msgspec.Struct):
    role: str
    content: str | list[Json | str] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    timestamp: str | float | None = None

    def __post_init__(self) -> None:
        role = self.role.strip().lower()
        self.role = _OTHER_NAMES.get(role, role)


class _Choice(msgspec.Struct):
    message: LoggedMessage


class Completion(msgspec.Struct):
    model: str | None = None
    created: float | None = None
    choices: list[_Choice] | None = None


class Log(Completion):
    """A request, with the fields of its response either beside its own or under `response`."""

    messages: list[LoggedMessage] = msgspec.field(default_factory=list)
    system: str | list[Json] | None = None
    response: Completion | None = None


class ChatHistory(History):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._started = False
        self._uses: Counter[str] = Counter()

    def add(self, message: LoggedMessage) -> None:
        blocks = openai_blocks(message.content)
        if message.role in ("system", "developer"):
            self._add_instruction(text_of(blocks))
            return
        self._started = True
        if message.role == "assistant":
            self.reply(self.reply_blocks(message), seconds(message.timestamp))
        elif message.role == "tool":
            self.result(self.unique_id(message.tool_call_id), blocks)
        elif message.role == "function":
            self.user(blocks)
        elif message.role != "user":
            raise ValueError(f"a message has the unknown role {message.role[:40]!a}")
        else:
            for block in blocks:
                if block["type"] == "tool_result":
                    call_id = self.unique_id(block.get("tool_use_id"))
                    self.result(call_id, block.get("content"), is_error=bool(block.get("is_error")))
                else:
                    self.user([block], typed=[text_of([block])])

    def reply_blocks(self, message: LoggedMessage) -> list[Json]:
        blocks = openai_blocks(message.content)
        for call in message.tool_calls or ():
            if tool := call.function or call.custom:
                blocks.append(tool_use(call.id, tool.name, tool.arguments or tool.input))
        for block in blocks:
            if block["type"] == "tool_use":
                self._uses[block["id"]] += 1
                block["id"] = self.unique_id(block["id"])
        return blocks

    def unique_id(self, call_id: object) -> str:
        """Some servers number the calls of every reply from zero, and Anthropic refuses a repeated id."""
        uses = self._uses[str(call_id)]
        return f"{call_id}_{uses}" if uses > 1 else str(call_id)

    def _add_instruction(self, text: str) -> None:
        if self._started:
            self.operator(text)
        else:
            self._transcript.system = "\n\n".join(filter(None, [self._transcript.system, text]))


def recognises(line: Json) -> bool:
    return "role" in line


def read(path: Path, log: Log) -> Transcript:
    response = log.response or log
    transcript = Transcript(path, "openai-chat" if response.choices else "messages")
    transcript.system = text_of(log.system) or None
    transcript.model = response.model or log.model
    history = ChatHistory(transcript)
    for message in log.messages:
        history.add(message)
    if response.choices:
        history.add(response.choices[0].message)
    return history.finish()
