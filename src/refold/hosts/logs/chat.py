"""Lists of messages in the Anthropic or the OpenAI chat shape, alone or in a log of one request."""

import re
from collections import Counter
from pathlib import Path

import msgspec

from refold.hosts.logs.history import History, openai_blocks, text_of, tool_use
from refold.hosts.logs.lines import seconds
from refold.hosts.logs.transcript import Json, Transcript

_RESULT_HEADING = re.compile(r"\[[^\n]{1,400}?\] Result:")
_OTHER_NAMES = {"human": "user", "ai": "assistant", "model": "assistant"}


class _Function(msgspec.Struct):
    name: str = ""
    arguments: str | Json | None = None
    input: str | None = None  # of a custom tool


class _ToolCall(_Function):
    """tau2 has a function's fields in the call itself."""

    id: str = ""
    function: _Function | None = None
    custom: _Function | None = None


class LoggedMessage(msgspec.Struct):
    role: str
    content: str | list[Json | str] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    id: object = None  # tau2's name for that
    error: object = None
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
        self._open: list[str] = []  # the last reply's calls that have no result yet
        self.replies = self.unanswered = 0

    def add(self, message: LoggedMessage) -> None:
        blocks = openai_blocks(message.content)
        if message.role in ("system", "developer"):
            self._add_instruction(text_of(blocks))
            return
        self._started = True
        if message.role == "assistant":
            blocks = self.reply_blocks(message)
            self.reply(blocks, seconds(message.timestamp))
            self.replies, self.unanswered = self.replies + 1, self.unanswered + bool(self._open)
            self._open = [block["id"] for block in blocks if block["type"] == "tool_use"]
        elif message.role == "tool":
            self._answer(message.tool_call_id or message.id, blocks, is_error=message.error is True)
        elif message.role == "function":
            self.user(blocks)
        elif message.role != "user":
            raise ValueError(f"a message has the unknown role {message.role[:40]!a}")
        else:
            self._add_user_blocks(blocks)

    def _add_user_blocks(self, blocks: list[Json]) -> None:
        outputs: list[list[Json]] = []  # Cline's: a heading, and the blocks up to the next
        for block in blocks:
            text = text_of([block])
            if block["type"] == "tool_result":
                self._answer(
                    block.get("tool_use_id"), block.get("content"), is_error=bool(block.get("is_error"))
                )
            elif _RESULT_HEADING.match(text):
                outputs.append([block])
            elif outputs:
                outputs[-1].append(block)
            else:
                self.user([block], typed=[] if text.startswith("<environment_details>") else [text])
        for output in outputs:
            if self._open:
                self._answer(None, output)
            else:  # the call was written as text
                self.user(output)

    def _answer(self, named: object, content: object, *, is_error: bool = False) -> None:
        """A result that names no call is that of the first without one."""
        call_id = self.unique_id(named) if named or not self._open else self._open[0]
        self.result(call_id, content, is_error=is_error)
        if call_id in self._open:
            self._open.remove(call_id)

    def reply_blocks(self, message: LoggedMessage) -> list[Json]:
        blocks = openai_blocks(message.content)
        for call in message.tool_calls or ():
            if (tool := call.function or call.custom or call).name:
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
    if history.unanswered > max(history.replies // 2, 1):
        raise ValueError(
            f"{history.unanswered} of its {history.replies} replies call a tool whose result is missing, "
            "or in a form that refold does not read"
        )
    return history.finish()
