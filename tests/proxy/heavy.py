"""Request bodies of a given size, in the shapes that take the most and the least memory to manage."""

import base64
import itertools
import json
import random

import httpx2

REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-5",
    "content": [{"type": "text", "text": "OK"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 5, "output_tokens": 1},
}
accepts_anything = httpx2.MockTransport(lambda _: httpx2.Response(200, json=REPLY))


def _round(number, output, **given):
    call = {
        "type": "tool_use",
        "id": f"t{number}",
        "name": "bash",
        "input": given or {"command": f"cat {number}"},
    }
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def _talk(said, answered):
    return [{"role": "assistant", "content": said}, {"role": "user", "content": answered}]


def _screenshot(number, _):
    data = base64.b64encode(random.Random(number).randbytes(150_000)).decode()
    return _round(
        number, [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}]
    )


# From a number and the size of the body, the messages to add until it is that large.
SHAPES = {
    "tool results": lambda n, _: _round(n, f'GET /index{n:06}.html 200, "a,b"\n' * 300),
    "screenshots": _screenshot,
    "conversation": lambda n, _: _talk(
        "😀" + f"I will do thing{n:06}. " * 400, "😀" + f"Never do thing{n:06}. " * 400
    ),
    "written files": lambda n, _: _round(n, "ok", path=f"f{n}.py", content="😀" + f"x{n:06} = 1\n" * 8_000),
    "one log": lambda n, size: _round(n, "GET /index.html 200\n" * (size // 21 - 20)),
    "one log with an emoji": lambda n, size: _round(n, "😀" + "GET /index.html 200\n" * (size // 21 - 20)),
    "tiny messages": lambda n, _: _talk(f"a{n}", f"b{n}"),
    "empty objects": lambda n, size: _round(n, "ok", items=[{}] * (size // 3 - 150)),
}


def body(shape, size, task="Go."):
    """Of exactly that size."""
    tools = [{"name": "bash", "input_schema": {"type": "object"}}]
    fields = {
        "model": "claude-sonnet-5",
        "max_tokens": 99,
        "tools": tools,
        "messages": [{"role": "user", "content": task}],
    }
    pieces = [_encoded(fields)[:-2]]
    left = size - len(pieces[0]) - 2
    for number in itertools.count():
        piece = b"," + _encoded(SHAPES[shape](number, size))[1:-1]
        if len(piece) > left:
            break
        pieces.append(piece)
        left -= len(piece)
    return b"".join([*pieces, b"]", b" " * left, b"}"])


def _encoded(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
