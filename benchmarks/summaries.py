"""Claude Code's recorded summaries against a refold checkpoint of the same size, written at the same cut.

python benchmarks/summaries.py ~/.claude/projects [--each] [--show FOLDER]

The checkpoint has the largest budget that keeps it no longer than the summary, which is far below the
default. Each text is scored alone, without recent turns or files that the host reads again, and counts
are added up over the cuts.

- Literals used next: the distinct literals in the tool inputs of the next 50 calls that occurred before
  the cut.
- Typed turns: the user's earlier turns of 20 to 2,000 characters, word for word, punctuation aside.
- Failed calls: the earlier ones whose input and a line of whose error are there.
"""

import argparse
import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import msgspec

from refold import Policy
from refold.errors import InvalidInput
from refold.hosts.logs.transcript import ModelCall, Transcript
from refold.replay.received import ReceivedRequest
from refold.replay.scores import Losses, Scorer
from refold.replay.transcripts import find_transcripts, read_transcript
from refold.window.activity.tracker import Activity
from refold.window.branch import Branch
from refold.window.checkpoint.draft import Brief, write_checkpoint
from refold.window.checkpoint.sections import Additions
from refold.window.known_messages import KnownMessages
from refold.wire.dialects import DIALECTS
from refold.wire.shape import Cut

NEXT_CALLS = 50
_BUDGET_PRECISION = 20  # tokens
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Held:
    """How much of each kind a text holds. For the whole history, that is all there was to hold."""

    characters: int = 0
    literals: int = 0
    turns: int = 0
    failures: int = 0

    @classmethod
    def of(cls, parts: Iterable["Held"]) -> "Held":
        return cls(*map(sum, zip(astuple(cls()), *map(astuple, parts), strict=True)))


@dataclass(frozen=True)
class Compared:
    name: str
    history: Held
    summary: Held
    checkpoint: Held
    checkpoint_text: str


def compare(transcript: Transcript) -> Iterator[Compared]:
    for compaction in transcript.compactions:
        cut, summary = compaction.position, compaction.summary
        if summary and any(call.position >= cut for call in transcript.calls):
            checkpoint = checkpoint_within(transcript, cut, len(summary))
            everything = _losses(transcript, cut, "")
            yield Compared(
                f"{transcript.path.stem}-{cut}",
                Held(0, len(everything.missed), everything.words, everything.failures),
                held_by(summary, transcript, cut),
                held_by(checkpoint, transcript, cut),
                checkpoint,
            )


def checkpoint_within(transcript: Transcript, cut: int, characters: int) -> str:
    """The checkpoint of `messages[:cut]` at the largest budget that keeps it this short.

    It sees nothing after the cut, and no recent turns are kept beside it, since the summary has none.
    """
    branch, activity = Branch(DIALECTS["anthropic"], ""), Activity()
    branch.extend([msgspec.json.encode(message) for message in transcript.messages[:cut]], KnownMessages())
    activity.read_on(branch)
    policy = Policy()
    fitting, low, high = "", 0, policy.checkpoint_budget
    while high - low > _BUDGET_PRECISION:
        budget = (low + high) // 2
        brief = Brief(Cut(cut, ()), budget, policy.care, True, True, Additions(), attachments=False)
        text = write_checkpoint(branch, activity, brief).text
        if len(text) <= characters:
            fitting, low = text, budget
        else:
            high = budget
    return fitting


def held_by(text: str, transcript: Transcript, cut: int) -> Held:
    losses, words = _losses(transcript, cut, text), _unpunctuated(text)
    # A summary often quotes the user with its own punctuation.
    lost_turns = [typed for typed in losses.lost_words if _unpunctuated(typed.text) not in words]
    everything = _losses(transcript, cut, "")
    return Held(
        len(text),
        len(everything.missed) - len(losses.missed),
        losses.words - len(lost_turns),
        losses.failures - len(losses.lost_failures),
    )


def _losses(transcript: Transcript, cut: int, text: str) -> Losses:
    """The replay's scores, for a window of this text alone and one call that does all that the next did."""
    following = [call for call in transcript.calls if call.position >= cut][:NEXT_CALLS]
    merged = ModelCall(cut, following[0].time, [each for call in following for each in call.inputs])
    window = ReceivedRequest(msgspec.json.encode({"messages": [{"role": "user", "content": text}]}))
    return Scorer(transcript).score(merged, window)


def _unpunctuated(text: str) -> str:
    return " ".join(_WORD.findall(text))


def table(compared: list[Compared]) -> str:
    history = Held.of(each.history for each in compared)
    rows = {
        "Recorded summary": Held.of(each.summary for each in compared),
        "refold checkpoint": Held.of(each.checkpoint for each in compared),
    }
    lines = [
        f"| {len(compared)} cuts | Mean characters | Literals used next | Typed turns | Failed calls |",
        "|---|---|---|---|---|",
    ]
    for name, held in rows.items():
        shares = map(_share, astuple(held)[1:], astuple(history)[1:])
        lines.append(f"| {name} | {held.characters / len(compared):,.0f} | {' | '.join(shares)} |")
    summary, checkpoint = rows.values()
    if summary.literals:
        lines += [
            "",
            f"The checkpoints hold {checkpoint.literals / summary.literals:.2f} times the literals.",
        ]
    return "\n".join(lines)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part:,} of {whole:,})" if whole else "none to keep"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="Claude Code transcripts, or folders of them")
    parser.add_argument("--each", action="store_true", help="also print the literals held at each cut")
    parser.add_argument("--show", type=Path, metavar="FOLDER", help="write each checkpoint there, to read")
    options = parser.parse_args()
    try:
        transcripts = map(read_transcript, find_transcripts(options.paths))
        compared = [cut for each in transcripts if each.format == "claude-code" for cut in compare(each)]
    except InvalidInput as error:
        parser.error(str(error))
    if not compared:
        parser.error("these files hold no Claude Code summary that a call follows")
    for each in compared:
        if options.each:
            print(
                f"{each.name}: of {each.history.literals} literals, the summary holds "
                f"{each.summary.literals} and the checkpoint {each.checkpoint.literals}"
            )
        if options.show:
            options.show.mkdir(parents=True, exist_ok=True)
            (options.show / f"{each.name}.txt").write_text(each.checkpoint_text, encoding="utf-8")
    print(table(compared))


if __name__ == "__main__":
    main()
