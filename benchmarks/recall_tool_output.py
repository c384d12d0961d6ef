"""How often recall finds a tool's output again, in recorded agent sessions.

python benchmarks/recall_tool_output.py TRANSCRIPTS...

The questions are made by rule from each session's own calls. One counts if a passage of the right output
is among the hits that fit in 700 tokens, which is what the model's `refold_recall` returns.
"""

import argparse
import random
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from refold import Refold
from refold.hosts.logs.transcript import Transcript
from refold.memory.tools import RECALL_TOKENS
from refold.replay.transcripts import find_transcripts, read_transcript
from refold.wire.dialects import DIALECTS
from refold.wire.message import Result, ToolCall

OUTPUTS_PER_SESSION = 25
SHORTEST_OUTPUT = 400

_IDENTIFIER = re.compile(r"\b[a-z]+(?:_[a-z]+|[A-Z][a-z]+)+\b")


class Question(NamedTuple):
    kind: str
    text: str
    outputs: list[str]  # a hit from any of these counts,
    needle: str = ""  # if it shows this


def questions(transcript: Transcript) -> Iterator[Question]:
    """Made by rule from the session's own calls. Where a call was repeated, any of its outputs will do."""
    messages = [DIALECTS["anthropic"].read(message) for message in transcript.messages]
    calls = {call.id: call.input for message in messages for call in message.of(ToolCall)}
    outputs = defaultdict(list)
    for result in (result for message in messages for result in message.of(Result)):
        given = calls.get(result.call_id)
        if isinstance(given, dict) and len(result.text) >= SHORTEST_OUTPUT:
            if isinstance(path := given.get("file_path") or given.get("path"), str):
                outputs["file name", path.rpartition("/")[2]].append(result.text)
            elif isinstance(command := given.get("command") or given.get("cmd"), str):
                outputs["command", command[:200]].append(result.text)
    choices = random.Random(0)
    everything = [text for texts in outputs.values() for text in texts]
    for kind, words in choices.sample(sorted(outputs), min(OUTPUTS_PER_SESSION, len(outputs))):
        texts = outputs[kind, words]
        yield Question(kind, words, texts)
        if names := _IDENTIFIER.findall(texts[0]):
            name = choices.choice(names)
            yield Question(f"{kind} and a name in its output", f"{words} {name}", texts, name)
        if lines := [line.strip() for line in texts[0].splitlines() if 40 <= len(line.strip()) <= 100]:
            line = choices.choice(lines)
            yield Question("a line of the output", line, everything, line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, nargs="+", help="files or folders")
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Refold(Path(folder, "store.db")) as rf:
        for number, path in enumerate(find_transcripts(parser.parse_args().transcripts)):
            transcript, scope = read_transcript(path), f"session-{number}"
            rf.ingest(transcript.messages, scope=scope)
            for question in questions(transcript):
                hits = rf.recall(question.text, limit=12, budget=RECALL_TOKENS, scope=scope, wait=True)
                shown = [hit.text for hit in hits if hit.source == "tool" and question.needle in hit.text]
                found[question.kind].append(any(text in each for text in shown for each in question.outputs))
    print(f"{'asked by':<40}{'questions':>10}{f'in {RECALL_TOKENS} tokens':>16}")
    for kind, outcomes in sorted(found.items()):
        print(f"{kind:<40}{len(outcomes):>10}{100 * statistics.mean(outcomes):>16.1f}")


if __name__ == "__main__":
    main()
