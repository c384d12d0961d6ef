"""What a model is asked when it writes part of a checkpoint, and how its answer is read."""

import re

import msgspec

from refold.wire.size import tokens_in

LONGEST_NOTE = 2_000  # tokens

_CONTENTS = """\
- The open threads: what was asked for and is not finished, and what you are waiting on.
- The decisions made, each with its reason.
- What was tried and failed, and why, so that it is not tried again.
- The next steps, in order, with the exact paths, names and values that they need.
State only what the conversation shows. Do not say that anyone approved what they did not."""

_RECORDS = """\
End with "Worth remembering:" and any facts that a later session would need, one a line, in this form:
- kind (key): the fact | "the exact words in this conversation that it rests on"
The kind is fact, decision, rule, preference, dead_end or task. Give a key, such as address, only to what \
can change."""

_RUBRIC = """\
First answer these, each on a line of its own, with yes or no:
closed: has a unit of work just been finished?
summarisable: can what matters so far be said in a page?
progress: has the work advanced lately?
stuck: are you repeating attempts that fail?
"""
_ANSWER = re.compile(
    r"^[^\w\n]{0,20}(closed|summari[sz]able|progress|stuck)\W{1,20}(yes|no)\b.*$",
    re.IGNORECASE | re.MULTILINE,
)


class Verdict(msgspec.Struct, frozen=True):
    ready: bool
    note: str


def note_prompt(guidance: str, *, must_fold: bool, remembers: bool) -> str:
    """A user's guidance is added to the prompt; it never replaces it."""
    ask = (
        "Write"
        if must_fold
        else _RUBRIC + "Unless your answers are yes, yes, yes, no, stop there. Otherwise write"
    )
    lines = [
        "[refold] This is from the context manager, not from the user. "
        "Call no tool and do not go on with the task.",
        "The older turns are about to be archived. The user's words and the failed calls will stay in view.",
        f"{ask} a handover note of at most 400 words, from which you could carry on. It covers:",
        _CONTENTS,
        remembers and _RECORDS,
        guidance and f"Also: {guidance}",
    ]
    return "\n".join(line for line in lines if line)


def summary_prompt(guidance: str) -> str:
    """A provider's `instructions` replace its own prompt, so guidance alone would not do."""
    if not guidance:
        return ""
    opening = (
        "Summarise this conversation so that the work can go on from the summary alone. Call no tool. Cover:"
    )
    wishes = "- The user's goals, rules and preferences, in their own words."
    return f"{opening}\n{wishes}\n{_CONTENTS}\nAlso: {guidance}"


def read_verdict(text: str) -> Verdict | None:
    """None if the text is no usable answer."""
    answers = {name.lower(): answer.lower() == "yes" for name, answer in _ANSWER.findall(text[:1_000])}
    if any(answer == (name == "stuck") for name, answer in answers.items()):
        return Verdict(ready=False, note="")
    note = _ANSWER.sub("", text, count=len(answers)).strip() if answers else text.strip()
    return Verdict(ready=True, note=note) if note and tokens_in(note) <= LONGEST_NOTE else None
