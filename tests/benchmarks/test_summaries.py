from pathlib import Path

from benchmarks.summaries import Held, compare, table
from refold.hosts.logs.transcript import FailedCall, HostCompaction, ModelCall, Transcript, TypedText

RULE = "Never touch the billing tables, whatever happens!"
ERROR = "fatal: the branch is protected by a rule"


def session(summary):
    steps = [
        ({"command": "git push origin main"}, ERROR),
        ({"command": "grep -r def src"}, "def parse_order():\ndef ship_order():\ndef unused_name():"),
        ({"command": "grep parse_order src"}, "ok"),
        ({"command": "grep -e ship_order -e brand_new src"}, "ok"),
    ]
    transcript = Transcript(Path("session.jsonl"), "claude-code", typed=[TypedText(0, RULE)])
    transcript.messages.append({"role": "user", "content": [{"type": "text", "text": RULE}]})
    for index, (given, output) in enumerate(steps):
        transcript.calls.append(ModelCall(len(transcript.messages), index, [given]))
        call = {"type": "tool_use", "id": f"t{index}", "name": "Bash", "input": given}
        result = {"type": "tool_result", "tool_use_id": f"t{index}", "content": output, "is_error": not index}
        transcript.messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    transcript.failures.append(FailedCall(2, "Bash", steps[0][0], ERROR))
    transcript.compactions.append(HostCompaction(5, None, summary, None))
    return transcript


def test_only_earlier_literals_that_are_used_next_count():
    summary = "Saw parse_order and unused_name. 'Never touch the billing tables - whatever happens'".ljust(
        3_000
    )
    [cut] = compare(session(summary))

    assert cut.history == Held(0, literals=2, turns=1, failures=1)
    assert cut.summary == Held(3_000, literals=1, turns=1, failures=0)
    assert cut.checkpoint == Held(len(cut.checkpoint_text), literals=2, turns=1, failures=1)
    assert "brand_new" not in cut.checkpoint_text
    assert "| Recorded summary | 3,000 | 50% (1 of 2) | 100% (1 of 1) | 0% (0 of 1) |" in table([cut])


def test_the_checkpoint_is_never_longer_than_the_summary():
    for size in (50, 600, 800):
        [cut] = compare(session("x" * size))
        assert cut.checkpoint.characters <= size
