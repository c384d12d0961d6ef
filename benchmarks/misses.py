"""How many of a replay's misses one `refold_recall` query brings back.

python benchmarks/misses.py TRANSCRIPT...

The query is what the agent could still see: its last remark and the rest of the call, without the missing
literals. It goes through the real tool, on a fork of the session at that call, so it cannot reach the future.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

import httpx2

from refold import Refold
from refold.replay.compare import refold_manager
from refold.replay.player import replay
from refold.replay.standin import StandIn, tool_call
from refold.replay.transcripts import read_transcript
from refold.reports.readable import readable_text, strings

REMARK_CHARACTERS = 300
CALL_CHARACTERS = 1_000


def query_for(transcript, played):
    missing = re.compile("|".join(map(re.escape, sorted(played.losses.missed, key=len, reverse=True))))
    replies = transcript.messages[played.call.position :: -2][:3]
    remarks = (block["text"] for reply in replies for block in reply["content"] if block["type"] == "text")
    call = "\n".join(strings(played.call.inputs))
    # Of a long call, the part that the agent was writing when it needed the name.
    start = max(missing.search(call).start() - CALL_CHARACTERS // 2, 0)
    call = call[:start] + missing.sub(" ", call[start:])
    return f"{missing.sub(' ', next(remarks, ''))[-REMARK_CHARACTERS:]}\n{call[start:][:CALL_CHARACTERS]}"


def recalled(store, request, played, query):
    standin = StandIn([tool_call("refold_recall", {"query": query}), "A fork."])
    with Refold(store, clock=lambda: played.call.time) as refold:
        body = {**request, "messages": request["messages"][: played.call.position]}
        client = httpx2.Client(transport=refold.transport(standin))
        client.post(
            "http://stand-in.invalid/v1/messages", json=body, headers={"anthropic-version": "2026-10-21"}
        )
    *window, answer = standin.calls[1].body["messages"]
    return readable_text(window).decode(), readable_text(answer).decode()


def outcomes(path, store):
    """For each call with a miss: whether all came back, and whether only a full stop was out of view."""
    transcript, requests = read_transcript(path), []
    with refold_manager(store) as manager:

        def tapped(inner, clock):
            transport = manager(inner, clock)

            def handle(request):
                requests[:] = [request]
                return transport.handle_request(request)

            return httpx2.MockTransport(handle)

        result = replay(transcript, tapped)
    request = json.loads(requests[0].content)
    for played in result.calls:
        if missed := played.losses.missed:
            window, answer = recalled(store, request, played, query_for(transcript, played))
            yield all(each in answer for each in missed), all(each.strip(".") in window for each in missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcripts", nargs="+", type=Path)
    found = []
    for path in parser.parse_args().transcripts:
        with tempfile.TemporaryDirectory() as folder:
            found += outcomes(path, Path(folder) / "store.db")
    print(f"Calls with a miss: {len(found)}")
    print(f"One query brought back all that was missing: {sum(back for back, _ in found)}")
    print(
        f"Of the rest, only a dot beside a name in view was missing: {sum(dot > back for back, dot in found)}"
    )
