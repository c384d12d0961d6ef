"""What a window has lost, call by call: names, lines, words, failures, the thread and fresh results."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from refold.hosts.logs.transcript import FailedCall, ModelCall, Transcript, TypedText
from refold.replay.received import ReceivedRequest, ReceivedText, Watch
from refold.reports.readable import TYPED_LENGTHS, error_lines, literals, readable_text, strings

SHORTEST_EDITED_LINE = 40
SHORTEST_ANSWER = 300
FRESH_REPLIES = 5
_OLD_TEXT_ARGUMENTS = frozenset({"old_string", "old_str", "oldText", "old_text", "oldString"})
_PATCH = re.compile(r"^(\*\*\* Update File: |@@ -\d)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Losses:
    """What one call's window lacked. `words` and `failures` are how many there were to keep."""

    missed: list[str]
    reread: list[str]
    words: int
    lost_words: list[TypedText]
    failures: int
    lost_failures: list[FailedCall]
    thread: bool | None = None  # the answer before the request in hand is in view; None if there was none
    fresh: bool = True  # so are the results of the latest replies


class Scorer:
    """Scores the calls of one transcript, in order."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._window = ReceivedText()
        self._history = bytearray()
        self._position = 0
        self._words = [
            (typed, Watch(typed.text.strip().encode()))
            for typed in transcript.typed
            if len(typed.text.strip()) in TYPED_LENGTHS
        ]
        self._failures = [(failure, _watches(failure)) for failure in transcript.failures]

    def score(self, call: ModelCall, request: ReceivedRequest) -> Losses:
        """Score a recorded call against the request that the provider received for it."""
        window = self._window
        window.receive(request)
        for message in self._transcript.messages[self._position : call.position]:
            self._history += readable_text(message)
        self._position = call.position

        used = literals("\n".join(strings(call.inputs)).encode())
        edited = {line.encode() for line in edited_lines(call.inputs)}
        words = [(typed, watch) for typed, watch in self._words if typed.position < call.position]
        failures = [pair for pair in self._failures if pair[0].position < call.position]
        return Losses(
            missed=sorted(literal.decode() for literal in used if self._is_missed(literal)),
            reread=sorted(
                line.decode() for line in edited if not window.holds(line) and line in self._history
            ),
            words=len(words),
            lost_words=[typed for typed, watch in words if not watch.is_in(window)],
            failures=len(failures),
            # A list, not a generator: every watch must see every request.
            lost_failures=[
                failure for failure, watches in failures if False in [each.is_in(window) for each in watches]
            ],
            thread=window.holds(answer) if (answer := self._answer_before(call)) else None,
            fresh=all(map(window.holds, self._results_before(call))),
        )

    def _answer_before(self, call: ModelCall) -> bytes:
        asked = max(
            (each.position for each in self._transcript.typed if each.position < call.position), default=0
        )
        blocks = self._transcript.messages[asked - 1]["content"] if asked else []
        text = next((block["text"].strip() for block in reversed(blocks) if block["type"] == "text"), "")
        return text.encode() if len(text) >= SHORTEST_ANSWER else b""

    def _results_before(self, call: ModelCall) -> Iterator[bytes]:
        for message in self._transcript.messages[max(call.position - 2 * FRESH_REPLIES, 0) : call.position]:
            for block in message["content"]:
                if block["type"] == "tool_result":
                    yield readable_text(block.get("content")).strip()

    def _is_missed(self, literal: bytes) -> bool:
        return not self._window.holds(literal) and literal in self._history


def edited_lines(tool_input: object) -> Iterator[str]:
    """The long lines that a call must quote to change them: old text, and a patch's removed lines."""
    for line in _old_lines(tool_input):
        if len(line.strip()) >= SHORTEST_EDITED_LINE:
            yield line.strip()


def _old_lines(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for inner in value:
            yield from _old_lines(inner)
    elif isinstance(value, dict):
        for name, inner in value.items():
            is_old_text = name in _OLD_TEXT_ARGUMENTS and isinstance(inner, str)
            yield from inner.split("\n") if is_old_text else _old_lines(inner)
    elif isinstance(value, str) and _PATCH.search(value):
        yield from (line[1:] for line in value.split("\n") if line[:1] == "-" and line[:4] != "--- ")


def _watches(failure: FailedCall) -> list[Watch]:
    """Every line of the input, however it is indented, and any one line of the error, if it has one."""
    lines = {line.strip() for text in strings(failure.input) for line in text.split("\n")}
    watches = [Watch(line.encode()) for line in lines if line]
    if errors := error_lines(failure.output):
        watches.append(Watch(*(line.encode() for line in errors)))
    return watches
