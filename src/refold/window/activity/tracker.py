"""What a checkpoint is written from: verbatim extracts of a branch, gathered in one pass over the originals.

An activity depends on the branch alone, never on where the folds fell, so any process builds the same one.
"""

import re
from collections import deque
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from refold.hosts.authorship import split_by_author
from refold.window.activity import prose
from refold.window.activity.calls import Intent, intent_of
from refold.window.activity.outcomes import outcome_of
from refold.window.activity.steps import Remark, Step
from refold.window.branch import Branch
from refold.wire.message import Attachment, Json, Message, Other, Result, Summary, Text, ToolCall, input_text

T = TypeVar("T")

EARLIEST = -(10**9)
RECENT_STEPS = 400
RECENT_CHARACTERS = 1_000_000
_MOST_KEPT = 2_000  # of each kind; past that, the middle of the session gives way
_ACTION_FENCE = re.compile(r"```\w*\n(.*?)\n```", re.DOTALL)
_WRITTEN_ACTION = re.compile(r"```|</\w+>|[})\]]\s*\Z|^\W*(?:Action|Act|Tool|Calling)\b", re.I | re.M)
_SETTING_TAG = re.compile(
    r"\s*<(environment_context|personality_spec|\w+_mode|(?!user_)\w+[ _]instructions)>"
)


@dataclass
class Standing:
    """Instructions or state that the host believes the model still has."""

    position: int
    ref: str
    text: str
    original: Json | None = None  # set for a system message
    changes_tools: bool = False


@dataclass
class Failure:
    """The failed attempts of one call, and the later step that shows it working."""

    attempts: list[Step] = field(default_factory=list)
    worked: Step | None = None


class Activity:
    def __init__(self, keep_tools: frozenset[str] = frozenset()) -> None:
        self.length = 0
        self.tip = ""
        self.replies = 0
        self.words: list[Remark] = []
        self.standing: dict[str, Standing] = {}
        self.attachments: list[Remark] = []  # a line for each user turn that has any
        self.documents: list[int] = []  # positions of messages that hold one
        self.answers: list[Remark] = []  # its last word before each turn of the user
        self.host_summary: Remark | None = None
        self.provider_summaries: list[tuple[int, Summary]] = []
        self.loaded_tools: list[tuple[int, Json]] = []
        self.running: dict[str, tuple[ToolCall, Result]] = {}
        self.failures: dict[str, Failure] = {}
        self.deeds: list[Step] = []
        self.kept: dict[str, Step] = {}
        self.commitments: list[tuple[int, Remark]] = []
        self.plans: deque[Step] = deque(maxlen=8)
        self.tasks: deque[Step] = deque(maxlen=200)
        self.steps: deque[Step] = deque()
        self.remarks: deque[Remark] = deque(maxlen=RECENT_STEPS)
        self.weight = 100_000  # roughly the bytes held
        self._keep_tools = keep_tools
        self._recent_characters = 0
        self._calls: dict[str, tuple[ToolCall, str]] = {}
        self._unresolved: dict[str, list[Failure]] = {}
        self._last_remark: Remark | None = None
        self._last_role = ""
        self._calls_made = self._calls_on_files = 0
        self._next_earlier = EARLIEST

    @property
    def works_on_files(self) -> bool:
        """Then the files hold its work, and what it tells the user mostly reports on them."""
        return 2 * self._calls_on_files > self._calls_made

    def leads_to(self, branch: Branch) -> bool:
        return 0 < self.length <= len(branch) and branch.ids[self.length - 1] == self.tip

    def read_earlier(self, branch: Branch) -> None:
        """Take in a history that a host compacted before this one began. Its positions count as negative."""
        for position in range(len(branch)):
            self._read(branch, position, self._next_earlier + position)
        self._next_earlier += len(branch)
        self.attachments, self.provider_summaries, self.loaded_tools, self.standing = [], [], [], {}
        self.documents = []

    def read_on(self, branch: Branch) -> None:
        for position in range(self.length, len(branch)):
            self._read(branch, position, position)
        self.length, self.tip = len(branch), branch.ids[-1]
        self.weight = 100_000 + 3 * self._recent_characters + sum(len(remark.text) for remark in self.words)

    def _read(self, branch: Branch, index: int, position: int) -> None:
        message, ref = branch.message(index), branch.ref(index)
        if message.role == "assistant" and self._last_role != "assistant":
            self.replies += 1
            self._last_remark = None
        self._last_role = message.role
        self._calls.update((call.id, (call, ref)) for call in message.of(ToolCall))
        for result in message.of(Result):
            self._read_result(result, position, ref, forgotten=index in branch.forgotten)
        if index in branch.forgotten:
            return
        self.provider_summaries += [(position, summary) for summary in message.of(Summary)]
        if message.role == "assistant":
            self._read_remark(message, position, ref)
        elif message.role == "user":
            self._read_user(message, position, ref)
        elif not message.expires:
            original = branch.original(index)
            changes_tools = bool(message.of(Other)) or not message.text.strip()
            self._stand(Standing(position, ref, message.text, original, changes_tools))

    def _read_remark(self, message: Message, position: int, ref: str) -> None:
        if text := "\n".join(part.text for part in message.of(Text)).strip():
            self._last_remark = remark = Remark(self.replies, position, ref, text)
            self.remarks.append(remark)
            for strength, sentence in prose.commitments(text):
                _add(self.commitments, (strength, Remark(self.replies, position, ref, sentence)))

    def _read_user(self, message: Message, position: int, ref: str) -> None:
        if any(attachment.kind == "document" for attachment in message.attachments):
            self.documents.append(position)
        if attached := message.of(Attachment):
            names = (f"{each.kind} {each.block.get('title') or ''}".strip() for each in attached)
            _add(self.attachments, Remark(self.replies, position, ref, ", ".join(names)))
        acted = self._last_remark is not None and _WRITTEN_ACTION.search(self._last_remark.text) is not None
        spans = (split_by_author(part.text, follows_action=acted) for part in message.of(Text))
        for author, text in chain.from_iterable(spans):
            if author == "person":
                self._read_words(
                    Remark(self.replies, position, ref, text, by_user=True, speaker=message.speaker)
                )
            elif author == "standing":
                self._stand(Standing(position, ref, text))
            elif author == "summary":
                self.host_summary = Remark(self.replies, position, ref, text)
            elif not text.startswith(("<system-reminder>", "<local-command-caveat>", "<refold-")):
                self._read_output(text, position, ref)

    def _read_words(self, words: Remark) -> None:
        if before := self._last_remark:
            if not before.closes_turn:
                _add(self.answers, before)
            before.closes_turn = True
            if prose.answers(words.text, before.text):
                words.answering = before.text[-400:]
        self.words.append(words)
        self.remarks.append(words)

    def _read_output(self, text: str, position: int, ref: str) -> None:
        """An agent without tools writes its action in a fence, and gets the output as a user turn."""
        before = self._last_remark
        fences = _ACTION_FENCE.findall(before.text) if before else []
        call = ToolCall("", "run", {"command": fences[-1]}) if fences else None
        self._add_step(call, before.ref if before and call else ref, text, position, ref, flagged=False)

    def _read_result(self, result: Result, position: int, ref: str, *, forgotten: bool) -> None:
        if result.call_id not in self._calls:
            return
        call, call_ref = self._calls[result.call_id]
        self.loaded_tools += [(position, tool) for tool in result.loaded_tools]
        if result.running:
            self.running.setdefault(call.id, (call, result))
            return
        del self._calls[call.id]
        if not forgotten:
            self._add_step(call, call_ref, result.text, position, ref, flagged=result.failed)

    def _add_step(
        self, call: ToolCall | None, call_ref: str, text: str, position: int, ref: str, flagged: bool
    ) -> None:
        intent = intent_of(call) if call else Intent("other", "notice")
        outcome = outcome_of(
            text, flagged=flagged, shows_a_file=intent.kind == "read" or not intent.is_command
        )
        step = Step(self.replies, position, ref, call, call_ref, intent, text, outcome)
        self.steps.append(step)
        self._recent_characters += len(text)
        while len(self.steps) > RECENT_STEPS or (
            self._recent_characters > RECENT_CHARACTERS and len(self.steps) > 1
        ):
            self._recent_characters -= len(self.steps.popleft().result)
        if call is None:
            return
        attempt = intent.headline if intent.is_command else f"{call.name} {input_text(call.input)}"
        self._calls_made += 1
        self._calls_on_files += intent.is_command or bool(intent.path)
        goal = f"edit {intent.path}" if intent.kind == "edit" else attempt
        if outcome.failed:
            self._fail(step, attempt, goal)
            return
        for failure in self._unresolved.pop(goal, ()) if outcome.finished else ():
            failure.worked = step
        if call.name in self._keep_tools:
            self.kept.pop(attempt, None)
            self.kept[attempt] = step
        elif intent.kind == "deed":
            _add(self.deeds, step)
        elif intent.kind == "plan":
            self.plans.append(step)
        elif intent.kind == "task":
            self.tasks.append(step)

    def _fail(self, step: Step, attempt: str, goal: str) -> None:
        failure = self.failures.pop(attempt, None) or Failure()
        self.failures[attempt] = failure
        _add(failure.attempts, step)
        failure.worked = None
        self._unresolved.setdefault(goal, []).append(failure)
        if len(self.failures) > _MOST_KEPT:
            del self.failures[list(self.failures)[_MOST_KEPT // 2]]

    def _stand(self, standing: Standing) -> None:
        """A host restates a setting by sending the same tag again, so only the latest stands."""
        tag = _SETTING_TAG.match(standing.text)
        key = tag[1] if tag else standing.text or standing.ref
        self.standing.pop(key, None)
        self.standing[key] = standing


def _add(items: list[T], item: T) -> None:
    items.append(item)
    if len(items) > _MOST_KEPT:
        del items[_MOST_KEPT // 2]
