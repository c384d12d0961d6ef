"""How much of what a successor would ask is in view right after a fold.

python benchmarks/handover.py TRANSCRIPTS QUESTIONS... [--missed] [--windows FOLDER]

Each file in a QUESTIONS folder names a transcript and a cut in it: a `compaction` of the host's, or a `call`.
The session is replayed to there and a fold is forced. A question counts if the window holds one of its
`evidence` quotes, by letters and digits alone. Those in benchmarks/questions are model-labelled, and give a
quote by its place: [message, start, length], in the letters and digits of that message. --windows writes each
window with its questions, for a model to answer from.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

import httpx2

from refold.replay.compare import refold_manager
from refold.replay.player import replay
from refold.replay.transcripts import read_transcript
from refold.reports.readable import readable_text


def letters(text):
    return re.sub(r"[\W_]+", "", text).lower()


class FoldingAt(httpx2.BaseTransport):
    def __init__(self, inner, call):
        self._inner, self._left = inner, call

    def handle_request(self, request):
        self._left -= 1
        if not self._left:
            request.headers["x-refold-fold"] = "now"
        return self._inner.handle_request(request)


def window_at(transcript, call, policy=None):
    """The messages that go upstream, each under its role."""
    with refold_manager(policy=policy) as manager:
        played = replay(
            transcript, lambda *given: FoldingAt(manager(*given), call), limit=call, keep_bodies=True
        )
    return "\n".join(map(_shown, json.loads(played.calls[-1].body)["messages"]))


def _shown(message):
    blocks = (block for block in message["content"] if block["type"] != "thinking")
    return "\n".join(
        f"=== {message['role']}: {block['type']} ===\n{readable_text(block).decode()}" for block in blocks
    )


def cut_of(asked, transcript):
    if "call" in asked:
        return asked["call"]
    position = transcript.compactions[asked["compaction"] - 1].position
    return next(number for number, call in enumerate(transcript.calls, 1) if call.position >= position)


def quotes_of(question, transcript):
    for quote in question["evidence"]:
        if isinstance(quote, str):
            yield letters(quote)
        else:
            message, start, length = quote
            yield letters(readable_text(transcript.messages[message]).decode())[start : start + length]


def score(path, transcripts, policy=None):
    """The window, and each question with whether its evidence is in it."""
    asked = json.loads(path.read_bytes())
    transcript = read_transcript(transcripts / asked["transcript"])
    window = window_at(transcript, cut_of(asked, transcript), policy)
    in_view = letters(window)
    return window, [
        (each, any(quote in in_view for quote in quotes_of(each, transcript))) for each in asked["questions"]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("questions", type=Path, nargs="+")
    parser.add_argument(
        "--missed", action="store_true", help="print each question whose evidence is not in view"
    )
    parser.add_argument("--windows", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    for folder in options.questions:
        asked, found, sizes = Counter(), Counter(), []
        for path in sorted(folder.glob("*.json")):
            window, results = score(path, options.transcripts)
            sizes.append(len(window))
            for question, is_in_view in results:
                asked[question["kind"]] += 1
                found[question["kind"]] += is_in_view
                if options.missed and not is_in_view:
                    print(f"{path.stem} ({question['kind']}): {question['question']}")
            if options.windows:
                options.windows.mkdir(parents=True, exist_ok=True)
                listed = "\n".join(f"{n}. {each['question']}" for n, (each, _) in enumerate(results, 1))
                text = f"{window}\n=== The window ends. Questions ===\n{listed}\n"
                (options.windows / f"{path.stem}.txt").write_text(text, encoding="utf-8")
        kinds = ", ".join(f"{kind} {found[kind]}/{count}" for kind, count in sorted(asked.items()))
        print(
            f"{folder.name}: evidence in view for {found.total()} of {asked.total()} "
            f"({found.total() / asked.total():.1%})"
        )
        print(f"  {kinds}; mean window {sum(sizes) // len(sizes):,} characters")


if __name__ == "__main__":
    main()
