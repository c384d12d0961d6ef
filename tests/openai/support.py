"""Builders for requests, items and streams, and the real SDK as the reader of a stream."""

import json

import httpx2
import openai

from refold.wire.dialect import Piece, Window
from refold.wire.dialects import DIALECTS
from refold.wire.message import ToolSpec
from refold.wire.sse import EventSplitter

CHAT, RESPONSES = DIALECTS["chat"], DIALECTS["responses"]
HIDDEN = {"refold_recall"}
RECALL = ToolSpec("refold_recall", "Look back.", {"type": "object", "properties": {}})
PICTURE = "data:image/png;base64,AAAA"


def parse(dialect, **body):
    return dialect.parse(json.dumps({"model": "gpt-5", **body}).encode(), "/v1/any")


def render(dialect, request, messages=None, **window):
    if messages is None:
        pieces = [Piece(raw, dialect.shape(raw)) for raw in request.history]
    else:
        pieces = [dialect.piece(message) for message in messages]
    return json.loads(dialect.render(request, Window(pieces, **window), {})[0])


def shape(dialect, message):
    return dialect.piece(message).shape


def user(content):
    return {"role": "user", "content": content}


def chat_call(call_id, name, arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def function_call(call_id, name, arguments="{}"):
    fields = {"call_id": call_id, "name": name, "arguments": arguments}
    return {"type": "function_call", "id": f"fc_{call_id}", "status": "completed", **fields}


def output_message(item_id, text):
    content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
    return {"type": "message", "id": item_id, "role": "assistant", "status": "completed", "content": content}


def reasoning(item_id, *summaries):
    summary = [{"type": "summary_text", "text": text} for text in summaries]
    return {"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": f"sealed {item_id}"}


def framed(payloads):
    """With spaces in the JSON, so that an event which was encoded again differs from the original."""
    lines = []
    for data in payloads:
        if isinstance(data, dict) and "type" in data:
            lines.append(f"event: {data['type']}\n")
        lines.append(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n")
    return "".join(lines).encode()


def events(stream):
    return EventSplitter().feed(stream)


def relayed(dialect, passes, hidden=HIDDEN, **body):
    """The client's stream, and the reply of each pass."""
    relay = dialect.relay(parse(dialect, messages=[], stream=True, **body), hidden)
    sent, replies = b"", []
    for payloads in passes:
        sent += b"".join(map(relay.feed, events(framed(payloads))))
        reply, whole = relay.end_pass()
        assert whole
        replies.append(reply)
    hid = any(name in json.dumps(reply.messages) for reply in replies for name in hidden)
    return sent + relay.finish(dialect.shown(replies, hidden) if hid else None), replies


def client_reading(stream):
    def answer(request):
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream)

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer))
    return openai.OpenAI(api_key="dummy", base_url="http://127.0.0.1/v1", http_client=http_client)
