"""A scripted task for any client: read files until the window has folded, then recall the first of them."""

import inspect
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
    assert not standin.refused, standin.refused[0].error
    lengths = [len(history_of(call)) for call in standin.calls]
    assert sum(after < before for before, after in pairwise(lengths)) >= 2
    assert max(call.prompt_tokens for call in standin.calls) < POLICY.ceiling * 1.3
    assert all(RULE in call.content.decode() for call in standin.calls)
    assert not any(name.startswith("x-refold") for call in standin.calls for name in call.headers)
    assert NEEDLE.lower() in json.dumps(history_of(standin.calls[-1])[-1])


async def settled(result):
    """The result of a call on a sync or an async client."""
    return await result if inspect.isawaitable(result) else result


async def drained(stream):
    return [item async for item in stream] if hasattr(stream, "__aiter__") else list(stream)


async def run_chat(ask):
    """`ask` takes the history and gives the reply's message as a dict. Returns the answer."""
    messages = [{"role": "user", "content": RULE}]
    while (reply := await ask(messages)).get("tool_calls"):
        call = reply["tool_calls"][0]
        content = read(**json.loads(call["function"]["arguments"]))
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": content}]
    return reply["content"]


async def run_messages(ask):
    """`ask` takes the history and gives the reply's blocks as dicts. Returns the answer."""
    messages = [{"role": "user", "content": RULE}]
    while (call := (blocks := await ask(messages))[-1])["type"] == "tool_use":
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": read(**call["input"])}
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    return call["text"]


async def run_responses(ask):
    """`ask` takes the history and gives the reply's items as dicts. Returns the answer."""
    items = [{"role": "user", "content": RULE}]
    while (call := (output := await ask(items))[-1])["type"] == "function_call":
        content = read(**json.loads(call["arguments"]))
        items += [*output, {"type": "function_call_output", "call_id": call["call_id"], "output": content}]
    return call["content"][0]["text"]
