"""What happened in a branch, gathered in one pass over the originals. A checkpoint is written from this.

It depends on the branch alone, never on where the folds fell, so any process gathers the same.
"""

import re
from collections import deque
from dataclasses import dataclass

import msgspec

from refold.hosts.authorship import split_message, split_result
from refold.window.activity.calls import intent_of
from refold.window.activity.envelopes import unwrap
from refold.window.activity.failures import FailureHistory, attempt_of
from refold.window.activity.files import FileHistory
from refold.window.activity.outcomes import outcome_of
from refold.window.activity.steps import Step, Utterance, UtteranceKind
from refold.window.branch import Branch
from refold.wire.message import Attachment, Json, Message, Other, Result, Summary, Text, ToolCall

EARLIEST = -(10**9)
_RECENT_STEPS = 400
_RECENT_CHARACTERS = 1_000_000
_MOST_EVENTS = 8_000  # past that, the older calls that only looked give way
_WRITTEN_ACTION = re.compile(r"```|</\w{1,60}>|^[^\w\n]{0,9}(?:Action|Act|Tool|Calling)\b", re.I | re.M)
_SETTING_TAG = re.compile(
    r"<(environment_context|personality_spec|\w{1,40}_mode|(?!user_)\w{1,40}[ _]instructions)>"
)


@dataclass
class Standing:
    """Instructions or state that the host believes the model still has."""

    position: int
    ref: str
    text: str
    original: Json | None = None  # set for a system message
    changes_tools: bool = False


class Activity:
    def __init__(self, keep_tools: frozenset[str] = frozenset()) -> None:
        self.length = 0
        self.tip = ""
        self.replies = 0
        self.events: list[Utterance | Step] = []  # the conversation, in order
        self.words: list[Utterance] = []  # the user's part of it
        self.steps: deque[Step] = deque()  # the recent ones, which still have their whole output
        self.files, self.failures = FileHistory(), FailureHistory()
        self.kept: dict[str, tuple[Step, str]] = {}  # results that always stay
        self.standing: dict[str, Standing] = {}
        self.documents: list[int] = []  # positions of messages that hold one
        self.provider_summaries: list[tuple[int, Summary]] = []
        self.loaded_tools: list[tuple[int, Json]] = []
        self.running: dict[str, tuple[ToolCall, Result]] = {}
        self.weight = 0  # roughly the bytes held
        self._keep_tools = keep_tools
        self._recent_characters = self._said_characters = 0
        self._thin_at = _MOST_EVENTS
        self._calls: dict[str, ToolCall] = {}
        self._in_background: dict[str, ToolCall] = {}
        self._reply: list[Utterance] = []  # what the latest reply said
        self._reply_called = False
        self._last_role = ""
        self._next_earlier = EARLIEST

    @property
    def works_on_files(self) -> bool:
        return bool(self.files.states)

    def leads_to(self, branch: Branch) -> bool:
        return 0 < self.length <= len(branch) and _tip_of(branch, self.length) == self.tip

    def read_earlier(self, branch: Branch) -> None:
        """Take in a history that a host compacted before this one began. Its positions count as negative."""
        for position in range(len(branch)):
            self._read(branch, position, self._next_earlier + position)
        self._next_earlier += len(branch)
        self.documents, self.provider_summaries, self.loaded_tools, self.standing = [], [], [], {}

    def read_on(self, branch: Branch) -> None:
        for position in range(self.length, len(branch)):
            self._read(branch, position, position)
        self.length, self.tip = len(branch), _tip_of(branch, len(branch))
        self.weight = 3 * self._recent_characters + self._said_characters + 1_000 * len(self.events)

    def _read(self, branch: Branch, index: int, position: int) -> None:
        ref = branch.ref(index)
        for piece in branch.incidental(index):  # the client may have put words of its own between two turns
            if piece.shape.role == "user":
                self._read_user(
                    branch.dialect.read(branch.redact(msgspec.json.decode(piece.raw))), position, ref
                )
        message = branch.message(index)
        if message.role == "assistant" and self._last_role != "assistant":
            self.replies += 1
            self._reply, self._reply_called = [], False
        self._last_role = message.role
        is_forgotten = index in branch.forgotten
        if message.role == "assistant" and not is_forgotten:
            self._read_reply(message, position, ref)
        self._calls.update((call.id, call) for call in message.of(ToolCall))
        for result in message.of(Result):
            self._read_result(result, position, ref, is_forgotten=is_forgotten)
        if is_forgotten:
            return
        self.provider_summaries += [(position, summary) for summary in message.of(Summary)]
        if message.role == "user":
            self._read_user(message, position, ref)
        elif message.role == "system" and not message.expires:
            changes_tools = bool(message.of(Other)) or not message.text.strip()
            self._stand(Standing(position, ref, message.text, branch.original(index), changes_tools))

    def _say(self, kind: UtteranceKind, position: int, ref: str, text: str) -> Utterance:
        self.events.append(said := Utterance(self.replies, position, ref, kind, text))
        self._said_characters += len(text)
        return said

    def _read_reply(self, message: Message, position: int, ref: str) -> None:
        if text := "\n".join(part.text for part in message.of(Text)).strip():
            self._reply.append(self._say("remark" if self._reply_called else "answer", position, ref, text))
        if any(not call.by_server for call in message.of(ToolCall)):
            self._note_call()

    def _note_call(self) -> None:
        self._reply_called = True
        for said in self._reply:
            said.kind = "remark"

    def _read_user(self, message: Message, position: int, ref: str) -> None:
        if any(attachment.kind == "document" for attachment in message.attachments):
            self.documents.append(position)
        if not any(isinstance(part, Text | Attachment) for part in message.parts):
            return
        before = "" if self._reply_called or not self._reply else self._reply[-1].text
        acted = before.endswith(("}", ")", "]")) or _WRITTEN_ACTION.search(before) is not None
        typed, outputs = [], []
        for author, text in split_message(message.of(Text), follows_action=acted):
            if author == "person":
                typed.append(text)
            elif author == "standing":
                self._stand(Standing(position, ref, text))
            elif author in ("summary", "report"):
                self._say(author, position, ref, text)
            elif author == "tool":
                outputs.append(text)
        if outputs and acted:
            self._note_call()
            self._add_step(_written_call(before), "\n".join(outputs), position, ref, flagged=False)
        elif outputs:
            self._say("notice", position, ref, "\n".join(outputs))
        attached = [f"{each.kind} {each.block.get('title') or ''}".strip() for each in message.of(Attachment)]
        if typed or attached:
            self.words.append(said := self._say("user", position, ref, "\n".join(typed)))
            self.failures.note_new_request()
            said.speaker, said.attached = message.speaker, ", ".join(attached)

    def _read_result(self, result: Result, position: int, ref: str, *, is_forgotten: bool) -> None:
        if (call := self._calls.get(result.call_id)) is None:
            return
        self.loaded_tools += [(position, tool) for tool in result.loaded_tools]
        if result.running:
            self.running.setdefault(call.id, (call, result))
            return
        del self._calls[call.id]
        if not is_forgotten:
            output, relayed = split_result(result.text)
            self._add_step(self._origin_of(call, output), output, position, ref, flagged=result.failed)
            for text in relayed:
                self._say("relayed", position, ref, text)

    def _origin_of(self, call: ToolCall, result: str) -> ToolCall:
        """A call that collects the output of a command in the background stands for that command."""
        fields = call.input if isinstance(call.input, dict) and self._in_background else {}
        ids = (str(value) for key, value in fields.items() if key.lower().endswith("id"))
        running = next((each for each in ids if each in self._in_background), None)
        if running is None or not ((told := unwrap(result)).running_as or told.failed is not None):
            return call
        return self._in_background.pop(running)

    def _add_step(self, call: ToolCall, result: str, position: int, ref: str, *, flagged: bool) -> None:
        intent, output = intent_of(call), unwrap(result).output
        shows_a_file = intent.kind in ("read", "look") or not intent.is_command
        outcome = outcome_of(result, flagged=flagged, shows_a_file=shows_a_file, is_check=bool(intent.checks))
        step = Step(
            self.replies, position, ref, call, intent, output, outcome, output.strip().count("\n") + 1
        )
        if outcome.running_as:
            self._in_background[outcome.running_as] = call
        self.files.read(step)
        self.failures.read(step)
        if call.name in self._keep_tools and not outcome.failed:
            self.kept.pop(attempt_of(step), None)
            self.kept[attempt_of(step)] = step, result
        self.events.append(step)
        self.steps.append(step)
        self._recent_characters += step.size
        while len(self.steps) > (_RECENT_STEPS if self._recent_characters <= _RECENT_CHARACTERS else 1):
            self._recent_characters -= self.steps[0].size
            self.steps.popleft().shrink()
        if len(self.events) > self._thin_at:
            self._thin_out()

    def _thin_out(self) -> None:
        older, newer = self.events[: -_MOST_EVENTS // 2], self.events[-_MOST_EVENTS // 2 :]
        kept = (
            each for each in older if isinstance(each, Utterance) or each.outcome.failed or each.intent.acts
        )
        self.events = [*kept, *newer]
        self._thin_at = len(self.events) + _MOST_EVENTS // 2

    def _stand(self, standing: Standing) -> None:
        """A host restates a setting by sending the same tag again, so only the latest stands."""
        tag = _SETTING_TAG.match(standing.text[:200].lstrip())
        key = tag[1] if tag else standing.text or standing.ref
        self.standing.pop(key, None)
        self.standing[key] = standing


def _tip_of(branch: Branch, length: int) -> str:
    """It differs if the log differs, and if the client has changed what it sends."""
    return branch.ids[length - 1] + branch.paths[length - 1]


def _written_call(reply: str) -> ToolCall:
    """An agent without tools writes its action in its reply, and gets the output as a user turn."""
    *_, fenced, _ = ["", *reply.split("```")]
    if reply.count("```") >= 2:
        return ToolCall("", "run", {"command": fenced.partition("\n")[2].strip()})
    return ToolCall("", "(the action above)", {})
