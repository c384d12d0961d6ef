"""A cheap provider for the proxy benchmarks, which validates nothing, and the client's side of a session.

It answers with one tool call. A request's `metadata.user_id` is "<marker> <deltas> <seconds between them>".
With a pause, it calls refold's recall now and then; with a pause and no deltas, at once.
"""

import asyncio
import itertools
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
import msgspec
import uvicorn

MODEL = "claude-sonnet-5"
HEADERS = {"content-type": "application/json", "x-api-key": "dummy", "anthropic-version": "2023-06-01"}
MARKER = re.compile(rb"marker\d+x")

_TOOL = {"name": "read", "description": "Read a file.", "input_schema": {"type": "object", "properties": {}}}
_PLAN = re.compile(rb'"user_id": ?"(marker\d+x) (\d+) ([\d.]+)"')
_RECALL_EVERY = 23
_QUERY = "review every file, import or class"
_numbers = itertools.count()


class Conversation:
    def __init__(self, marker, deltas=1, pause=0.0):
        self.marker, self.deltas, self.pause = marker, deltas, pause
        self._plan = f"{marker} {deltas} {pause}"
        self._messages, self.size = [], 0
        self._add("user", f"Review every file. {marker}")

    def add_round(self, reply, result):
        self._add("assistant", reply)
        self._add("user", [{"type": "tool_result", "tool_use_id": reply[-1]["id"], "content": result}])

    def grow_to(self, size, results):
        while self.size < size:
            number = len(self._messages)
            call = {"type": "tool_use", "id": f"seed_{number}", "name": "read", "input": {"part": number}}
            self.add_round([call], next(results))

    def body(self, stream):
        fields = {"model": MODEL, "max_tokens": 1000, "stream": stream, "system": "You review code."}
        fields |= {"metadata": {"user_id": self._plan}, "tools": [_TOOL], "messages": self._messages}
        return msgspec.json.encode(fields)

    def _add(self, role, content):
        self._messages.append(msgspec.Raw(msgspec.json.encode({"role": role, "content": content})))
        self.size += len(self._messages[-1])


def streamed_content(stream):
    """The blocks of a reply, from its whole event stream."""
    events = [msgspec.json.decode(line[5:]) for line in stream.splitlines() if line.startswith(b"data:")]
    assert events[-1]["type"] == "message_stop", events[-1]
    blocks = [event["content_block"] for event in events if event["type"] == "content_block_start"]
    for event in events:
        if event["type"] == "content_block_delta" and "text" in event["delta"]:
            blocks[event["index"]]["text"] += event["delta"]["text"]
    return blocks


async def app(scope, receive, send):
    chunks = [await receive()]
    while chunks[-1].get("more_body"):
        chunks.append(await receive())
    body = b"".join(chunk.get("body", b"") for chunk in chunks)
    status, kind, parts = 200, b"application/json", [(0, b"{}")]
    if plan := _PLAN.search(body[:1000]) or _PLAN.search(body):
        marker, deltas, pause = plan[1], int(plan[2]), float(plan[3])
        is_load_test, number = pause > 0, next(_numbers)
        is_due = number % _RECALL_EVERY == 0 if deltas else _QUERY.encode() not in body
        recalls = is_load_test and is_due and b"refold_recall" in body
        message = _message(marker.decode(), number, len(body), recalls)
        if is_load_test and set(MARKER.findall(body)) != {marker}:
            status, parts = 400, [(0, b'{"error": "another session\'s text is in this request"}')]
        elif re.search(rb'"stream": ?true', body[:1000] + body[-1000:]):
            kind, parts = b"text/event-stream", _events(message, deltas, pause)
        else:
            parts = [(0, msgspec.json.encode(message))]
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", kind)]})
    for wait, part in parts:
        if wait:
            await asyncio.sleep(wait)
        await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body"})


def _message(marker, number, size, recalls):
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "read", "input": {}}
    if recalls:
        call |= {"name": "refold_recall", "input": {"query": _QUERY}}
    usage = {"input_tokens": 10, "cache_read_input_tokens": size // 4, "output_tokens": 20}
    content = [{"type": "text", "text": f"{marker} "}, call]
    envelope = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": MODEL}
    return {**envelope, "content": content, "stop_reason": "tool_use", "usage": usage}


def _events(message, deltas, pause):
    def event(kind, **fields):
        return b"event: %b\ndata: %b\n\n" % (kind.encode(), msgspec.json.encode({"type": kind, **fields}))

    text, call = message["content"]
    opening = event("message_start", message={**message, "content": [], "stop_reason": None})
    yield 0, opening + event("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for _ in range(deltas):
        yield pause, event("content_block_delta", index=0, delta={"type": "text_delta", "text": text["text"]})
    closing = [
        event("content_block_stop", index=0),
        event("content_block_start", index=1, content_block=call),
        event("content_block_stop", index=1),
        event("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 20}),
        event("message_stop"),
    ]
    yield 0, b"".join(closing)


@contextmanager
def started(command, **options):
    """Run a server on a free port, which `command(port)` is given, until it answers HTTP."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with httpx2.Client(timeout=60) as client:
        began = time.perf_counter()
        with subprocess.Popen(list(map(str, command(port))), **options) as process:
            try:
                while not _answers(client, port):
                    assert process.poll() is None, f"{process.args} has exited"
                    time.sleep(0.02)
                yield process, port, time.perf_counter() - began
            finally:
                process.terminate()


def _answers(client, port):
    try:
        client.get(f"http://127.0.0.1:{port}/health")
    except httpx2.TransportError:
        return False
    return True


def upstream():
    return started(lambda port: [sys.executable, __file__, port])


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", log_level="warning", timeout_keep_alive=600)
