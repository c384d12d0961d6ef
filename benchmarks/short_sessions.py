"""What refold adds to the bill of short support conversations, and what it reports for them. Simulated.

python benchmarks/short_sessions.py

The conversations are made up. Their policy, tools and results are about as large as those of tau2's retail
domain, and none is long enough to fold.
"""

import random
import tempfile
from pathlib import Path

import httpx2

from refold import Refold, cost
from refold.replay.baselines import filler
from refold.replay.clients import CLIENTS, MARKER
from refold.replay.standin import StandIn, tool_call

CONVERSATIONS = 50
POLICY = filler(2_200)
TOOLS = [{"name": f"tool_{number}", "description": filler(220)} for number in range(15)]
CASES = {
    "Anthropic, no markers": "none",
    "Anthropic, automatic caching": "automatic",
    "Anthropic, system and last turn marked": "both",
    "OpenAI": "chat",
}


def request(style, history):
    if style == "chat":
        tools = [{"type": "function", "function": tool} for tool in TOOLS]
        messages = [{"role": "system", "content": POLICY}, *history]
        return {"model": "gpt-6.2-sol", "tools": tools, "messages": messages}
    body = {
        "model": "claude-sonnet-5",
        "max_tokens": 2_000,
        "system": [
            {"type": "text", "text": POLICY, **({"cache_control": MARKER} if style == "both" else {})}
        ],
        "tools": [{**tool, "input_schema": {"type": "object"}} for tool in TOOLS],
        "messages": history,
    }
    return body if style == "none" else {**body, "cache_control": MARKER}


def play(style, scope, folder):
    """The bill, and the saving that refold reports. Without a folder for its store, the client is bare."""
    chance, now, client = random.Random(1), [0.0], CLIENTS["chat" if style == "chat" else "anthropic"]
    standin = StandIn(clock=lambda: now[0], thinking=False, keep_bodies=False)
    refold = folder and Refold(folder / f"{style}-{scope}.db", scope, clock=lambda: now[0])
    http = httpx2.Client(transport=refold.transport(standin) if refold else standin)
    for conversation in range(CONVERSATIONS):
        history = [{"role": "user", "content": f"Order {conversation} has not come."}]
        for number in range(chance.randint(8, 20)):
            now[0] += 15
            call_id = f"call_{conversation}_{number}" if chance.random() < 0.5 else None
            standin.script = [tool_call("tool_0", {"id": call_id}, call_id) if call_id else filler(90)]
            reply = http.post(f"http://stand-in.invalid{client.path}", json=request(style, history))
            history += client.echo(reply.raise_for_status().json())
            history.append(next_turn(style, call_id, filler(chance.randint(50, 600) if call_id else 35)))
    bill = sum(cost(call.usage, request(style, [])["model"]).total for call in standin.calls)
    if not refold:
        return bill, 0.0
    with refold:
        return bill, sum(session.saving for session in refold.sessions(limit=2 * CONVERSATIONS))


def next_turn(style, call_id, text):
    if not call_id:
        return {"role": "user", "content": text}
    if style == "chat":
        return {"role": "tool", "tool_call_id": call_id, "content": text}
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, style in CASES.items():
            bare, _ = play(style, None, None)
            for scope in (None, "shop"):
                bill, saving = play(style, scope, Path(folder))
                print(f"{name}, {'with' if scope else 'no'} scope: {bill / bare - 1:+.1%}", end=" ")
                print(f"(reported {-saving / bare:+.1%})", flush=True)
