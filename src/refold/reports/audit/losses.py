"""What each compaction of a conversation dropped, and what the agent did again afterwards."""

import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec

from refold.hosts.logs.transcript import HostCompaction, Json, Transcript
from refold.memory.masking import MASK, mask
from refold.reports.audit.results import Aftermath, Attempt, Dropped
from refold.reports.readable import TYPED_LENGTHS, error_lines, literals, readable_text, strings
from refold.window.activity.calls import Intent, intent_of
from refold.window.activity.outcomes import outcome_of
from refold.window.activity.prose import clip
from refold.wire.message import ToolCall

CALLS_WATCHED = 50  # after a compaction; what the agent needs later than that, it would have looked up anyway
_SHARED_WORDS = 0.7  # of a sentence, within one line of the summary, for it to count as reworded
_QUOTED = 300  # characters
# "Always" and "never" as orders. In a bug report they only describe.
_ORDER = re.compile(
    r"(?:^\W*|[,:;] |\b(?:please|and|but|also|you|we|should) )(?:always|never)\b"
    r"|(?:^\W*|[,:;] |\b(?:please|and|but|also) )(?:do not|don['’]t|make sure|remember|only use)\b"
    r"|\b(?:must|from now on|going forward|under no circumstances)\b",
    re.IGNORECASE,
)
_RULE_WORD = re.compile(
    r"\b(?:always|never|must|don['’]?t|do not|only|avoid|rule|prefer|keep)\b", re.IGNORECASE
)
_SENTENCE_GAP = re.compile(r"(?<=[.!?])\s|\n")
_WORD = re.compile(r"\w+")
_PLAIN_WORD = re.compile(r"[(\"'`*]*+[A-Za-z'\x80-\U0010ffff-]++[)\"'`*,.:;!?]*|`[^`]+`\W*")
_PLAIN_SHARE = 0.6
_SHORTEST_SENTENCE = 20  # bytes, so that a denser script needs fewer characters
_CODE_SIGN = re.compile(r"^(?:===|//|\$ )|[{};]$| [:+-]= ")
_CODE_FENCE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()
_SPACES_BETWEEN_NAMES = bytes(byte if byte in _NAME_BYTES else 32 for byte in range(256))


@dataclass
class _Step:
    position: int  # of the reply
    tool: str
    input: Json
    failure: str | None  # the output, if it failed

    @cached_property
    def intent(self) -> Intent:
        return intent_of(ToolCall("", self.tool, self.input))

    @cached_property
    def identity(self) -> tuple[str, bytes]:
        """A command is the same command under another description or timeout."""
        essence = self.input.get("command") or self.input.get("cmd")
        return self.tool, msgspec.json.encode(
            self.input if "path" in self.input else essence or self.input, order="sorted"
        )

    def shows(self, path: str) -> bool:
        """Whether it read or wrote this file."""
        return path in self._text and self.intent.path == path and self.failure is None

    @cached_property
    def _text(self) -> str:
        return "\n".join(strings(self.input))

    def attempt(self, failed_again: bool | None = None) -> Attempt:
        (why, *_) = outcome_of(self.failure or "", flagged=True, shows_a_file=False).why
        return Attempt(
            _quoted(self.intent.headline), _quoted(next(iter(error_lines(why)), why)), failed_again
        )


class _Summary:
    def __init__(self, text: str) -> None:
        self._lines = [_WORD.findall(line) for line in text.casefold().split("\n")]
        self._words = " ".join(word for line in self._lines for word in line)
        self._line_words = list(map(set, self._lines))
        self._vocabulary = set().union(*self._line_words)

    def quotes(self, text: str) -> bool:
        words = " ".join(_WORD.findall(text.casefold()))
        return bool(words) and words in self._words

    def says(self, sentence: str) -> bool:
        telling = {word for word in _WORD.findall(sentence.casefold()) if len(word) > 3 or word.isdigit()}
        enough = max(_SHARED_WORDS * len(telling), 2)
        is_possible = len(telling & self._vocabulary) >= enough
        return (
            is_possible and any(len(telling & line) >= enough for line in self._line_words)
        ) or self.quotes(sentence)

    def tells_of(self, step: _Step) -> bool:
        errors = error_lines(step.failure or "")[:50]
        return any(self.quotes(line[:_QUOTED]) for line in [step.intent.headline, *errors])


def aftermaths(transcript: Transcript) -> list[tuple[str | None, Aftermath]]:
    """For each compaction, with its id. What is dropped is put down to the first summary that lacks it."""
    history = _History(transcript)
    ends = [*(each.position for each in transcript.compactions[1:]), len(transcript.messages)]
    return [
        (each.id, history.after(each, end)) for each, end in zip(transcript.compactions, ends, strict=False)
    ]


class _History:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._steps = list(_steps(transcript))
        self._typed_until = 0
        self._carried: list[str] = []  # sentences that the last summary kept
        self._failures = [step for step in self._steps if step.failure is not None]
        self._names: set[bytes] = set()
        self._named_until = 0

    def after(self, compaction: HostCompaction, end: int) -> Aftermath:
        start = compaction.position
        cut = start if compaction.kept_from is None else min(compaction.kept_from, start)
        calls = [call.position for call in self._transcript.calls if start <= call.position < end]
        horizon = calls[CALLS_WATCHED] if len(calls) > CALLS_WATCHED else end
        before = [step for step in self._steps if step.position < cut]
        later = [step for step in self._steps if start <= step.position < end]
        soon = [step for step in later if step.position < horizon]
        dropped = self._dropped(compaction, cut, soon)
        return Aftermath(compaction.mid_step, dropped, _repeated(before, later), _reread(before, soon))

    def _dropped(self, compaction: HostCompaction, cut: int, soon: list[_Step]) -> Dropped | None:
        typed = self._transcript.typed[self._typed_until : compaction.typed_before]
        typed = [each for each in typed if each.position < cut]
        self._typed_until += len(typed)
        due = list(dict.fromkeys([*self._carried, *(said for each in typed for said in _said(each.text))]))
        failures = {step.identity: step for step in self._failures if step.position < cut}
        self._failures = [step for step in self._failures if step.position >= cut]
        self._carried = []
        if compaction.summary is None:
            return None
        summary = _Summary(f"{compaction.summary}\n{compaction.retained}")
        lost = [sentence for sentence in due if not summary.says(sentence)]
        self._carried = [sentence for sentence in due if sentence not in lost]
        lost.sort(key=lambda sentence: (_is_rule(sentence), bool(_RULE_WORD.search(sentence))), reverse=True)
        untold = {key: step for key, step in failures.items() if not summary.tells_of(step)}
        self._failures += [step for key, step in failures.items() if key not in untold]
        needed, missing = self._needed_names(compaction, cut, soon)
        return Dropped(
            sentences=list(map(_quoted, lost)),
            rules=sum(map(_is_rule, lost)),
            of_sentences=len(due),
            failures=[step.attempt() for step in untold.values()],
            of_failures=len(failures),
            names=missing,
            of_names=needed,
        )

    def _needed_names(self, compaction: HostCompaction, cut: int, soon: list[_Step]) -> tuple[int, list[str]]:
        """How many earlier names the next calls used, and those out of view, the most used first."""
        messages = self._transcript.messages
        for message in messages[self._named_until : cut]:
            self._names.update(readable_text(message).translate(_SPACES_BETWEEN_NAMES).split())
        self._named_until = max(cut, self._named_until)
        used = "\n".join(strings([step.input for step in soon]))
        uses = Counter(word.strip(b".-") for word in used.encode().translate(_SPACES_BETWEEN_NAMES).split())
        names = literals(b" ".join(uses))
        needed = [name for name in names if name in self._names or name + b"." in self._names]
        kept = readable_text([compaction.summary, compaction.retained, messages[cut : compaction.position]])
        missing = [name.decode() for name in needed if name not in kept]
        missing.sort(key=lambda name: (-uses[name.encode()], name))
        return len(needed), [_masked_name(name, used) for name in missing]


def _steps(transcript: Transcript) -> Iterator[_Step]:
    outputs = {id(failure.input): failure.output for failure in transcript.failures}
    for call in transcript.calls:
        for block in transcript.messages[call.position]["content"]:
            if block["type"] == "tool_use":
                yield _Step(call.position, block["name"], block["input"], outputs.get(id(block["input"])))


def _said(text: str) -> list[str]:
    """The sentences of a turn. A long one is mostly pasted, so only its rules count."""
    found = [
        each for each in map(str.strip, _SENTENCE_GAP.split(_CODE_FENCE.sub("\n", text))) if _is_prose(each)
    ]
    return found if len(text) < TYPED_LENGTHS.stop else list(filter(_is_rule, found))


def _is_rule(sentence: str) -> bool:
    return not sentence.endswith("?") and _ORDER.search(sentence) is not None


def _is_prose(line: str) -> bool:
    """As opposed to a line of pasted code or output."""
    words = line.split()
    plain = sum(bool(_PLAIN_WORD.fullmatch(word)) for word in words)
    is_worded = (len(words) >= 3 or not line.isascii()) and plain >= _PLAIN_SHARE * len(words)
    return is_worded and len(line.encode()) >= _SHORTEST_SENTENCE and not _CODE_SIGN.search(line)


def _repeated(before: list[_Step], later: list[_Step]) -> list[Attempt]:
    """Calls whose last try before the compaction had failed, and that were tried again unchanged."""
    last_tries = {step.identity: step for step in before}
    failed = {key: step for key, step in last_tries.items() if step.failure is not None}
    return [
        earlier.attempt(failed_again=step.failure is not None)
        for step in (later if failed else ())
        if (earlier := failed.pop(step.identity, None))
    ]


def _reread(before: list[_Step], soon: list[_Step]) -> list[str]:
    read = dict.fromkeys(step.intent.path for step in soon if step.intent.kind == "read")
    return [_quoted(path) for path in read if any(step.shows(path) for step in before)]


def _quoted(text: str) -> str:
    """A report gets passed around, so it holds no credentials."""
    return clip(mask(text, 0, 3 * _QUOTED), _QUOTED)


def _masked_name(name: str, around: str) -> str:
    start = around.find(name)
    return name if mask(around, start, start + len(name)) == name else MASK
