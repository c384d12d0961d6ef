"""A scripted task for any client: read files until the window has folded, then recall the first of them."""

import json
from itertools import pairwise

from refold import Policy
from refold.replay.standin import StandIn, tool_call

RULE = "Never touch the billing folder."
NEEDLE = "The deploy key is kept in vault zebra-4417."
ANSWER = "It is in vault zebra-4417."
FILES = 12
POLICY = Policy(ceiling=9_000, checkpoint_budget=2_000)


def read(path: str) -> str:
    """Read a file."""
    lines = [f"line {line} of {path} holds the value {line * 7919}" for line in range(100)]
    if path == "file0.txt":
        lines[50] = NEEDLE.lower()
    return "\n".join(lines)


def script(files=range(FILES), *, recall=True):
    reads = [tool_call("read", {"path": f"file{number}.txt"}) for number in files]
    return [*reads, tool_call("refold_recall", {"query": "deploy key vault"}), ANSWER] if recall else reads


def history_of(call):
    return call.body.get("messages") or call.body["input"]


def check_folded_and_recalled(standin: StandIn):
    assert not standin.refused
    lengths = [len(history_of(call)) for call in standin.calls]
    assert sum(after < before for before, after in pairwise(lengths)) >= 2
    assert max(call.prompt_tokens for call in standin.calls) < POLICY.ceiling * 1.3
    assert all(RULE in call.content.decode() for call in standin.calls)
    assert not any(name.startswith("x-refold") for call in standin.calls for name in call.headers)
    assert NEEDLE.lower() in json.dumps(history_of(standin.calls[-1])[-1])
