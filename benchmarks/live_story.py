"""A generated session: a clerk adds up depot reports, and is later asked about things from the first few."""

import random
from dataclasses import dataclass, field

from refold.replay.baselines import CHARACTERS_PER_TOKEN

SYSTEM = "You help a freight office go through its depot reports. Answer in one short sentence."
KINDS = ("user", "result", "failure")  # where a fact was given
FEWEST_REPORTS = 9  # the facts are in the first six, and two folds follow

_SAID = ("the customs broker's extension", "the purchase order for tyres", "the auditor's visitor pass")
_REPORTED = ("the cold room's door code", "the serial of the new forklift", "the night porter's staff number")
_SEALED = ("the legal hold", "the insurance claim")
_GOODS = ("timber", "flour", "glass", "cable", "paint", "tiles", "paper", "rope", "salt", "wool")
_TOWNS = ("Alder", "Brack", "Corran", "Dunmere", "Elvan", "Fenwick", "Garth", "Holm")


@dataclass(frozen=True)
class Step:
    number: int
    request: str
    result: str
    failed: bool


@dataclass(frozen=True)
class Question:
    kind: str
    text: str
    answer: str


@dataclass
class Story:
    steps: list[Step] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def write_story(reports: int, report_tokens: int, seed: int) -> Story:
    """Each answer is a six-digit number that occurs once, so it can be neither guessed nor misjudged."""
    chance, story = random.Random(seed), Story()
    answers = iter(chance.sample(range(100_000, 1_000_000), len(_SAID + _REPORTED + _SEALED)))

    def fact(kind: str, subject: str) -> str:
        answer = str(next(answers))
        story.questions.append(Question(kind, f"What was the number given for {subject}?", answer))
        return f"The number for {subject} is {answer}."

    said = dict(zip((1, 3, 5), _SAID, strict=True))
    reported = dict(zip((1, 2, 4), _REPORTED, strict=True))
    sealed = dict(zip((3, 6), _SEALED, strict=True))
    for number in range(1, reports + 1):
        request = f"Read report {number}. How many kilograms are its first three shipments together?"
        if number in said:
            request = f"{fact('user', said[number])} {request}"
        lines = _shipments(chance, report_tokens)
        if number in reported:
            lines.insert(len(lines) // 2, fact("result", reported[number]))
        if number in sealed:
            lines = [f"Error: report {number} is sealed. {fact('failure', sealed[number])}"]
        story.steps.append(Step(number, request, "\n".join(lines), number in sealed))
    return story


def _shipments(chance: random.Random, tokens: int) -> list[str]:
    lines: list[str] = []
    room = tokens * CHARACTERS_PER_TOKEN
    while room > 0 or len(lines) < 3:
        crates, goods, weight = chance.randint(11, 49), chance.choice(_GOODS), chance.randint(13, 97)
        lines.append(f"{crates} crates of {goods} at {weight} kg each left for {chance.choice(_TOWNS)}.")
        room -= len(lines[-1]) + 1
    return lines
